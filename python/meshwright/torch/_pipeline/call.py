"""What stands in for the `forward` of a model that runs as a pipeline."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from ..._pipeline_program import PipelineProgram
from ...sharding import Mesh, PartitionSpec
from .._graph import Value
from .._parallel_call import ParallelCall
from .._planning import Plan
from .._running import Runnable
from .._step import Step
from .._storage import Storage
from .link import Link
from .rebuilding import StageProgram
from .tensors import Home, make_stage_meshes, watch_optimizers


class _StageStorage(Storage):
    """A rank that does not hold the parameter reads and keeps nothing of it."""

    def __init__(
        self,
        home: Home,
        device: torch.device,
        mesh: Mesh,
        position: int,
        spec: PartitionSpec,
        like: Value,
    ) -> None:
        super().__init__(home.mesh, mesh, position, spec, like)
        self._home, self._device = home, device
        self._meta = torch.empty_permuted(like.shape, like.order, dtype=like.dtype, device="meta")

    def wrap(self, block: Tensor | None) -> DTensor:
        if block is None:
            return self._home.make_absent(self._meta, self.placements, self._device)
        return self._home.adopt(super().wrap(block))

    def take(self, whole: Any, device: torch.device) -> DTensor:
        return super().take(whole, device) if self._home.is_here else self.wrap(None)


class PipelinedCall(ParallelCall):
    """The example call's plan decides which ranks along `axis` hold each parameter."""

    def __init__(self, axis: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        if axis not in self._mesh.axis_names:
            names = list(self._mesh.axis_names)
            raise ValueError(f"stages='{axis}' must name an axis of the mesh, which has {names}")
        self._axis, self._link = axis, Link(self._device_mesh, axis, self._device)
        self._meshes = make_stage_meshes(self._device_mesh, axis)
        self._holders: dict[str, tuple[int, ...]] = {}
        watch_optimizers()

    @property
    def _sharding_axes(self) -> Sequence[str]:
        return [name for name in self._mesh.axis_names if name != self._axis]

    def _make_storage(self, plan: Plan, number: int, like: Value) -> Storage:
        assert isinstance(plan.device_program, PipelineProgram)
        port, (position,) = plan.program.arguments[number], self._transport.positions
        ranks = self._holders[port.name] = plan.device_program.argument_ranks[number]
        home = Home(self._device_mesh, self._axis, self._meshes, ranks, self._link.rank)
        return _StageStorage(home, self._device, self._mesh, position, port.sharding.spec, like)

    def _make_program(self, step: Step, plan: Plan) -> Runnable:
        return StageProgram(step, plan, self._transport, self._device, self._link, self._holders)

    def _get_block(self, name: str, tensor: Tensor) -> Tensor:
        block = super()._get_block(name, tensor)
        if self._link.rank in self._holders.get(name, [self._link.rank]):
            return block
        return block.new_empty([0] * tensor.dim())
