"""What a checkpoint holds, as `mw-ckpt inspect --json` tells it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Slice:
    """A box of `extents` that begins at `local` in a shard, and at `whole` in its tensor."""

    local: tuple[int, ...]
    whole: tuple[int, ...]
    extents: tuple[int, ...]


@dataclass(frozen=True)
class Shard:
    """One file. Its ranks are `None` if it holds a tensor that is not split."""

    path: Path
    tp: int | None
    ep: int | None
    shape: tuple[int, ...]
    slices: tuple[Slice, ...]


@dataclass(frozen=True)
class Tensor:
    """`kind` is model, optimizer or lr_scheduler; `dtype` is spelt as in safetensors."""

    kind: str
    dtype: str
    shape: tuple[int, ...]
    split_dims: tuple[int, ...]
    stage: int | None
    shards: tuple[Shard, ...]


@dataclass(frozen=True)
class Checkpoint:
    """The paths in `torch_files` and `other_files` are relative to `path`.

    `save` identifies the contents. It is `None` if there are no checksums.
    """

    path: Path
    version: str
    step: int
    tp: int
    pp: int
    ep: int
    dp: int
    tensors: dict[str, Tensor]
    torch_files: tuple[str, ...]
    other_files: tuple[str, ...]
    save: str | None = None


def _parse_shard(entry: dict[str, Any]) -> Shard:
    ranks = entry["ranks"] or {}
    slices = tuple(
        Slice(tuple(pair["local"]), tuple(pair["global"]), tuple(pair["extents"]))
        for pair in entry["slices"]
    )
    return Shard(
        Path(entry["path"]), ranks.get("tp"), ranks.get("ep"), tuple(entry["shape"]), slices
    )


def _parse_tensor(entry: dict[str, Any]) -> Tensor:
    return Tensor(
        kind=entry["object"],
        dtype=entry["dtype"],
        shape=tuple(entry["shape"]),
        split_dims=tuple(entry["split_dims"]),
        stage=entry["stage"],
        shards=tuple(map(_parse_shard, entry["shards"])),
    )


def parse_checkpoint(text: str) -> Checkpoint:
    root = json.loads(text)
    return Checkpoint(
        path=Path(root["path"]),
        tensors={name: _parse_tensor(entry) for name, entry in root["tensors"].items()},
        torch_files=tuple(root["torch_files"]),
        other_files=tuple(root["other_files"]),
        **{key: root[key] for key in ("version", "step", "tp", "pp", "ep", "dp", "save")},
    )
