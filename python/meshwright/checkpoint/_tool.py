"""Runs `mw-ckpt`, and writes the `torch.save` files of a checkpoint that it has begun.

The tool owns the output throughout, so the weights and that state appear together or not at all.
"""

import importlib.util
import re
import subprocess
import sys
import warnings
from collections.abc import Sequence
from itertools import islice

from .._tools import find_tool, raise_for_status
from ..errors import InstallationError, MeshwrightWarning
from .description import parse_checkpoint

_PROGRESS = re.compile(r"mw-ckpt: \d+ of \d+ MB")


def _write_torch_files(lines: Sequence[str], show_progress: bool, keep_first_replica: bool) -> None:
    """`lines` describe the source and the target, and then the grid of each."""
    source, target = map(parse_checkpoint, lines[:2])
    if importlib.util.find_spec("torch") is None:
        raise InstallationError(
            f"{source.path} has optimizer or scheduler state in torch.save files, which only "
            "PyTorch can read. Install it, or leave the state behind with --weights-only "
            "(weights_only=True)."
        )
    from ._state_files import parse_grid
    from ._state_writer import write_state

    old, new = map(parse_grid, lines[2:])
    for done, total in write_state(source, target, old, new, keep_first_replica):
        if show_progress:
            print(f"mw-ckpt: optimizer state of {done} of {total} ranks", file=sys.stderr)


def run(arguments: Sequence[str], show_progress: bool, keep_first_replica: bool = False) -> None:
    lines: list[str] = []
    with subprocess.Popen(
        [find_tool("mw-ckpt"), *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=1,
        encoding="utf-8",
        errors="replace",
    ) as tool:
        assert tool.stdin and tool.stdout
        try:
            for line in tool.stdout:
                if line.startswith('{"'):
                    _write_torch_files(
                        [line, *islice(tool.stdout, 3)], show_progress, keep_first_replica
                    )
                    tool.stdin.write("done\n")
                elif not _PROGRESS.match(line):
                    lines.append(line)
                elif show_progress:
                    sys.stderr.write(line)
        except BaseException:
            # At a signal, or at the end of its input, the tool removes the unfinished output.
            tool.terminate()
            tool.communicate()
            raise
    raise_for_status("mw-ckpt", tool.returncode, "".join(lines))
    for line in lines:
        if "warning: " in line:
            message = line.strip().removeprefix("mw-ckpt: warning: ")
            warnings.warn(message, MeshwrightWarning, stacklevel=4)
