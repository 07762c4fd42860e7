"""The contents of nanotron's optimizer and scheduler files, whose names `mw-ckpt` tells."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..errors import CheckpointError

MASTER_WEIGHTS = "gradient_accumulator"
_PER_PARAMETER = {"state", "param_groups", "names", MASTER_WEIGHTS}


class Rank(NamedTuple):
    pp: int
    tp: int
    ep: int
    dp: int = 0


@dataclass(frozen=True)
class Grid:
    """The ranks that write files. Only under ZeRO-1 does each dp rank have its own."""

    sizes: Rank
    is_zero: bool
    # What the source's configuration says, with these sizes.
    config_content: dict[str, Any]
    # Paths in the checkpoint. The last two have placeholders for the fields of a `Rank`.
    config: str
    shared_scheduler: str
    optimizer: str
    scheduler: str

    def model_ranks(self) -> list[Rank]:
        """The first dp rank of each part of the model."""
        return [Rank(*rank) for rank in itertools.product(*map(range, self.sizes[:3]))]

    def dp_ranks(self, rank: Rank) -> Iterator[Rank]:
        return (rank._replace(dp=dp) for dp in range(self.sizes.dp if self.is_zero else 1))

    def get_optimizer_path(self, rank: Rank) -> str:
        return self.optimizer.format(**rank._asdict())

    def get_scheduler_path(self, rank: Rank) -> str:
        return self.scheduler.format(**rank._asdict())


def parse_grid(text: str) -> Grid:
    fields = json.loads(text)
    return Grid(Rank(*fields.pop("sizes")), **fields)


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
