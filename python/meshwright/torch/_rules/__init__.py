"""How each of PyTorch's ops is split. There is a file for each family."""

from . import (
    attention,
    elementwise,
    experts,
    indexing,
    losses,
    matrices,
    normalization,
    products,
    reductions,
    shapes,
    windows,
)
from .base import OpRule, Shard, Slot
from .registry import find_rule, register_rule

__all__ = [
    "OpRule",
    "Shard",
    "Slot",
    "attention",
    "elementwise",
    "experts",
    "find_rule",
    "indexing",
    "losses",
    "matrices",
    "normalization",
    "products",
    "reductions",
    "register_rule",
    "shapes",
    "windows",
]
