"""What both front doors do with a capture: apply the user's patterns, and plan it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._frameworks.arguments import Argument, Chunks, assign, resolve_chunks
from ..compiler import Sharding
from ..sharding import Mesh
from . import _chunks, _state
from ._capture import Capture
from ._graph import Value
from ._planning import Planner
from ._step import Step, make_step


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
        self.planner = Planner(mesh, options)
        self._regather = bool(options.get("regather"))

    def make_step(self, capture: Capture, *, is_distributed: bool) -> Step:
        step = make_step(capture, has_boundary=is_distributed, regather=self._regather)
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
        return step
