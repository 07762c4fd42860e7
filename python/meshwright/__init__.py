"""Meshwright, an auto-parallel sharding compiler on MLIR."""

from .errors import (
    CrashError,
    InstallationError,
    MeshwrightError,
    MeshwrightWarning,
    ToolError,
)

__all__ = [
    "CrashError",
    "InstallationError",
    "MeshwrightError",
    "MeshwrightWarning",
    "ToolError",
]
