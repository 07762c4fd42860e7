"""The exceptions and warnings of this package.

A wrong argument to a Python function is a `TypeError` or `ValueError`, as usual.
"""


class MeshwrightError(Exception):
    """The base of every failure that the compiler, the runtime or a tool reports."""


class InstallationError(MeshwrightError):
    """A part of Meshwright, or a library that it needs, is missing."""


class ToolError(MeshwrightError):
    """An `mw-*` tool refused its input."""


class CrashError(MeshwrightError):
    """Native code ended its process, which is never the interpreter's."""


class MeshwrightWarning(UserWarning):
    """A warning or remark of the compiler, such as that an op runs whole."""
