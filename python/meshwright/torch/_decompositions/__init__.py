"""Spells an op with others of PyTorch's where it could not be split as it stands.

Each function gets the recorder and the op's arguments, and may return `NotImplemented`.
"""

from . import attention, casts, factories, indexing, losses, products, statistics, views
from .base import DECOMPOSITIONS

__all__ = [
    "DECOMPOSITIONS",
    "attention",
    "casts",
    "factories",
    "indexing",
    "losses",
    "products",
    "statistics",
    "views",
]
