"""Writes the optimizer and scheduler files that nanotron's ranks would, on another grid."""

import math
from collections.abc import Iterator
from typing import Any

from ..errors import CheckpointError
from ._state_files import MASTER_WEIGHTS, Grid, Rank, save
from ._state_reader import StateReader, find_shard, find_tensor, have_same_bits, is_elementwise
from .description import Checkpoint, Shard, Tensor


def _get_dp_ranges(shard: Shard, dp: int) -> dict[int, tuple[int, int]]:
    """ZeRO-1's ranges differ by one element at most. A rank that gets none has no entry."""
    size, extra = divmod(math.prod(shard.shape), dp)
    ends = [size * rank + min(rank, extra) for rank in range(dp + 1)]
    return {rank: (ends[rank], ends[rank + 1]) for rank in range(dp) if ends[rank] < ends[rank + 1]}


class _StateWriter:
    def __init__(self, reader: StateReader, target: Checkpoint, grid: Grid) -> None:
        self.reader, self.source, self.target, self.grid = reader, reader.checkpoint, target, grid
        self.first_file = self.reader.files[Rank(0, 0, 0)]
        # nanotron makes a group for each parameter. Other groups exist on every rank.
        self.has_own_groups = all(
            len(group["params"]) == 1
            for rank in self.reader.grid.model_ranks()
            if rank.tp == 0
            for group in self.reader.files[rank].groups
        )
        self.stages = self._place_on_stages()
        self.schedulers = reader.schedulers

    # Which rank has which parameter

    def _get_tensor(self, name: str) -> Tensor:
        tensor = find_tensor(self.target, name)
        assert tensor, "the reader has found it in the source"
        return tensor

    def _place_on_stages(self) -> list[list[str]]:
        """The names of each stage, in order. Several stages train a tied parameter."""
        stages: list[list[str]] = [[] for _ in range(self.target.pp)]
        for old in range(self.reader.grid.sizes.pp):
            holders = self.reader.holders
            names = [name for name in holders if any(rank.pp == old for rank in holders[name])]
            own = {n: self._get_tensor(n).stage or 0 for n in names if holders[n][0].pp == old}
            tied = [name for name in names if name not in own]
            if self.reader.grid.sizes.pp == 1:
                tied = self._find_tied_embedding(names)
            for name, stage in own.items():
                stages[stage].append(name)
            last = stages[max(own.values(), default=self.target.pp - 1)]
            last.extend(name for name in tied if name not in last)
        return stages

    def _find_tied_embedding(self, names: list[str]) -> list[str]:
        """The files of a single stage show a tie only in that the model has no head."""
        if any("lm_head" in name for name in self.source.tensors):
            return []
        return [name for name in names if "token_embedding" in name]

    def _is_on_first_tp_rank_only(self, name: str) -> bool:
        """So is the bias of a row-parallel layer, which must be added once."""
        if self._get_tensor(name).split_dims:
            return False
        if self.reader.grid.sizes.tp > 1:
            return all(rank.tp == 0 for rank in self.reader.holders[name])
        module, _, leaf = name.rpartition(".")
        weight = find_tensor(self.source, f"{module}.weight")
        return leaf == "bias" and weight is not None and weight.split_dims == (1,)

    def _get_shards(self, rank: Rank) -> dict[str, Shard]:
        shards = {
            name: find_shard(self._get_tensor(name), rank)
            for name in self.stages[rank.pp]
            if rank.tp == 0 or not self._is_on_first_tp_rank_only(name)
        }
        return {name: shard for name, shard in shards.items() if shard}

    # Groups and the scheduler, which has lists with an entry for each group

    def _find_group(self, name: str) -> tuple[Rank, int]:
        rank = self.reader.holders[name][0]
        return rank, self.reader.files[rank].group_of[name]

    def check_groups(self) -> None:
        """Groups that parameters share are taken from the first rank."""
        if self.has_own_groups:
            return
        for first, *_ in self.reader.holders.values():
            if not have_same_bits(self.reader.files[first].settings, self.first_file.settings):
                raise CheckpointError(
                    f"{self.reader.files[first].path} and {self.first_file.path} have different "
                    "parameter groups, so a new rank's cannot be those of both"
                )

    def _get_groups(self, names: list[str]) -> list[tuple[dict[str, Any], list[str]]]:
        origins = {name: self._find_group(name) for name in names}
        if self.has_own_groups:
            return [
                (self.reader.files[rank].groups[number], [name])
                for name, (rank, number) in origins.items()
            ]
        groups: list[tuple[dict[str, Any], list[str]]] = [(g, []) for g in self.first_file.groups]
        for name, (_, number) in origins.items():
            groups[number][1].append(name)
        return groups

    def _get_scheduler(self, names: list[str]) -> dict[str, Any]:
        def get_entry(key: str, name: str) -> Any:
            rank, number = self._find_group(name)
            try:
                if rank in self.schedulers:
                    return self.schedulers[rank][key][number]
                if all(entry == first[key][0] for entry in first[key]):
                    return first[key][0]
            except (LookupError, TypeError):
                pass
            raise CheckpointError(
                f"tensor '{name}': {self.source.path / 'lr_scheduler'} does not have its {key}"
            )

        first = self.schedulers[Rank(0, 0, 0)]
        if not self.has_own_groups:
            return first
        return {
            key: [get_entry(key, name) for name in names]
            if self.reader.is_per_group(Rank(0, 0, 0), value)
            else value
            for key, value in first.items()
        }

    # Files

    def _get_optimizer(self, names: list[str], values: dict[str, dict[str, Any]]) -> dict[str, Any]:
        """A parameter that is not in `values` leaves its group empty."""
        groups = self._get_groups(names)
        held = [name for _, members in groups for name in members if name in values]
        indices = {name: index for index, name in enumerate(held)}
        content = dict(self.first_file.content)
        if MASTER_WEIGHTS in content:
            content[MASTER_WEIGHTS] = {
                name: values[name].pop(MASTER_WEIGHTS)
                for name in held
                if MASTER_WEIGHTS in values[name]
            }
        content["state"] = {indices[name]: values[name] for name in held if values[name]}
        content["names"] = dict(enumerate(held))
        content["param_groups"] = [
            {**group, "params": [indices[name] for name in members if name in indices]}
            for group, members in groups
        ]
        return content

    def _cut(self, values: dict[str, Any], begin: int, end: int) -> dict[str, Any]:
        # torch.save would write all that a view is a part of.
        return {
            key: value[begin:end].clone() if is_elementwise(value) else value
            for key, value in values.items()
        }

    def write_rank(self, first: Rank) -> None:
        shards = self._get_shards(first)
        names = list(shards)
        whole = {name: self.reader.read(name, shard) for name, shard in shards.items()}
        ranges = {name: _get_dp_ranges(shard, self.target.dp) for name, shard in shards.items()}
        for rank in self.grid.dp_ranks(first):
            values = whole
            if self.grid.is_zero:
                values = {
                    name: self._cut(whole[name], *ranges[name][rank.dp])
                    for name in names
                    if rank.dp in ranges[name]
                }
            path = self.target.path / self.grid.get_optimizer_path(rank)
            save(self._get_optimizer(names, values), path)
        if self.reader.grid.get_scheduler_path(Rank(0, 0, 0)) in self.source.torch_files:
            save(self._get_scheduler(names), self.target.path / self.grid.get_scheduler_path(first))
        if first == Rank(0, 0, 0) and self.grid.shared_scheduler in self.source.torch_files:
            save(self._get_scheduler(names), self.target.path / self.grid.shared_scheduler)

    def write_config(self) -> None:
        """nanotron spells every number in this file as a string."""
        config = dict(self.grid.config_content)
        if self.grid.is_zero:
            shards = {
                name: shard
                for stage in range(self.target.pp)
                for name, shard in self._get_shards(Rank(stage, 0, 0)).items()
            }
            config["configs"] = {
                **config["configs"],
                "param_name_to_dp_rank_offsets": {
                    name: {
                        str(rank): list(map(str, bounds))
                        for rank, bounds in _get_dp_ranges(shard, self.target.dp).items()
                    }
                    for name, shard in shards.items()
                },
                "orig_param_shapes": {
                    name: list(map(str, shard.shape)) for name, shard in shards.items()
                },
            }
        save(config, self.target.path / self.grid.config)

    def check_nothing_is_left(self) -> None:
        old = self.reader.grid
        known = {old.config, old.shared_scheduler}
        for rank in self.reader.files:
            known |= {old.get_optimizer_path(rank), old.get_scheduler_path(rank)}
        for path in self.source.torch_files:
            if path not in known:
                raise CheckpointError(
                    f"{self.source.path / path} belongs to none of the ranks that {old.config} "
                    "lists"
                )


def write_state(
    source: Checkpoint, target: Checkpoint, old: Grid, new: Grid, keep_first_replica: bool
) -> Iterator[tuple[int, int]]:
    """Adds the state of `source` to `target`. Yields the ranks done, and their number in all."""
    if old.config not in source.torch_files:
        raise CheckpointError(
            f"{source.path / old.config} is missing, so {source.torch_files[0]} cannot be resharded"
        )
    writer = _StateWriter(StateReader(source, old), target, new)
    writer.check_nothing_is_left()
    writer.check_groups()
    if not keep_first_replica:
        writer.reader.compare_replicas()
    writer.write_config()
    ranks = writer.grid.model_ranks()
    for done, rank in enumerate(ranks, 1):
        writer.write_rank(rank)
        yield done, len(ranks)
