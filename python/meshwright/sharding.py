"""Meshes and partition specs, spelled as in JAX."""

import enum
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final, TypeAlias

from . import _worker
from ._checks import check_type, to_int64

# A list of every device's tile is of no use beyond this.
_MAX_LISTED_DEVICES = 2**20


@dataclass(frozen=True)
class SubAxis:
    """The middle dimension of a mesh axis reshaped to `[pre_size, size, rest]`."""

    name: str
    pre_size: int
    size: int

    def __post_init__(self) -> None:
        check_type(self.name, str, "the name of an axis")
        to_int64(self.pre_size, "pre_size", 1)
        to_int64(self.size, "size", 2)


class _Unconstrained(enum.Enum):
    UNCONSTRAINED = enum.auto()

    def __repr__(self) -> str:
        return "P.UNCONSTRAINED"


Axis: TypeAlias = str | SubAxis
_Entry: TypeAlias = Axis | tuple[Axis, ...] | _Unconstrained | None


def _to_axes(axes: Axis | Iterable[Axis]) -> tuple[Axis, ...]:
    listed = tuple(axes) if isinstance(axes, Iterable) and not isinstance(axes, str) else (axes,)
    for axis in listed:
        if not isinstance(axis, str | SubAxis):
            raise TypeError(f"a mesh axis is a name or a SubAxis, not {axis!r}")
    return listed


def _to_ordered_axes(axes: Axis | Iterable[Axis]) -> tuple[Axis, ...]:
    # A set's order, and with it the layout, would change from one run of Python to the next.
    if isinstance(axes, set | frozenset) and len(axes) > 1:
        raise TypeError(f"the order of axes matters, so give a tuple instead of the set {axes!r}")
    return _to_axes(axes)


@dataclass(frozen=True, init=False)
class Mesh:
    """A grid of devices with named axes: `Mesh(dp=2, tp=4)` or `Mesh({"dp": 2, "tp": 4})`.

    Devices are numbered in row-major order, unless `device_ids` names the one at each position.
    `groups` names lists of axes, and a spec may use such a name in their place.
    """

    axis_names: tuple[str, ...]
    axis_sizes: tuple[int, ...]
    device_ids: tuple[int, ...] | None
    _groups: tuple[tuple[str, tuple[Axis, ...]], ...]

    def __init__(
        self,
        shape: Mapping[str, int] | None = None,
        /,
        *,
        device_ids: Iterable[int] | None = None,
        groups: Mapping[str, Axis | Iterable[Axis]] | None = None,
        **sizes: int,
    ) -> None:
        shape, groups = {} if shape is None else shape, {} if groups is None else groups
        check_type(shape, Mapping, "the shape of a mesh")
        check_type(groups, Mapping, "groups")
        for name in (*shape, *groups):
            check_type(name, str, "the name of an axis or a group")
        axes = dict(**shape, **sizes)
        checked = tuple(to_int64(size, f"the size of '{name}'", 1) for name, size in axes.items())
        ids = None
        if device_ids is not None:
            ids = tuple(map(operator.index, device_ids))
            positions = range(math.prod(checked))
            if len(ids) != positions.stop or sorted(ids) != list(positions):
                raise ValueError(f"device_ids must be a permutation of {positions}")
            if ids == tuple(positions):
                ids = None
        object.__setattr__(self, "axis_names", tuple(axes))
        object.__setattr__(self, "axis_sizes", checked)
        object.__setattr__(self, "device_ids", ids)
        named = tuple((name, _to_ordered_axes(members)) for name, members in groups.items())
        object.__setattr__(self, "_groups", named)

    @property
    def groups(self) -> dict[str, tuple[Axis, ...]]:
        return dict(self._groups)

    @property
    def shape(self) -> dict[str, int]:
        return dict(zip(self.axis_names, self.axis_sizes, strict=True))

    @property
    def size(self) -> int:
        """The number of devices."""
        return math.prod(self.axis_sizes)

    def __repr__(self) -> str:
        ids = f", device_ids={list(self.device_ids)}" if self.device_ids else ""
        groups = f", groups={self.groups}" if self._groups else ""
        return f"Mesh({self.shape}{ids}{groups})"


def make_mesh(axis_sizes: Sequence[int], axis_names: Sequence[str]) -> Mesh:
    """As `jax.make_mesh((2, 4), ("dp", "tp"))`."""
    if not len(axis_sizes) == len(axis_names) == len(set(axis_names)):
        raise ValueError(f"each of the sizes {axis_sizes} needs a name of its own: {axis_names}")
    return Mesh(dict(zip(axis_names, axis_sizes, strict=True)))


def _to_entry(entry: _Entry | Sequence[Axis]) -> _Entry:
    if entry is None or isinstance(entry, _Unconstrained):
        return entry
    axes = _to_ordered_axes(entry)
    return axes[0] if len(axes) == 1 else axes or None


class PartitionSpec:
    """The mesh axes that split each dimension of a tensor: `P("dp", None, ("tp", "sp"))`.

    `None` keeps a dimension whole, as do missing entries at the end, and `P.UNCONSTRAINED` leaves
    it to the compiler. Along the `unreduced` axes, devices hold parts that `combiner` joins.
    """

    UNCONSTRAINED: Final = _Unconstrained.UNCONSTRAINED

    def __init__(
        self, *dims: _Entry | Sequence[Axis], unreduced: Iterable[Axis] = (), combiner: str = "sum"
    ) -> None:
        check_type(combiner, str, "combiner")
        self._dims = tuple(map(_to_entry, dims))
        self.unreduced: Final = frozenset(_to_axes(unreduced))
        self.combiner: Final = combiner

    def get_axes(self, dim: int) -> tuple[Axis, ...]:
        """Returns the axes that split a dimension, major first."""
        entry = self._dims[dim] if dim < len(self) else None
        return () if entry is None or isinstance(entry, _Unconstrained) else _to_axes(entry)

    def __len__(self) -> int:
        return len(self._dims)

    def __iter__(self) -> Iterator[_Entry]:
        return iter(self._dims)

    def __getitem__(self, dim: int) -> _Entry:
        return self._dims[dim]

    def _get_key(self) -> object:
        named = tuple((dim, entry) for dim, entry in enumerate(self) if entry is not None)
        return named, self.unreduced, self.combiner

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PartitionSpec) and self._get_key() == other._get_key()

    def __hash__(self) -> int:
        return hash(self._get_key())

    def __repr__(self) -> str:
        parts = list(map(repr, self))
        if self.unreduced:
            parts.append(f"unreduced={{{', '.join(sorted(map(repr, self.unreduced)))}}}")
        if self.combiner != "sum":
            parts.append(f"combiner={self.combiner!r}")
        return f"P({', '.join(parts)})"


P = PartitionSpec


@dataclass(frozen=True)
class NamedSharding:
    """A partition spec on a mesh."""

    mesh: Mesh
    spec: PartitionSpec

    def __post_init__(self) -> None:
        check_type(self.mesh, Mesh, "the mesh of a NamedSharding")
        check_type(self.spec, PartitionSpec, "the spec of a NamedSharding")

    def tiles(self, shape: Sequence[int]) -> list[tuple[slice, ...]]:
        """Returns the part of a tensor that each device holds, in order of device ids."""
        # That module needs the classes of this one.
        from ._attributes import get_tiles

        if self.mesh.size > _MAX_LISTED_DEVICES:
            raise ValueError(f"{self.mesh.size} devices are too many to list")
        extents = tuple(to_int64(extent, "an extent", 0) for extent in shape)
        return _worker.compiler.call(get_tiles, self.mesh, self.spec, extents)
