"""Meshwright's collectives on PyTorch's tensors: packing blocks, and joining them into buckets."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ._chunks import Chunks, reorder
from ._graph import invert, make_dense
from ._grid import Span, Spans, count_devices, get_block, get_index
from ._transports import Transport

_OPS = {"and": "min", "or": "max"}


@dataclass(frozen=True)
class Blocks:
    """One value of a device's program, on the devices that are run here.

    Kernels see no padding, so a block may be shorter than the program's `shape` for it.
    """

    parts: list[Any]
    extents: list[tuple[int, ...]]
    shape: tuple[int, ...]
    dtype: torch.dtype
    order: tuple[int, ...]
    chunks: Chunks | None = None
    # Takes the place of `chunks` while a dimension is parted, and the order is the program's.
    parted_chunks: Chunks | None = None

    def get_padded(self, shape: Sequence[int] | None = None) -> list[Any]:
        shape = shape or self.shape
        return [_resize(x, old, shape) for x, old in zip(self.parts, self.extents, strict=True)]

    def get_trimmed(self, device: int, shape: tuple[int, ...]) -> Any:
        if shape == self.extents[device]:
            return self.parts[device]
        return make_dense(_resize(self.parts[device], self.extents[device], shape), self.order)

    def with_parts(self, parts: list[Any], shape: Sequence[int]) -> "Blocks":
        return replace(self, parts=parts, extents=[tuple(shape)] * len(parts), shape=tuple(shape))

    def reshaped(self, shape: tuple[int, ...]) -> "Blocks":
        """Parts one dimension in two, or merges two."""
        if self.chunks:
            plain = self.reordered(join=False)
            return replace(plain, chunks=None, parted_chunks=self.chunks).reshaped(shape)
        short, long = sorted((self.shape, shape), key=len)
        dim = next(
            n
            for n in range(len(short))
            if short == (*long[:n], long[n] * long[n + 1], *long[n + 2 :])
        )
        if shape is long:
            order = [m for n in self.order for m in ((n, n + 1) if n == dim else (n + (n > dim),))]
        else:
            order = [n - (n > dim) for n in self.order if n != dim + 1]
        parts = [make_dense(x.reshape(shape), order) for x in self.get_padded()]
        value = replace(self.with_parts(parts, shape), order=tuple(order))
        if shape is long or not self.parted_chunks:
            return value
        return replace(value, chunks=self.parted_chunks, parted_chunks=None).reordered(join=True)

    def reordered(self, *, join: bool) -> "Blocks":
        assert self.chunks
        extent = self.shape[self.chunks[0]]
        parts = [reorder(x, extent, self.chunks, join=join) for x in self.get_padded()]
        return self.with_parts([make_dense(x, self.order) for x in parts], self.shape)


def _resize(x: Any, old: Sequence[int], new: Sequence[int]) -> Any:
    """Cuts off the ends of dimensions, or adds zeros to them."""
    for dim, (have, want) in enumerate(zip(old, new, strict=True)):
        if have > want:
            x = x.narrow(dim, 0, want)
    widths = [w for have, want in zip(old, new, strict=True) for w in (max(want - have, 0), 0)]
    return torch.ops.aten.constant_pad_nd.default(x, widths[::-1]) if any(widths) else x


def get_neutral(combiner: str, dtype: torch.dtype) -> Any:
    if combiner not in ("max", "min") or dtype == torch.bool:
        return combiner in ("product", "and", "min")
    if dtype.is_floating_point:
        return -math.inf if combiner == "max" else math.inf
    return torch.iinfo(dtype).min if combiner == "max" else torch.iinfo(dtype).max


def _moves_chunks(value: Blocks, *layouts: Sequence[Spans]) -> bool:
    return value.chunks is not None and any(dims and dims[value.chunks[0]] for dims in layouts)


def slice_locally(
    value: Blocks, dims: Sequence[Spans], shape: tuple[int, ...], positions: Sequence[int]
) -> Blocks:
    if moves_chunks := _moves_chunks(value, dims):
        value = value.reordered(join=False)
    parts, extents = [], []
    for x, own, position in zip(value.parts, value.extents, positions, strict=True):
        kept = list(own)
        for dim, spans in enumerate(dims):
            start = min(get_index(position, spans) * shape[dim], own[dim])
            kept[dim] = min(shape[dim], own[dim] - start)
            x = x.narrow(dim, start, kept[dim]) if kept[dim] < own[dim] else x
        parts.append(make_dense(x, value.order))
        extents.append(tuple(kept))
    sliced = replace(value, parts=parts, extents=extents, shape=shape)
    return sliced.reordered(join=True) if moves_chunks else sliced


def make_pending(value: Blocks, group: Spans, combiner: str, positions: Sequence[int]) -> Blocks:
    neutral = get_neutral(combiner, value.dtype)
    parts = [
        torch.full_like(x, neutral) if get_index(position, group) else x
        for x, position in zip(value.parts, positions, strict=True)
    ]
    return replace(value, parts=parts)


def _order_floats(bits: Any, top: int) -> Any:
    """Between floats' bits and integers that sort as the floats do. It is its own inverse."""
    return torch.where(bits < 0, bits ^ top, bits)


