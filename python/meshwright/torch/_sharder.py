"""What both front doors do with a capture: apply the user's patterns, and plan it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._checks import to_int64
from .._frameworks.arguments import Argument, Chunks, assign, resolve_chunks
from ..compiler import Sharding
from ..sharding import Mesh, NamedSharding, P
from . import _chunks, _grid, _microbatches, _state, _step
from ._capture import Capture
from ._graph import Value
from ._pipeline.stages import Stages
from ._planning import Planner
from ._step import Step


class Sharder:
    """`tensors` are those that patterns may name, as whole tensors."""

    def __init__(
        self,
        module: torch.nn.Module,
        tensors: Mapping[str, Any],
        mesh: Mesh | None,
        shardings: Mapping[str, Sharding] | None,
        chunks: Mapping[str, Chunks] | None,
        options: Mapping[str, Any],
    ) -> None:
        aliases = _state.get_aliases(module)
        arguments: Sequence[Argument] = [
            Argument(name, tuple(tensor.shape), aliases=tuple(aliases.get(name, ())[1:]))
            for name, tensor in tensors.items()
        ]
        self.specs = {arguments[n].name: spec for n, spec in assign(arguments, shardings).items()}
        self.chunks = {
            arguments[n].name: resolve_chunks(given, arguments[n])
            for n, given in assign(arguments, chunks).items()
        }
        self._stages = None if options.get("stages") is None else Stages(module, options)
        if options.get("cuts") and not self._stages:
            raise ValueError("the option 'cuts' needs 'stages'")
        schedule = self._stages.schedule if self._stages else None
        count = options.get("microbatches", schedule.microbatches if schedule else 1)
        self._microbatches = to_int64(count, "microbatches", 1)
        self.planner = Planner(mesh, options, self._stages)

    def _split_chunks(self, step: Step, *, is_distributed: bool) -> None:
        capture = step.capture
        later = [*capture.backward.results, *capture.backward.updates]
        named = [
            *(capture.state | capture.forward.inputs).items(),
            *zip(later, step.results[step.num_forward_results :], strict=False),
        ]
        marked: dict[Value, _chunks.Chunks] = {
            value: self.chunks[name] for name, value in named if name in self.chunks
        }
        if marked:
            _chunks.spread_chunks(
                step, _chunks.store_plainly(step, marked) if is_distributed else marked
            )

    def _find_examples(
        self, capture: Capture, specs: Mapping[str, Sharding]
    ) -> tuple[list[Value], int]:
        """Returns the inputs that have a row for each example, and how many ranks share those."""
        mesh, ranks = self.planner.mesh, 1
        named = ((v, specs.get(name)) for name, v in capture.forward.inputs.items() if v.shape)
        given = {v: spec.spec if isinstance(spec, NamedSharding) else spec for v, spec in named}
        # Beside an input that is split, one that all ranks have whole holds no examples.
        given = {value: spec for value, spec in given.items() if spec != P()} or given
        inputs: list[Value] = []
        for value, spec in given.items():
            if value.shape[0] == next(iter(inputs), value).shape[0]:
                inputs.append(value)
                if spec and mesh:
                    ranks = max(ranks, _grid.count_devices(_grid.resolve(mesh, spec.get_axes(0))))
        if not inputs:
            raise ValueError("microbatches needs an argument that has a row for each example")
        return inputs, 1 if inputs[0].shape[0] % ranks else ranks

    def _make_step_in_parts(
        self, capture: Capture, specs: Mapping[str, Sharding], *, is_distributed: bool
    ) -> Step:
        option = "stages" if self._stages else "microbatches"
        capture.keep_outputs([n for n, v in capture.forward.results.items() if not v.shape])
        if (
            capture.backward.inputs.keys() - capture.forward.results.keys()
            or len(capture.backward.inputs) > 1
        ):
            raise ValueError(
                f"with {option}, the backward pass must start from one scalar that the model "
                f"returns, and not from {list(capture.backward.inputs)}"
            )
        made = (
            v.dtype for node in capture.nodes if node.is_backward for v in node.results.values()
        )
        if is_distributed and torch.float16 in made:
            raise ValueError(
                f"with {option}, a loss's scale comes too late to keep float16 gradients from "
                "vanishing; use bfloat16"
            )
        step = _step.make_step(capture)
        self._split_chunks(step, is_distributed=is_distributed)
        if is_distributed:
            _step.assume_unit_tangent(step, capture.device)
        if self._microbatches > 1:
            inputs, ranks = self._find_examples(capture, specs)
            count = _microbatches.choose_count(inputs[0].shape[0] // ranks, self._microbatches)
            if count > 1 or not self._stages:
                for name in capture.backward.results:
                    if capture.forward.inputs.get(name) in inputs:
                        raise ValueError(
                            f"with microbatches, '{name}' can have no gradient, since it has a row "
                            "for each example; detach it"
                        )
                _microbatches.split_over_time(step, inputs, count, ranks)
        # The ranks of a pipeline each scale their own.
        if is_distributed and not self._stages:
            _step.scale_gradients(step)
        return step

    def make_step(
        self, capture: Capture, specs: Mapping[str, Sharding], *, is_distributed: bool
    ) -> Step:
        """`specs` has those of the inputs."""
        is_in_parts = self._microbatches > 1 or (self._stages and is_distributed)
        if is_in_parts and capture.backward.results:
            return self._make_step_in_parts(capture, specs, is_distributed=is_distributed)
        step = _step.make_step(capture)
        if is_distributed and capture.backward.inputs:
            _step.add_boundary(step, sum(not node.is_backward for node in step.nodes))
        self._split_chunks(step, is_distributed=is_distributed)
        return step
