"""Meshwright, an auto-parallel sharding compiler on MLIR."""

from .array import ShardedArray
from .compiler import compile, run_passes
from .errors import (
    CheckError,
    CheckpointError,
    CompileError,
    CrashError,
    Diagnostic,
    InstallationError,
    Location,
    MeshwrightError,
    MeshwrightWarning,
    RunError,
    ToolError,
)
from .picture import Picture, draw
from .program import Program, Run
from .report import Report
from .rule import Rule
from .sharding import Mesh, NamedSharding, P, PartitionSpec, SubAxis, make_mesh
from .signature import Port
from .topology import RankInfo, Topology

__all__ = [
    "CheckError",
    "CheckpointError",
    "CompileError",
    "CrashError",
    "Diagnostic",
    "InstallationError",
    "Location",
    "Mesh",
    "MeshwrightError",
    "MeshwrightWarning",
    "NamedSharding",
    "P",
    "PartitionSpec",
    "Picture",
    "Port",
    "Program",
    "RankInfo",
    "Report",
    "Rule",
    "Run",
    "RunError",
    "ShardedArray",
    "SubAxis",
    "ToolError",
    "Topology",
    "compile",
    "draw",
    "make_mesh",
    "run_passes",
]
