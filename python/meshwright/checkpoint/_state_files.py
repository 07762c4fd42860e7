"""The names and contents of nanotron's optimizer and scheduler files."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..errors import CheckpointError
from .description import Checkpoint

CONFIG = "optimizer/optimizer_config.json"
SHARED_SCHEDULER = "lr_scheduler/lr_scheduler.pt"
MASTER_WEIGHTS = "gradient_accumulator"
_PER_PARAMETER = {"state", "param_groups", "names", MASTER_WEIGHTS}
SIZE_KEYS = {"pp": "pp_size", "dp": "dp_size", "tp": "tp_size", "ep": "expert_parallel_size"}


class Rank(NamedTuple):
    pp: int
    tp: int
    ep: int
    dp: int = 0


@dataclass(frozen=True)
class Grid:
    """The ranks that write files. Only under ZeRO-1 does each dp rank have its own."""

    pp: int
    tp: int
    ep: int
    dp: int
    is_zero: bool

    def model_ranks(self) -> list[Rank]:
        """The first dp rank of each part of the model."""
        return [Rank(*rank) for rank in itertools.product(*map(range, (self.pp, self.tp, self.ep)))]

    def dp_ranks(self, rank: Rank) -> Iterator[Rank]:
        return (rank._replace(dp=dp) for dp in range(self.dp if self.is_zero else 1))

    def get_path(self, kind: str, rank: Rank) -> str:
        dp = f"_dp-{rank.dp}-of-{self.dp}" if self.is_zero else ""
        return (
            f"{kind}/{kind}_pp-{rank.pp}-of-{self.pp}{dp}_tp-{rank.tp}-of-{self.tp}"
            f"_exp-{rank.ep}-of-{self.ep}.pt"
        )


def read_config(checkpoint: Checkpoint) -> tuple[dict[str, Any], Grid]:
    """`mw-ckpt` has checked the sizes, and that every rank's file is there."""
    config = json.loads((checkpoint.path / CONFIG).read_bytes())
    sizes = {axis: int(config["parallelism"][key]) for axis, key in SIZE_KEYS.items()}
    return config, Grid(**sizes, is_zero=config.get("type") == "ZeroDistributedOptimizer")


def load(path: Path) -> dict[str, Any]:
    """Maps the file's tensors into memory, and runs none of its code."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    # A damaged pickle fails in many ways.
    except Exception as error:
        raise CheckpointError(f"{path}: PyTorch does not load this safely: {error}") from error
    if not isinstance(content, dict):
        raise CheckpointError(f"{path}: expected a state dict")
    return content


def save(content: dict[str, Any], path: Path) -> None:
    try:
        path.parent.mkdir(exist_ok=True)
        if path.suffix == ".json":
            path.write_text(json.dumps(content))
        else:
            # Given a path, PyTorch does not say why a write has failed.
            with path.open("wb") as file:
                torch.save(content, file)
    except (OSError, RuntimeError) as error:
        raise CheckpointError(f"{path}: cannot write: {error}") from error


class OptimizerFile:
    """One rank's state, by the names of its parameters, whose indices differ between ranks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = load(path)
        try:
            self.groups: list[dict[str, Any]] = self.content["param_groups"]
            names = self.content["names"]
            self.settings = [{**group, "params": None} for group in self.groups]
            self.extras = {k: v for k, v in self.content.items() if k not in _PER_PARAMETER}
            self.group_of: dict[str, int] = {
                names[index]: number
                for number, group in enumerate(self.groups)
                for index in group["params"]
            }
            self.values: dict[str, dict[str, Any]] = {name: {} for name in self.group_of}
            for index, state in self.content["state"].items():
                self.values[names[index]].update(state)
            for name, weight in self.content.get(MASTER_WEIGHTS, {}).items():
                self.values[name][MASTER_WEIGHTS] = weight
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise CheckpointError(
                f"{path}: not the state of a nanotron optimizer: {error!r}"
            ) from error
