"""Sends and receives between the devices that differ only along the stages' axis."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh

from .._graph import Value, make_dense


def view_bytes(dense: Tensor, order: Iterable[int]) -> Tensor:
    """Every back end can move those."""
    return dense.permute(tuple(order)).view(-1).unsqueeze(1).view(torch.uint8)


class Transfer(NamedTuple):
    """`tensor` is sent or else received, as it lies in memory by the order of `like`."""

    is_sent: bool
    peer: int
    tensor: Tensor
    like: Value


class Group:
    """Transfers that were started together. It holds their buffers until they end."""

    def __init__(self, ops: list[dist.P2POp]) -> None:
        self._ops, self._works = ops, dist.batch_isend_irecv(ops) if ops else []

    def wait(self) -> None:
        while self._works:
            self._works.pop().wait()
        self._ops = []


class Link:
    """Peers are ranks of the pipeline."""

    def __init__(self, mesh: DeviceMesh, axis: str, device: torch.device) -> None:
        self._group, self._device = mesh.get_group(axis), device
        self.rank: int = mesh.get_local_rank(axis)
        self.size: int = self._group.size()
        # NCCL needs all ranks of a group in the first call on it.
        dist.all_reduce(torch.zeros(1, device=device), group=self._group)

    def make_send(self, peer: int, tensor: Tensor, like: Value) -> Transfer:
        plain = tensor.to(self._device).resolve_conj().resolve_neg()
        return Transfer(True, peer, make_dense(plain, like.order), like)

    def make_receive(self, peer: int, like: Value) -> Transfer:
        buffer = torch.empty_permuted(like.shape, like.order, dtype=like.dtype, device=self._device)
        return Transfer(False, peer, buffer, like)

    def start(self, transfers: Iterable[Transfer]) -> Group:
        return Group(
            [
                dist.P2POp(
                    dist.isend if is_sent else dist.irecv,
                    view_bytes(tensor, like.order),
                    group=self._group,
                    group_peer=peer,
                )
                for is_sent, peer, tensor, like in transfers
                if tensor.numel()
            ]
        )

    def send(self, peer: int, like: Value, tensor: Tensor) -> None:
        self.start([self.make_send(peer, tensor, like)]).wait()

    def receive(self, peer: int, like: Value) -> Tensor:
        self.start([transfer := self.make_receive(peer, like)]).wait()
        return transfer.tensor
