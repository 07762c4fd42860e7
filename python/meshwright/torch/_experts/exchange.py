"""Moves routed rows. The rows' numbers are rearranged as any tensor is, and the rows follow."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .. import _collectives
from .._collectives import Blocks, Collective
from .._grid import Spans, count_devices, get_index
from .._transports import Transport, as_one_node, find_peer
from .kernels import Routed


class RoutedBlocks(Blocks):
    """Its parts are `Routed`, and its extents those of their masks. Padding has no rows."""

    def get_trimmed(self, device: int, shape: tuple[int, ...]) -> Routed:
        mask, rows = self.parts[device]
        if shape != self.extents[device]:
            mask = mask.narrow(0, 0, shape[0]).narrow(1, 0, shape[1])
        return Routed(mask, rows)

    def number_rows(self) -> Blocks:
        """Counts from one, which leaves zero for the entries without a row."""
        parts = [_number(mask.t()).t() for mask, _ in self.parts]
        return Blocks(parts, self.extents, self.shape, torch.int64, self.order)

    def follow(self, numbers: Blocks, rows: Sequence[Any], *, keeps_all: bool) -> "RoutedBlocks":
        parts = [
            Routed(own > 0, _take(source, own.t(), keeps_all))
            for own, source in zip(numbers.parts, rows, strict=True)
        ]
        return replace(self, parts=parts, extents=numbers.extents, shape=numbers.shape)


@as_one_node
def _number(mask: Tensor) -> Tensor:
    return mask.flatten().cumsum(0).view(mask.shape) * mask


@as_one_node
def _take(rows: Tensor, numbers: Tensor, takes_all: bool) -> Tensor:
    """Where it takes each row once, it need not wait for a GPU to count them."""
    numbers = numbers.flatten()
    places = numbers.nonzero_static(size=len(rows)) if takes_all else numbers.nonzero()
    return rows.index_select(0, numbers[places[:, 0]] - 1)


@as_one_node
def _count(masks: Tensor, size: int, peer: int | None) -> Tensor:
    """Counts the rows for each device of a group. A lone mask is `peer`'s, or everyone's."""
    counts = masks.sum(1).expand(size)
    return counts if peer is None else counts * (torch.arange(size, device=masks.device) == peer)


def _start(transport: Transport, collective: Collective) -> Callable[[], Blocks]:
    """Sends the masks, and then starts to send the rows. Returns what waits for those."""
    value, group, target = collective.value, collective.group, collective.target
    assert isinstance(value, RoutedBlocks)
    numbered = replace(collective, value=value.number_rows())
    numbers, size, is_permute = numbered.pack(), count_devices(group), collective.kind == "permute"
    masks = [(own > 0).to(torch.uint8) for own in numbers]
    arrived = transport.wait(
        transport.start_permute(group, target, 0, masks)
        if is_permute
        else transport.start(collective.kind, group, masks, None)
    )

    def count(matrices: list[Any], *sides: Spans) -> list[Any]:
        return [
            _count(own, size, get_index(find_peer(position, *sides), group) if is_permute else None)
            for own, position in zip(matrices, transport.positions, strict=True)
        ]

    rows = [_take(part.rows, own, True) for part, own in zip(value.parts, numbers, strict=True)]
    if collective.kind == "all_gather":
        rows = [own.repeat(size, 1) for own in rows]
    sent, expected = count(masks, group, target), count(arrived, target, group)
    started = transport.start_rows(group, rows, sent, expected)

    def wait() -> Blocks:
        received = transport.wait(started)
        return value.follow(numbered.unpack(list(map(_number, arrived))), received, keeps_all=True)

    return wait


def launch(transport: Transport, members: Sequence[Collective]) -> Callable[[], list[Blocks]]:
    """Starts collectives on tensors and on routed rows. Returns what waits for them."""
    routed = {
        index: _start(transport, member)
        for index, member in enumerate(members)
        if isinstance(member.value, RoutedBlocks)
    }
    others = _collectives.launch(transport, [m for n, m in enumerate(members) if n not in routed])

    def wait() -> list[Blocks]:
        dense = iter(others())
        return [routed[n]() if n in routed else next(dense) for n in range(len(members))]

    return wait


def slice_locally(
    value: Blocks, dims: Sequence[Spans], shape: tuple[int, ...], positions: Sequence[int]
) -> Blocks:
    if not isinstance(value, RoutedBlocks):
        return _collectives.slice_locally(value, dims, shape, positions)
    numbers = _collectives.slice_locally(value.number_rows(), dims, shape, positions)
    return value.follow(numbers, [rows for _, rows in value.parts], keeps_all=False)
