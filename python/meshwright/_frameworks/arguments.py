"""A model's arguments, and the patterns by which users name them."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from .. import _patterns

T = TypeVar("T")

# A dimension, and the number of equal chunks in it or the size of each.
Chunks: TypeAlias = tuple[int, int | Sequence[int]]


@dataclass(frozen=True)
class Argument:
    name: str
    shape: tuple[int, ...]
    is_param: bool = False
    # Further names of a tied weight.
    aliases: tuple[str, ...] = ()
    # No result depends on it, so the module lacks it. Its twin still takes its layout.
    is_pruned: bool = False


def assign(arguments: Sequence[Argument], patterns: Mapping[str, T] | None) -> dict[int, T]:
    """Returns the value for each argument that has a name which matches."""
    if patterns is None:
        return {}
    if not isinstance(patterns, Mapping):
        raise TypeError(f"expected a dictionary from name patterns, not {patterns!r}")
    named = [
        (name, index)
        for index, argument in enumerate(arguments)
        for name in (argument.name, *argument.aliases)
    ]
    assigned: dict[int, T] = {}
    for position, pattern in _patterns.assign(
        patterns, [name for name, _ in named], "argument"
    ).items():
        name, index = named[position]
        if assigned.setdefault(index, patterns[pattern]) != patterns[pattern]:
            raise ValueError(
                f"'{name}' is tied to another weight, so it cannot have both "
                f"{assigned[index]} and {patterns[pattern]}"
            )
    return assigned


def format_path(path: str) -> str:
    """Spells a pytree's `params['layers'][0].w` as `params.layers.0.w`."""
    return re.sub(r"\['?(.*?)'?\]", r".\1", path).removeprefix(".")


def resolve_chunks(chunks: Chunks, argument: Argument) -> tuple[int, tuple[int, ...]]:
    """Returns the dimension, counted from the front, and the size of each chunk."""
    try:
        dim, parts = chunks
        dim = range(len(argument.shape))[dim]
        extent = argument.shape[dim]
        sizes = [extent // parts] * parts if isinstance(parts, int) else list(parts)
        fits = sum(map(operator.index, sizes)) == extent and min(sizes) > 0
    except (ArithmeticError, IndexError, TypeError, ValueError):
        fits = False
    if not fits:
        raise ValueError(
            f"'{argument.name}' has the shape {argument.shape}, and {chunks!r} is not one of its "
            "dimensions with a number of chunks or their sizes"
        )
    return dim, tuple(sizes)
