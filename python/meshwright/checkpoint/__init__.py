"""Sharded checkpoints in nanotron's format: what `mw-ckpt` does, and PyTorch's state too."""

from .description import Checkpoint, Shard, Slice, Tensor
from .operations import inspect, merge, reshard, split, verify

__all__ = [
    "Checkpoint",
    "Shard",
    "Slice",
    "Tensor",
    "inspect",
    "merge",
    "reshard",
    "split",
    "verify",
]
