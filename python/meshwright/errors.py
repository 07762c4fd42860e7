"""The exceptions and warnings of this package.

A wrong argument to a Python function is a `TypeError` or `ValueError`, as usual.
"""

import itertools
import sys
import traceback
import warnings
from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A place in a source file. Lines and columns count from 1."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Diagnostic:
    """A message of the compiler. Its severity is error, warning, remark or note."""

    severity: str
    message: str
    location: Location | None = None
    source_line: str | None = None
    notes: tuple["Diagnostic", ...] = ()

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        lines = [f"{place}{self.severity}: {self.message}"]
        if self.location and self.source_line:
            # A generated signature can be one line of many thousand characters.
            start = max(0, self.location.column - 60)
            lines.append(self.source_line[start : start + 120])
            lines.append("^".rjust(self.location.column - start))
        return "\n".join([*lines, *map(str, self.notes)])


class MeshwrightError(Exception):
    """The base of every failure that the compiler, the runtime or a tool reports."""


class CompileError(MeshwrightError):
    """The compiler refused a program, for the reasons in `diagnostics`."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class RunError(MeshwrightError):
    """A run could not start, or a device failed."""


class CheckError(MeshwrightError):
    """A program's results differ from the unsharded program's, or between replicas."""


class InstallationError(MeshwrightError):
    """A part of Meshwright, or a library that it needs, is missing."""


class ToolError(MeshwrightError):
    """An `mw-*` tool refused its input."""


class CheckpointError(ToolError):
    """A checkpoint's optimizer or scheduler state could not be read or written."""


class CrashError(MeshwrightError):
    """Native code ended its process, which is never the interpreter's."""


class MeshwrightWarning(UserWarning):
    """A warning or remark of the compiler, such as that an op runs whole."""


def warn(message: str) -> None:
    """Blames the user's line, however many frames of ours and of a framework lie below it."""
    packages = (
        str(frame.f_globals.get("__name__")).partition(".")[0]
        for frame, _ in traceback.walk_stack(sys._getframe())
    )
    inner = itertools.takewhile({"meshwright", "contextlib", "jax", "torch"}.__contains__, packages)
    warnings.warn(message, MeshwrightWarning, stacklevel=len(list(inner)) + 1)
