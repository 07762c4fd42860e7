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
        self._microbatches = to_int64(options.get("microbatches", 1), "microbatches", 1)
        self.planner = Planner(mesh, options)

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
        inputs: list[Value] = []
        for name, value in capture.forward.inputs.items():
            spec = specs.get(name)
            spec = spec.spec if isinstance(spec, NamedSharding) else spec
            if value.shape and spec != P() and value.shape[0] == next(iter(inputs), value).shape[0]:
                inputs.append(value)
                if spec and mesh:
                    ranks = max(ranks, _grid.count_devices(_grid.resolve(mesh, spec.get_axes(0))))
        if not inputs:
            raise ValueError("microbatches needs an argument that has a row for each example")
        return inputs, 1 if inputs[0].shape[0] % ranks else ranks

    def _make_step_in_parts(
        self, capture: Capture, specs: Mapping[str, Sharding], *, is_distributed: bool
    ) -> Step:
        capture.keep_outputs([n for n, v in capture.forward.results.items() if not v.shape])
        if (
            capture.backward.inputs.keys() - capture.forward.results.keys()
            or len(capture.backward.inputs) > 1
        ):
            raise ValueError(
                "with microbatches, the backward pass must start from one scalar that the model "
                f"returns, and not from {list(capture.backward.inputs)}"
            )
        made = (
            v.dtype for node in capture.nodes if node.is_backward for v in node.results.values()
        )
        if is_distributed and torch.float16 in made:
            raise ValueError(
                "with microbatches, a loss's scale comes too late to keep float16 gradients from "
                "vanishing; use bfloat16"
            )
        step, (inputs, ranks) = _step.make_step(capture), self._find_examples(capture, specs)
        self._split_chunks(step, is_distributed=is_distributed)
        if is_distributed:
            _step.assume_unit_tangent(step, capture.device)
        count = _microbatches.choose_count(inputs[0].shape[0] // ranks, self._microbatches)
        _microbatches.split_over_time(step, inputs, count, ranks)
        if is_distributed:
            _step.scale_gradients(step)
        return step

    def make_step(
        self, capture: Capture, specs: Mapping[str, Sharding], *, is_distributed: bool
    ) -> Step:
        """`specs` has those of the inputs."""
        if self._microbatches > 1 and capture.backward.results:
            return self._make_step_in_parts(capture, specs, is_distributed=is_distributed)
        step = _step.make_step(capture)
        if is_distributed and capture.backward.inputs:
            _step.add_boundary(step, sum(not node.is_backward for node in step.nodes))
        self._split_chunks(step, is_distributed=is_distributed)
        return step
