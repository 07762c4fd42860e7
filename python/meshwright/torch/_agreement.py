"""Keeps the ranks on one plan. A disagreement is an error on all of them, and never a hang."""

import hashlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ..errors import MeshwrightError, RunError
from ..sharding import Mesh
from . import _grid
from ._grid import Spans
from ._state import compute_checksum

T = TypeVar("T")


def _digest(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=7).digest())


class Ranks:
    """The ranks of a mesh, by their positions in it. They talk over gloo, so no GPU has to wait."""

    def __init__(self, mesh: Mesh, ranks: Sequence[int], backend: str) -> None:
        self._mesh, self._ranks = mesh, ranks
        self._position = ranks.index(dist.get_rank())
        self.is_first = self._position == 0
        # A fake group is for a look at a plan, and has no other ranks.
        self.is_fake, self._group = backend == "fake", None
        if not self.is_fake and len(ranks) > 1:
            self._group = dist.new_group(ranks, backend="gloo", use_local_synchronization=True)

    def _by_position(self, gathered: list[T]) -> list[T]:
        return [gathered[dist.get_group_rank(self._group, rank)] for rank in self._ranks]

    def gather(self, own: T) -> list[T]:
        gathered = [own] * len(self._ranks)
        if not self._group:
            return gathered
        dist.all_gather_object(gathered, own, self._group)
        return self._by_position(gathered)

    def _gather_numbers(self, own: list[int]) -> list[list[int]]:
        if not self._group:
            return [own] * len(self._ranks)
        gathered = torch.empty(len(self._ranks) * len(own), dtype=torch.int64, device="cpu")
        dist.all_gather_single(gathered, torch.tensor(own, device="cpu"), self._group)
        return self._by_position(gathered.view(-1, len(own)).tolist())

    def find_any(self, flags: list[bool]) -> list[bool]:
        """Returns which of the flags some rank has set."""
        return list(map(any, zip(*self._gather_numbers(list(map(int, flags))), strict=True)))

    def _broadcast(self, objects: list[Any]) -> None:
        if self._group:
            dist.broadcast_object_list(objects, self._ranks[0], self._group)

    def run_on_first(self, function: Callable[[], T]) -> T:
        """Returns on every rank what the first computes, or raises on all what it raises."""
        outcome: list[Any] = [None, None]
        if self.is_first or not self._group:
            try:
                outcome[0] = function()
            except Exception as error:
                # Other errors may hold anything, and so fail to be sent.
                is_plain = isinstance(error, MeshwrightError | ValueError | TypeError)
                told = error if is_plain else RunError(f"the first rank has failed: {error!r:.200}")
                self._broadcast([None, told])
                raise
        self._broadcast(outcome)
        if outcome[1]:
            raise outcome[1]
        result: T = outcome[0]
        return result

    def run_on_all(self, function: Callable[[], T]) -> T:
        """Returns this rank's own result, unless any rank has failed."""
        try:
            result = function()
        except Exception as error:
            self.gather(f"{type(error).__name__}: {error}")
            raise
        for rank, failure in zip(self._ranks, self.gather(""), strict=True):
            if failure:
                raise RunError(f"rank {rank} has failed with {failure}")
        return result

    def require_equal(self, what: str, own: Mapping[str, object], advice: str = "") -> None:
        """Names the first entry in which two ranks differ."""
        if len({numbers[0] for numbers in self._gather_numbers([_digest(own)])}) > 1:
            self._explain(what, own, advice)

    def _explain(self, what: str, own: Mapping[str, object], advice: str = "") -> None:
        first, *others = self.gather(own)
        for rank, other in zip(self._ranks[1:], others, strict=True):
            for name in (*first, *other):
                if first.get(name) != other.get(name):
                    raise RunError(
                        f"the ranks have different {what}: {name} is {first.get(name, 'missing')} "
                        f"on rank {self._ranks[0]}, and {other.get(name, 'missing')} on rank "
                        f"{rank}{advice}"
                    )
        raise RunError(f"the ranks have different {what}: the order of their entries differs")

    def _join_extents(
        self, name: str, shapes: list[tuple[int, ...]], dims: list[Spans]
    ) -> tuple[int, ...]:
        whole = tuple(
            sum(shapes[member][dim] for member in _grid.list_group(0, spans))
            for dim, spans in enumerate(dims)
        )
        for position, shape in enumerate(shapes):
            if shape != tuple(
                _grid.get_block(position, *dim)[1] for dim in zip(dims, whole, strict=True)
            ):
                other = next(p for p in (position, *range(len(shapes))) if shapes[p] != shapes[0])
                raise RunError(
                    f"the ranks' parts of '{name}' make no whole batch: it has the shape "
                    f"{shapes[0]} on rank {self._ranks[0]}, and {shapes[other]} on rank "
                    f"{self._ranks[other]}. Pad all to one length, and share out a short batch as "
                    "torch.chunk does"
                )
        return whole

    def _require_equal_data(
        self, tensors: Mapping[str, Tensor], axis: str, members: list[int]
    ) -> None:
        checksums = self.gather({name: compute_checksum(t) for name, t in tensors.items()})
        for name, member in itertools.product(tensors, members):
            if checksums[member][name] != checksums[members[0]][name]:
                raise RunError(
                    f"ranks {self._ranks[members[0]]} and {self._ranks[member]} have different "
                    f"data in '{name}', which its spec says is equal along '{axis}'; give them the "
                    "same batch, or split it"
                )

    def agree_on_call(
        self,
        signature: Mapping[str, object],
        tensors: Mapping[str, Tensor],
        layouts: Mapping[str, list[Spans]],
        seed: int,
    ) -> tuple[dict[str, tuple[int, ...]], int]:
        """Returns the shapes of the whole batch, and the first rank's seed."""
        axes = {
            axis: spans
            for axis in self._mesh.axis_names
            if (spans := _grid.resolve(self._mesh, [axis]))
        }
        shared = {
            axis: {name: t for name, t in tensors.items() if spans[0] not in sum(layouts[name], ())}
            for axis, spans in axes.items()
        }
        checksums = {
            name: compute_checksum(tensors[name]) for name in set().union(*shared.values())
        }
        shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        data = (_digest([checksums[name] for name in names]) for names in shared.values())
        numbers = self._gather_numbers([seed, _digest(signature), _digest(shapes), *data])
        if len({own[1] for own in numbers}) > 1:
            self._explain("calls", signature)

        is_even = len({own[2] for own in numbers}) == 1
        whole = {
            name: tuple(
                n * _grid.count_devices(spans)
                for n, spans in zip(shape, layouts[name], strict=True)
            )
            for name, shape in shapes.items()
        }
        if not is_even:
            everyones = self.gather(shapes)
            whole = {
                name: self._join_extents(name, [s[name] for s in everyones], layouts[name])
                for name in shapes
            }
        for column, (axis, spans) in enumerate(axes.items(), 3):
            for position, own in enumerate(numbers):
                first = position - _grid.get_index(position, spans) * spans[0].stride
                if own[column] != numbers[first][column]:
                    self._require_equal_data(shared[axis], axis, [first, position])
        return whole, numbers[0][0]