def _view_in_parts(
    dtype: torch.dtype, part: torch.dtype
) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """With no column or one, a contiguous matrix may have strides that a plain view refuses."""
    count = dtype.itemsize // part.itemsize
    return (
        lambda x: x.unsqueeze(2).view(part).flatten(1),
        lambda x: x.flatten().view(dtype).view(x.size(0), x.size(1) // count),
    )


def _choose_wire(
    dtype: torch.dtype, op: str | None
) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """Returns functions from a contiguous matrix to a type that every back end has, and back."""
    if op is None or dtype == torch.bool:
        return _view_in_parts(dtype, torch.uint8)
    if dtype.is_complex:
        return _view_in_parts(dtype, dtype.to_real())
    if dtype.is_floating_point and op in ("max", "min"):
        # The back ends' own maximum may lose a NaN.
        wide, bits = (
            (torch.float64, torch.int64) if dtype.itemsize == 8 else (torch.float32, torch.int32)
        )
        top = torch.iinfo(bits).max
        nan = top if op == "max" else -top - 1
        return (
            lambda x: torch.where(x.isnan(), nan, _order_floats(x.to(wide).view(bits), top)),
            lambda x: _order_floats(x, top).view(wide).to(dtype),
        )
    wire = {torch.int16: torch.int32}.get(dtype, dtype)
    return lambda x: x.to(wire), lambda x: x.to(dtype)


@dataclass(frozen=True)
class Collective:
    """`split` and `joined` have the spans for each dimension, or are empty."""

    kind: Any
    value: Blocks
    shape: tuple[int, ...]
    group: Spans
    split: Sequence[Spans] = ()
    joined: Sequence[Spans] = ()
    combiner: str | None = None
    # For a permute, whose `group` is in the order of the senders.
    target: Spans = ()
    shift: int = 0

    @property
    def block(self) -> list[int]:
        """The shape of what goes from one device to another."""
        return [
            self.shape[dim] if self.split and self.split[dim] else extent
            for dim, extent in enumerate(self.value.shape)
        ]

    @property
    def op(self) -> str | None:
        return self.combiner and _OPS.get(self.combiner, self.combiner)

    def _list_labels(self, dims: Sequence[Spans]) -> tuple[list[Any], list[Any]]:
        """The pieces of the whole tensor from the outermost in memory on, and those of a buffer."""
        order = self.value.order
        whole = [label for dim in order for label in (*(dims[dim] if dims else ()), dim)]
        return whole, [*(self.group if dims else ()), *order]

    def _rearrange(self, x: Any, source: list[Any], target: list[Any]) -> Any:
        block = self.block
        sizes = [label.size if isinstance(label, Span) else block[label] for label in source]
        moved = [source.index(label) for label in target]
        return x if moved == sorted(moved) else x.reshape(sizes).permute(moved)

    def _get_whole_shape(self, dims: Sequence[Spans]) -> list[int]:
        return [n * count_devices(dims[dim] if dims else ()) for dim, n in enumerate(self.block)]

    def pack(self) -> list[Any]:
        """Returns matrices with a row for each receiver, or one for all."""
        value, rows = self.value, count_devices(self.group) if self.split else 1
        if _moves_chunks(value, self.split, self.joined):
            value = value.reordered(join=False)
        whole, buffer = self._list_labels(self.split)
        return [
            self._rearrange(x.permute(value.order), whole, buffer).reshape(
                rows, math.prod(self.block)
            )
            for x in value.get_padded(self._get_whole_shape(self.split))
        ]

    def unpack(self, matrices: list[Any]) -> Blocks:
        order, shape = self.value.order, self._get_whole_shape(self.joined)
        whole, buffer = self._list_labels(self.joined)
        parts = []
        for matrix in matrices:
            x = self._rearrange(matrix, buffer, whole).reshape([shape[dim] for dim in order])
            parts.append(make_dense(_resize(x.permute(invert(order)), shape, self.shape), order))
        value = self.value.with_parts(parts, self.shape)
        return (
            value.reordered(join=True) if _moves_chunks(value, self.split, self.joined) else value
        )


def make_group(*dims: Spans) -> Spans:
    """Numbers a group's devices as the mesh does, so that collectives on it can share a buffer."""
    return tuple(sorted((span for spans in dims for span in spans), reverse=True))


def launch(transport: Transport, members: Sequence[Collective]) -> Callable[[], list[Blocks]]:
    """Starts collectives, with one call for those that are alike. Returns what waits for them."""
    buckets: dict[Any, list[int]] = {}
    for index, member in enumerate(members):
        key = member.kind, member.group, member.target, member.shift, member.op, member.value.dtype
        buckets.setdefault(key, []).append(index)

    started = []
    for (kind, group, target, shift, op, dtype), indices in buckets.items():
        encode, decode = _choose_wire(dtype, op)
        packed = zip(*(members[index].pack() for index in indices), strict=True)
        sent = [encode((torch.cat(x, 1) if len(x) > 1 else x[0]).contiguous()) for x in packed]
        if kind == "permute":
            started.append((transport.start_permute(group, target, shift, sent), decode, indices))
        else:
            started.append((transport.start(kind, group, sent, op), decode, indices))

    def wait() -> list[Blocks]:
        results = {}
        for handles, decode, indices in started:
            received, start = [decode(x) for x in transport.wait(handles)], 0
            for index in indices:
                length = math.prod(members[index].block)
                own = [x.narrow(1, start, length) if len(indices) > 1 else x for x in received]
                results[index], start = members[index].unpack(own), start + length
        return [results[index] for index in range(len(members))]

    return wait


def split_whole(value: Blocks, dims: Sequence[Spans], positions: Sequence[int]) -> Blocks:
    """Returns the blocks of a tensor that every device has whole."""
    shape = tuple(get_block(0, spans, n)[1] for spans, n in zip(dims, value.shape, strict=True))
    return slice_locally(value, dims, shape, positions)


def join_whole(
    transport: Transport, value: Blocks, dims: Sequence[Spans], shape: tuple[int, ...]
) -> list[Any]:
    """The reverse."""
    if not any(dims) or 0 in shape:
        return value.get_padded(shape)
    gather = Collective("all_gather", value, shape, make_group(*dims), joined=dims)
    return launch(transport, [gather])()[0].parts
