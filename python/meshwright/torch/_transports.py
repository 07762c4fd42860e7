"""Moves flat buffers within groups of devices. A list has one for each device that is run here.

These functions take real tensors and FX's proxies alike.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import torch
import torch.distributed as dist
from torch import Tensor, fx
from torch.distributed.device_mesh import DeviceMesh

from ._graph import find_all, invert
from ._grid import Spans, count_devices, get_index, list_group
from ._kernels import uncompiled
from ._private import collectives

# Each takes and gives a matrix with one row, or with a row for each device of the group.
Exchange: TypeAlias = Literal["all_gather", "all_reduce", "all_to_all", "reduce_scatter"]

_COMBINERS = {"sum": torch.add, "product": torch.mul, "max": torch.maximum, "min": torch.minimum}


class Transport(Protocol):
    # In the mesh, of the devices that are run here.
    positions: Sequence[int]

    def start(self, kind: Exchange, group: Spans, sent: list[Any], op: str | None) -> list[Any]: ...

    def start_permute(self, source: Spans, target: Spans, shift: int, sent: list[Any]) -> list[Any]:
        """The device with index `i` along `source` sends to `i + shift` along `target`."""

    def start_rows(
        self, group: Spans, rows: list[Any], sent: list[Any], expected: list[Any]
    ) -> list[Any]:
        """An all-to-all of rows. Tensors count those that go to each device, and come from it."""

    def wait(self, started: list[Any]) -> list[Any]: ...


def find_peer(position: int, own: Spans, other: Spans, *, shift: int = 0) -> int:
    return list_group(position, other)[(get_index(position, own) + shift) % count_devices(own)]


def as_one_node(function: Callable[..., Any]) -> Callable[..., Any]:
    """Given proxies, the result appends a call of `function`, which may thus look at data."""
    function = uncompiled(function)

    def call(*args: Any) -> Any:
        for proxy in find_all(fx.Proxy, args):
            return proxy.tracer.create_proxy("call_function", function, args, {})
        return function(*args)

    return call


@as_one_node
def _collect_rows(index: int, *senders: tuple[Tensor, Tensor]) -> Tensor:
    return torch.cat([rows.split(counts.tolist())[index] for rows, counts in senders])


@as_one_node
def _send_rows(rows: Tensor, sent: Tensor, expected: Tensor, order: list[int], name: str) -> Any:
    """`order` has the rank in the process group of the device with each index."""
    inverse, counts = invert(order), torch.stack([expected, sent]).tolist()
    incoming, outgoing = ([own[index] for index in inverse] for own in counts)
    if order == sorted(order):
        return collectives.all_to_all_single.default(rows, incoming, outgoing, name)
    rows = torch.cat([rows.split(counts[1])[index] for index in inverse])
    started = collectives.all_to_all_single.default(rows, incoming, outgoing, name)
    received = collectives.wait_tensor.default(started).split(incoming)
    return torch.cat([received[rank] for rank in order])


class OneProcess:
    """Runs all devices in turn, so an exchange is only arithmetic."""

    def __init__(self, size: int) -> None:
        self.positions: Sequence[int] = range(size)

    def start(self, kind: Exchange, group: Spans, sent: list[Any], op: str | None) -> list[Any]:
        @functools.cache
        def join(*members: int) -> Any:
            parts = [sent[member] for member in members]
            return functools.reduce(_COMBINERS[op], parts) if op else torch.stack(parts, 1)

        received = []
        for position in self.positions:
            joined, index = join(*list_group(position, group)), get_index(position, group)
            row = index if kind in ("all_to_all", "reduce_scatter") else 0
            received.append(joined[row : row + 1] if op else joined[row])
        return received

    def start_permute(self, source: Spans, target: Spans, shift: int, sent: list[Any]) -> list[Any]:
        return [
            sent[find_peer(position, target, source, shift=-shift)] for position in self.positions
        ]

    def start_rows(
        self, group: Spans, rows: list[Any], sent: list[Any], expected: list[Any]
    ) -> list[Any]:
        return [
            _collect_rows(
                get_index(position, group),
                *((rows[member], sent[member]) for member in list_group(position, group)),
            )
            for position in self.positions
        ]

    def wait(self, started: list[Any]) -> list[Any]:
        return started


def order_groups(mesh: DeviceMesh, names: Sequence[str]) -> DeviceMesh:
    """Returns the same mesh, with groups that number their ranks as it does.

    PyTorch sorts a group's ranks, and so would join a `DTensor`'s blocks in another order than
    that in which they lie.
    """
    grid = mesh.mesh
    if all(bool((grid.diff(dim=dim) > 0).all()) for dim in range(grid.dim())):
        return mesh
    own, backend = list(mesh.get_coordinate()), dist.get_backend(mesh.get_group(0))
    lines = (grid[(*own[:dim], slice(None), *own[dim + 1 :])] for dim in range(grid.dim()))
    groups = [
        dist.new_group(
            line.tolist(), backend=backend, use_local_synchronization=True, sort_ranks=False
        )
        for line in lines
    ]
    return DeviceMesh.from_group(groups, mesh.device_type, grid, mesh_dim_names=tuple(names))


class ProcessGroups:
    """Runs this rank's device, over the back end of a `DeviceMesh`."""

    def __init__(self, mesh: DeviceMesh) -> None:
        self._mesh = mesh
        self.ranks: list[int] = mesh.mesh.flatten().tolist()
        self.positions: Sequence[int] = [self.ranks.index(dist.get_rank())]
        self._groups = {
            frozenset(dist.get_process_group_ranks(group)): group for group in mesh.get_all_groups()
        }

    def _find_group(self, spans: Spans) -> tuple[str, list[int]]:
        """Returns the process group's name, and the rank in it of the device with each index."""
        ranks = [self.ranks[member] for member in list_group(self.positions[0], spans)]
        key = frozenset(ranks)
        if key not in self._groups:
            backend = dist.get_backend(self._mesh.get_group(0))
            self._groups[key] = dist.new_group(
                ranks, backend=backend, use_local_synchronization=True
            )
        group = self._groups[key]
        return group.group_name, [dist.get_group_rank(group, rank) for rank in ranks]

    def start(self, kind: Exchange, group: Spans, sent: list[Any], op: str | None) -> list[Any]:
        (name, order), size, (buffer,) = self._find_group(group), count_devices(group), sent
        is_in_order = order == sorted(order)
        if kind in ("all_to_all", "reduce_scatter") and not is_in_order:
            buffer = buffer[[order.index(rank) for rank in range(size)]]
        buffer = buffer.contiguous()
        if kind == "all_gather":
            started = collectives.all_gather_into_tensor.default(buffer, size, name)
        elif kind == "all_reduce":
            started = collectives.all_reduce.default(buffer, op, name)
        elif kind == "reduce_scatter":
            started = collectives.reduce_scatter_tensor.default(buffer, op, size, name)
        else:
            started = collectives.all_to_all_single.default(buffer, [1] * size, [1] * size, name)
        return [(started, None if op or is_in_order else order)]

    def start_permute(self, source: Spans, target: Spans, shift: int, sent: list[Any]) -> list[Any]:
        (name, order), position = self._find_group(source), self.positions[0]
        sender, receiver = (
            order[get_index(find_peer(position, own, other, shift=by), source)]
            for own, other, by in ((target, source, -shift), (source, target, shift))
        )
        counts = ([int(rank == peer) for rank in range(len(order))] for peer in (sender, receiver))
        return [(collectives.all_to_all_single.default(sent[0].contiguous(), *counts, name), None)]

    def start_rows(
        self, group: Spans, rows: list[Any], sent: list[Any], expected: list[Any]
    ) -> list[Any]:
        name, order = self._find_group(group)
        return [(_send_rows(rows[0], sent[0], expected[0], order, name), None)]

    def wait(self, started: list[Any]) -> list[Any]:
        ((buffer, order),) = started
        received = collectives.wait_tensor.default(buffer)
        return [received if order is None else received[order]]
