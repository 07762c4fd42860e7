"""Shards PyTorch modules. Needs the extra `meshwright[torch]`."""

from importlib.util import find_spec

from ..errors import InstallationError

if not find_spec("torch"):
    raise InstallationError("PyTorch is missing; run: pip install 'meshwright[torch]'")

from ._one_process import ShardedModule, compile
from ._parallelize import forward_backward, parallelize, report, save_pretrained
from ._rules import register_rule

__all__ = [
    "ShardedModule",
    "compile",
    "forward_backward",
    "parallelize",
    "register_rule",
    "report",
    "save_pretrained",
]
