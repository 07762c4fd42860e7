"""The commands of `mw-ckpt` as functions. What it refuses is a `ToolError`.

`salvage` ignores checksums, and a missing pipeline stage.
"""

import os
from collections.abc import Mapping, Sequence

from .._tools import run_tool
from ._tool import run
from .description import Checkpoint, parse_checkpoint

StrPath = str | os.PathLike[str]


def _run(
    command: str,
    sources: Sequence[StrPath],
    progress: bool,
    keep_first_replica: bool = False,
    **options: object,
) -> None:
    flags = [
        f"--{name.replace('_', '-')}={os.fspath(each) if isinstance(each, os.PathLike) else each}"
        for name, value in options.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None
    ]
    run(
        [command, *flags, "--", *(os.fspath(path) for path in sources)],
        progress,
        keep_first_replica,
    )


def inspect(path: StrPath) -> Checkpoint:
    """Reads a checkpoint's headers, and checks them against each other."""
    return parse_checkpoint(run_tool("mw-ckpt", "inspect", "--json", "--", path))


def verify(path: StrPath, *, weights_only: bool = False, progress: bool = False) -> None:
    """Reads all of a checkpoint, and raises unless it is complete and matches its checksums."""
    _run("verify", [path], progress, weights_only=weights_only)


def merge(
    path: StrPath,
    output: StrPath,
    *,
    weights_only: bool = False,
    overwrite: bool = False,
    salvage: bool = False,
    progress: bool = False,
) -> None:
    """Writes a checkpoint as one safetensors file."""
    _run(
        "merge",
        [path],
        progress,
        o=output,
        weights_only=weights_only,
        overwrite=overwrite,
        salvage=salvage,
    )


def split(
    source: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    program: StrPath,
    pipeline: str | None = None,
    weights_only: bool = False,
    overwrite: bool = False,
    salvage: bool = False,
    progress: bool = False,
) -> None:
    """Shards a model as the MLIR file `program` does.

    `source` is safetensors files, a Hugging Face folder or its index, or a checkpoint.
    `pipeline` has options of `--mw-pipeline`, which completes the program's shardings.
    """
    _run(
        "split",
        [source] if isinstance(source, str | os.PathLike) else source,
        progress,
        o=output,
        program=program,
        pipeline=pipeline,
        weights_only=weights_only,
        overwrite=overwrite,
        salvage=salvage,
    )


def reshard(
    path: StrPath,
    output: StrPath,
    *,
    tp: int | None = None,
    pp: int | None = None,
    ep: int | None = None,
    dp: int | None = None,
    layers_per_stage: Sequence[int] = (),
    stages: Mapping[str, int] | None = None,
    keep_first_replica: bool = False,
    weights_only: bool = False,
    overwrite: bool = False,
    salvage: bool = False,
    progress: bool = False,
) -> None:
    """Writes a checkpoint for other numbers of ranks. Those that are not given stay.

    `stages` places single modules or tensors. nanotron's optimizer and scheduler state is
    resharded too, which needs PyTorch, unless `weights_only` is set. Replicas of it that differ are
    refused, unless `keep_first_replica` is set.
    """
    _run(
        "reshard",
        [path],
        progress,
        keep_first_replica,
        o=output,
        tp=tp,
        pp=pp,
        ep=ep,
        dp=dp,
        layers_per_stage=list(layers_per_stage),
        stage=[f"{name}={stage}" for name, stage in (stages or {}).items()],
        weights_only=weights_only,
        overwrite=overwrite,
        salvage=salvage,
        await_torch_files=True,
    )
