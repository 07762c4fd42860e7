"""Shards JAX functions. Needs the extra `meshwright[jax]`."""

from importlib.util import find_spec

from ..errors import InstallationError

if not find_spec("jax"):
    raise InstallationError("JAX is missing; run: pip install 'meshwright[jax]'")

from ._compile import ShardedFunction, compile
from ._jit import Jitted, jit

__all__ = ["Jitted", "ShardedFunction", "compile", "jit"]
