"""Where each device is along the mesh's axes, and which block of a tensor that gives it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..sharding import Axis, Mesh, PartitionSpec


class Span(NamedTuple):
    """An axis or a part of one. Neighbours along it are `stride` positions apart."""

    stride: int
    size: int


Spans = tuple[Span, ...]


def resolve(mesh: Mesh, axes: Iterable[Axis]) -> Spans:
    spans = []
    for axis in axes:
        if isinstance(axis, str) and axis not in mesh.axis_names:
            raise ValueError(f"the mesh has no axis '{axis}'; its axes are {list(mesh.axis_names)}")
        index = mesh.axis_names.index(axis if isinstance(axis, str) else axis.name)
        whole = Span(math.prod(mesh.axis_sizes[index + 1 :]), mesh.axis_sizes[index])
        if not isinstance(axis, str):
            whole = Span(whole.stride * whole.size // axis.pre_size // axis.size, axis.size)
        spans.append(whole)
    return tuple(span for span in spans if span.size > 1)


def resolve_spec(mesh: Mesh, spec: PartitionSpec, rank: int) -> list[Spans]:
    return [resolve(mesh, spec.get_axes(dim)) for dim in range(rank)]


def count_devices(spans: Iterable[Span]) -> int:
    return math.prod(span.size for span in spans)


def get_index(position: int, spans: Iterable[Span]) -> int:
    """Returns the device's index in its group, with the first span as the major one."""
    index = 0
    for stride, size in spans:
        index = index * size + position // stride % size
    return index


def list_group(position: int, spans: Sequence[Span]) -> list[int]:
    """Returns the positions in the device's group, by their indices."""
    members = [position - sum(position // stride % size * stride for stride, size in spans)]
    for stride, size in spans:
        members = [member + index * stride for member in members for index in range(size)]
    return members


def get_block(position: int, spans: Spans, extent: int) -> tuple[int, int]:
    """Returns where the device's block of a dimension starts, and its length without padding."""
    length = -(-extent // count_devices(spans))
    start = min(get_index(position, spans) * length, extent)
    return start, min(length, extent - start)


def get_extents(
    position: int, mesh: Mesh, spec: PartitionSpec, shape: Sequence[int]
) -> tuple[int, ...]:
    """Returns the shape of the device's block, without padding."""
    dims = resolve_spec(mesh, spec, len(shape))
    return tuple(get_block(position, *dim)[1] for dim in zip(dims, shape, strict=True))
