"""Between meshes and specs as Python values, and as attributes. This runs in workers."""

from collections.abc import Iterable, Mapping
from typing import Any

from ._capi import Handle, Int64, String, c, make_list
from ._ir import Module, Source, parse
from .sharding import Axis, Mesh, PartitionSpec, SubAxis


def _make_sizes(sizes: Mapping[str, int]) -> tuple[int, Any, Any]:
    count, names = make_list(String, map(String.from_param, sizes))
    return count, names, make_list(Int64, sizes.values())[1]


def make_mesh(module: Module, mesh: Mesh) -> int:
    ids = make_list(Int64, mesh.device_ids or ())
    grid: int = module.require(
        c.mwMeshAttrGetChecked(module.nowhere, *_make_sizes(mesh.shape), *ids)
    )
    for name, axes in mesh.groups.items():
        members = _make_axes(module, axes)
        grid = module.require(c.mwMeshAttrAddGroupChecked(module.nowhere, grid, name, *members))
    return grid


def declare_mesh(module: Module, name: str, mesh: Mesh) -> int:
    op: int = c.mwMeshOpCreate(module.nowhere, name, make_mesh(module, mesh))
    c.mlirBlockInsertOwnedOperation(module.body, 0, op)
    return op


def _read_grid(grid: int) -> Mesh:
    shape = {
        str(c.mwMeshAttrGetAxisName(grid, index)): c.mwMeshAttrGetAxisSize(grid, index)
        for index in range(c.mwMeshAttrGetNumAxes(grid))
    }
    ids = [c.mwMeshAttrGetDeviceId(grid, i) for i in range(c.mwMeshAttrGetNumDeviceIds(grid))]
    groups = {
        str(c.mwMeshAttrGetGroupName(grid, group)): [
            read_axis(c.mwMeshAttrGetGroupAxis(grid, group, index))
            for index in range(c.mwMeshAttrGetGroupNumAxes(grid, group))
        ]
        for group in range(c.mwMeshAttrGetNumGroups(grid))
    }
    return Mesh(shape, device_ids=ids or None, groups=groups)


def read_mesh(op: int) -> Mesh:
    return _read_grid(c.mlirOperationGetAttributeByName(op, "grid"))


def get_topology_mesh(sizes: Mapping[str, int]) -> Mesh:
    with parse(Source(b"", "")) as module:
        return _read_grid(
            module.require(c.mwMeshAttrGetTopologyChecked(module.nowhere, *_make_sizes(sizes)))
        )


def _make_axes(module: Module, axes: Iterable[Axis]) -> tuple[int, Any]:
    parts = (
        (axis, 1, 0) if isinstance(axis, str) else (axis.name, axis.pre_size, axis.size)
        for axis in axes
    )
    return make_list(
        Handle, (module.require(c.mwAxisRefAttrGetChecked(module.nowhere, *part)) for part in parts)
    )


def read_axis(axis: int) -> Axis:
    name, size = str(c.mwAxisRefAttrGetName(axis)), c.mwAxisRefAttrGetSize(axis)
    return SubAxis(name, c.mwAxisRefAttrGetPreSize(axis), size) if size else name


def make_sharding(module: Module, mesh_name: str, spec: PartitionSpec, rank: int) -> int:
    """As in JAX, the dimensions that `spec` does not reach are whole."""
    dims = []
    for dim in range(max(rank, len(spec))):
        is_open = dim < len(spec) and spec[dim] is PartitionSpec.UNCONSTRAINED
        axes = _make_axes(module, spec.get_axes(dim))
        dims.append(c.mwDimShardingAttrGet(module.context, *axes, is_open, -1))
    attribute: int = c.mwShardingAttrGetChecked(
        module.nowhere,
        mesh_name,
        *make_list(Handle, dims),
        *_make_axes(module, ()),
        *_make_axes(module, sorted(spec.unreduced, key=repr)),
        spec.combiner,
    )
    return module.require(attribute)


def read_spec(sharding: int) -> PartitionSpec:
    """Reads a sharding that has no open dimension."""
    dims = (
        c.mwShardingAttrGetDim(sharding, i) for i in range(c.mwShardingAttrGetNumDims(sharding))
    )
    return PartitionSpec(
        *(
            [
                read_axis(c.mwDimShardingAttrGetAxis(dim, i))
                for i in range(c.mwDimShardingAttrGetNumAxes(dim))
            ]
            for dim in dims
        ),
        unreduced=[
            read_axis(c.mwShardingAttrGetUnreduced(sharding, i))
            for i in range(c.mwShardingAttrGetNumUnreduced(sharding))
        ],
        combiner=str(c.mwShardingAttrGetCombiner(sharding)),
    )


def get_tiles(mesh: Mesh, spec: PartitionSpec, shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
    rank = len(shape)
    offsets, extents = ((Int64 * (mesh.size * rank))() for _ in range(2))
    with parse(Source(b"", "")) as module:
        op = declare_mesh(module, "mesh", mesh)
        sharding = make_sharding(module, "mesh", spec, rank)
        module.require(c.mwMeshOpGetTiles(op, sharding, *make_list(Int64, shape), offsets, extents))
    slices = [slice(start, start + extent) for start, extent in zip(offsets, extents, strict=True)]
    return [tuple(slices[device * rank : (device + 1) * rank]) for device in range(mesh.size)]


def read_chunks(attribute: int) -> tuple[int, tuple[int, ...]]:
    """Returns the dimension and the sizes of an `mw.chunks`."""
    dim, sizes = (c.mlirDictionaryAttrGetElementByName(attribute, key) for key in ("dim", "sizes"))
    count = c.mlirArrayAttrGetNumElements(sizes)
    elements = (c.mlirArrayAttrGetElement(sizes, index) for index in range(count))
    return c.mlirIntegerAttrGetValueInt(dim), tuple(map(c.mlirIntegerAttrGetValueInt, elements))
