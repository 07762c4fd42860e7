"""Reads nanotron's optimizer state for any slice of a parameter."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ..errors import CheckpointError
from ._state_files import Grid, OptimizerFile, Rank, load
from .description import Checkpoint, Shard, Slice, Tensor


def find_tensor(checkpoint: Checkpoint, name: str) -> Tensor | None:
    """DistributedDataParallel puts a prefix before the names that an optimizer sees."""
    return checkpoint.tensors.get(name) or checkpoint.tensors.get(name.removeprefix("module."))


def find_shard(tensor: Tensor, rank: Rank) -> Shard | None:
    """The shard that has the slices of `rank`: its own, or one that it replicates."""
    ep = rank.ep if tensor.shards[-1].ep else 0
    return next((s for s in tensor.shards if s.tp is None or (s.tp, s.ep) == (rank.tp, ep)), None)


def is_elementwise(value: object) -> bool:
    """Whether a value of the state is split like its parameter, as a step count is not."""
    return isinstance(value, torch.Tensor) and value.ndim > 0


def have_same_bits(lhs: Any, rhs: Any) -> bool:
    if isinstance(lhs, dict) and isinstance(rhs, dict):
        return lhs.keys() == rhs.keys() and all(have_same_bits(lhs[k], rhs[k]) for k in lhs)
    if isinstance(lhs, list | tuple) and isinstance(rhs, list | tuple):
        return len(lhs) == len(rhs) and all(map(have_same_bits, lhs, rhs))
    if isinstance(lhs, torch.Tensor) and isinstance(rhs, torch.Tensor):
        flat = (each.contiguous().view(-1).view(torch.uint8) for each in (lhs, rhs))
        return bool(torch.equal(*flat))
    return type(lhs) is type(rhs) and bool(lhs == rhs)


def _find_overlap(lhs: Slice, rhs: Slice) -> list[tuple[slice, ...]] | None:
    """Where the elements that both have lie in the shard of each."""
    begins = list(map(max, lhs.whole, rhs.whole))
    ends = [
        min(pair.whole[dim] + pair.extents[dim] for pair in (lhs, rhs))
        for dim in range(len(begins))
    ]
    if any(begin >= end for begin, end in zip(begins, ends, strict=True)):
        return None
    return [
        tuple(
            slice(begin - whole + local, end - whole + local)
            for begin, end, whole, local in zip(begins, ends, pair.whole, pair.local, strict=True)
        )
        for pair in (lhs, rhs)
    ]


def _refuse_replica(path: Path | None, first: Path | None, what: str) -> CheckpointError:
    return CheckpointError(
        f"{path} and its replica {first} differ in {what}, and only one can be kept; "
        "--keep-first-replica (keep_first_replica=True) keeps the latter"
    )


class StateReader:
    """A checkpoint's optimizer and scheduler files, checked against its weights and each other."""

    def __init__(self, checkpoint: Checkpoint, grid: Grid) -> None:
        self.checkpoint, self.grid = checkpoint, grid
        self.config_path = checkpoint.path / grid.config
        self.files = {
            rank: OptimizerFile(checkpoint.path / grid.get_optimizer_path(rank))
            for first in self.grid.model_ranks()
            for rank in self.grid.dp_ranks(first)
        }
        reference = self.files[Rank(0, 0, 0)]
        for file in self.files.values():
            for key in {**reference.extras, **file.extras}:
                if not have_same_bits(file.extras.get(key), reference.extras.get(key)):
                    raise CheckpointError(
                        f"{file.path} and {reference.path} differ in '{key}', which belongs to "
                        "no parameter and so cannot be resharded"
                    )
        # For each parameter, the ranks that train it. A first dp rank has a part of all of them.
        self.holders: dict[str, list[Rank]] = {}
        for rank, file in self.files.items():
            for name in file.values:
                if (first := rank._replace(dp=0)) not in self.holders.setdefault(name, []):
                    self.holders[name].append(first)
        self._owners = {name: self._find_owners(name) for name in self.holders}
        self.schedulers = {
            rank: load(path) for rank in self.files if (path := self._find_scheduler(rank))
        }

    def _find_scheduler(self, rank: Rank) -> Path | None:
        """Format 1.4 has only the first rank's."""
        names = [self.grid.get_scheduler_path(rank)]
        if rank == Rank(0, 0, 0):
            names.append(self.grid.shared_scheduler)
        paths = (self.checkpoint.path / n for n in names if n in self.checkpoint.torch_files)
        return next(paths, None)

    def is_per_group(self, rank: Rank, value: object) -> bool:
        """Whether a value of the scheduler of `rank` has an entry for each parameter group."""
        return isinstance(value, list) and len(value) == len(self.files[rank].groups)

    def _refuse(self, name: str, rank: Rank, reason: str) -> CheckpointError:
        return CheckpointError(f"tensor '{name}': {self.files[rank].path} {reason}")

    def _check_like(self, name: str, rank: Rank, first: Rank) -> None:
        values, expected = (self.files[each].values[name] for each in (rank, first))
        other = self.files[first].path
        if values.keys() != expected.keys():
            raise self._refuse(name, rank, f"has {list(values)}, but {other} has {list(expected)}")
        for key, value in values.items():
            if is_elementwise(value) and is_elementwise(expected[key]):
                if value.dtype != expected[key].dtype:
                    reason = f"has {key} as {value.dtype}, but {other} as {expected[key].dtype}"
                    raise self._refuse(name, rank, reason)
            elif not have_same_bits(value, expected[key]):
                raise self._refuse(name, rank, f"and {other} differ in {key}")

    def _find_owners(self, name: str) -> dict[Shard, Rank]:
        """For each shard of a parameter, the first rank that has its state."""
        first = self.holders[name][0]
        tensor = find_tensor(self.checkpoint, name)
        if tensor is None or name not in self.files[first].values:
            raise self._refuse(name, first, "and the weights beside it disagree that it exists")
        owners: dict[Shard, Rank] = {}
        for rank in self.holders[name]:
            shard = find_shard(tensor, rank)
            if shard is None:
                raise self._refuse(name, rank, "is of a rank that has no shard of the weight")
            for each in self.grid.dp_ranks(rank):
                if name in self.files[each].values:
                    self._check_like(name, each, first)
            owners.setdefault(shard, rank)
        for shard in tensor.shards:
            if shard not in owners and math.prod(shard.shape) > 0:
                raise self._refuse(name, first, f"has its state, but none has that of {shard.path}")
        return owners

    def compare_replicas(self) -> None:
        """What several ranks hold is read from the first, so this raises unless they agree."""
        self._compare_schedulers()
        for name in self.holders:
            self._compare_settings(name)
            self._compare_values(name)

    def _refuse_scheduler(self, rank: Rank, first: Rank, what: str) -> CheckpointError:
        return _refuse_replica(self._find_scheduler(rank), self._find_scheduler(first), what)

    def _compare_schedulers(self) -> None:
        first = Rank(0, 0, 0)
        for rank, scheduler in self.schedulers.items():
            for key, value in scheduler.items():
                expected = self.schedulers.get(first, {}).get(key)
                if not self.is_per_group(rank, value) and not have_same_bits(value, expected):
                    raise self._refuse_scheduler(rank, first, key)

    def _compare_settings(self, name: str) -> None:
        """Those of the parameter's group, in the optimizer and in the scheduler."""

        def get_entries(rank: Rank) -> dict[str, Any]:
            return {
                key: value[self.files[rank].group_of[name]]
                for key, value in self.schedulers.get(rank, {}).items()
                if self.is_per_group(rank, value)
            }

        first, *others = (rank for rank, file in self.files.items() if name in file.values)
        for rank in others:
            files = self.files[rank], self.files[first]
            if not have_same_bits(*(file.settings[file.group_of[name]] for file in files)):
                raise _refuse_replica(files[0].path, files[1].path, f"the settings of '{name}'")
            if rank in self.schedulers and not have_same_bits(*map(get_entries, (rank, first))):
                raise self._refuse_scheduler(rank, first, f"the schedule of '{name}'")

    def _compare_values(self, name: str) -> None:
        tensor = find_tensor(self.checkpoint, name)
        for rank in self.holders[name]:
            shard = find_shard(tensor, rank) if tensor else None
            if shard is None or (owner := self._owners[name][shard]) == rank:
                continue
            for key, value in self.files[owner].values[name].items():
                if is_elementwise(value) and not have_same_bits(
                    self._join(name, key, shard, owner), self._join(name, key, shard, rank)
                ):
                    paths = self.files[rank].path, self.files[owner].path
                    raise _refuse_replica(*paths, f"the {key} of '{name}'")

    def _check_ranges(self, name: str, parts: Sequence[torch.Tensor]) -> None:
        """The configuration has the ranges of the first tp rank only."""
        try:
            ranges = self.grid.config_content["configs"]["param_name_to_dp_rank_offsets"].get(name)
            listed = ranges and [tuple(map(int, ranges[dp])) for dp in sorted(ranges, key=int)]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise CheckpointError(
                f"{self.config_path}: cannot read the dp ranks' ranges: {error!r}"
            ) from error
        ends = itertools.accumulate((part.numel() for part in parts), initial=0)
        if listed and listed != list(itertools.pairwise(ends)):
            raise CheckpointError(
                f"tensor '{name}': the ranges in {self.config_path} are not those "
                "that the dp ranks' files hold, one after the other"
            )

    def _join(self, name: str, key: str, shard: Shard, rank: Rank) -> torch.Tensor:
        """The value for all of `shard`, of which each dp rank has a flat range under ZeRO-1."""
        files = (self.files[each] for each in self.grid.dp_ranks(rank))
        parts: list[torch.Tensor] = [f.values[name][key] for f in files if name in f.values]
        value = parts[0]
        if self.grid.is_zero:
            if rank.tp == rank.ep == 0:
                self._check_ranges(name, parts)
            value = torch.cat([part.reshape(-1) for part in parts])
            if value.numel() == math.prod(shard.shape):
                value = value.view(shard.shape)
        if value.shape != shard.shape:
            found, expected = list(value.shape), list(shard.shape)
            raise self._refuse(
                name, rank, f"has {key} in the shape {found}, but its weight has {expected}"
            )
        return value

    def read(self, name: str, target: Shard) -> dict[str, Any]:
        """The state of the elements in `target`, a shard of some other checkpoint.

        Under ZeRO-1 it is flat, even for a parameter that is a scalar.
        """
        values = dict(self.files[self.holders[name][0]].values[name])
        for key, first in values.items():
            if not is_elementwise(first):
                # An optimizer counts steps in place, so parameters must not share a tensor.
                values[key] = first.clone() if isinstance(first, torch.Tensor) else first
                continue
            values[key] = torch.empty(target.shape, dtype=first.dtype)
            for shard, rank in self._owners[name].items():
                overlaps = [
                    overlap
                    for wanted in target.slices
                    for held in shard.slices
                    if (overlap := _find_overlap(wanted, held))
                ]
                if overlaps:
                    source = self._join(name, key, shard, rank).detach()
                    for into, out_of in overlaps:
                        values[key][into] = source[out_of]
            if self.grid.is_zero:
                values[key] = values[key].view(-1)
        return values
