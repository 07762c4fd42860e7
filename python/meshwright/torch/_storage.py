"""Parameters as `DTensor`s, in the layouts that a plan gives them."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from ..sharding import Mesh, PartitionSpec
from . import _grid
from ._graph import Value, make_dense
from ._private import StridedShard


def make_storable(mesh: Mesh, spec: PartitionSpec, shape: Sequence[int]) -> PartitionSpec:
    """Placements can say whole axes, and only one for a dimension that is split unevenly.

    An axis that `spec` uses otherwise goes to a dimension that it divides, to keep the block small.
    """
    dims: list[list[str]] = [[] for _ in shape]

    def divides(dim: int, axis: str) -> bool:
        return shape[dim] % _grid.count_devices(_grid.resolve(mesh, [*dims[dim], axis])) == 0

    used = [spec.get_axes(dim) for dim in range(len(shape))]
    for dim, axes in enumerate(used):
        for axis in axes:
            if not isinstance(axis, str):
                break
            if len(_grid.resolve(mesh, [*dims[dim], axis])) > 1 and not divides(dim, axis):
                break
            dims[dim].append(axis)
    names = (axis if isinstance(axis, str) else axis.name for axes in used for axis in axes)
    for name in names:
        places = (axes for dim, axes in enumerate(dims) if divides(dim, name))
        if not any(name in axes for axes in dims):
            next(places, []).append(name)
    return PartitionSpec(*dims)


class Storage:
    """How one parameter is stored, and which block of it this rank has."""

    def __init__(
        self, device_mesh: DeviceMesh, mesh: Mesh, position: int, spec: PartitionSpec, like: Value
    ) -> None:
        self.spec, self._device_mesh, self._like = spec, device_mesh, like
        dims = _grid.resolve_spec(mesh, spec, len(like.shape))
        blocks = (_grid.get_block(position, *dim) for dim in zip(dims, like.shape, strict=True))
        self._block = tuple(slice(start, start + length) for start, length in blocks)
        self._strides = torch.empty_permuted(like.shape, like.order, device="meta").stride()

        placements: list[Placement] = [Replicate()] * len(mesh.axis_names)
        for dim in range(len(like.shape)):
            indices = [mesh.axis_names.index(str(axis)) for axis in spec.get_axes(dim)]
            for count, index in enumerate(indices):
                # DTensor splits in the mesh's order, unless it is told what comes first.
                ahead = math.prod(
                    mesh.axis_sizes[major] for major in indices[:count] if major > index
                )
                placements[index] = (
                    StridedShard(dim, split_factor=ahead) if ahead > 1 else Shard(dim)
                )
        self.placements = tuple(placements)

    def wrap(self, block: Tensor) -> DTensor:
        return DTensor.from_local(
            make_dense(block, self._like.order),
            self._device_mesh,
            self.placements,
            shape=torch.Size(self._like.shape),
            stride=self._strides,
        )

    def take(self, whole: Any, device: torch.device) -> DTensor:
        """Copies this rank's block out of `whole`, which may be a tensor in a file."""
        block = whole[self._block].detach()
        own = torch.empty_permuted(
            block.shape, self._like.order, dtype=self._like.dtype, device=device
        )
        return self.wrap(own.copy_(block))
