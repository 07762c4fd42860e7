"""Names that differ only in the number of a layer, written once: `layers.{0..31}.mlp`."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")

_NUMBER = re.compile(r"(?<![^.])(0|[1-9]\d*)(?![^.])")
_RANGE = re.compile(r"\{(\d+)\.\.(\d+)\}")
# Far more layers than any model has.
_MAX_RANGE = 100_000


def _group(named: Mapping[str, T]) -> dict[tuple[str, ...], dict[int, T]]:
    """By what stands before and after a name's first number. A name without one counts as 0."""
    groups: dict[tuple[str, ...], dict[int, T]] = {}
    for name, value in named.items():
        before, *rest = _NUMBER.split(name, maxsplit=1)
        groups.setdefault((before, *rest[1:]), {})[int(rest[0]) if rest else 0] = value
    return groups


def fold(named: Mapping[str, T]) -> dict[str, T]:
    """Joins each run of consecutive numbers that have equal values."""
    folded = {}
    for parts, values in _group(named).items():
        numbered = enumerate(sorted(values))
        for _, run in itertools.groupby(numbered, lambda n: (n[1] - n[0], values[n[1]])):  # noqa: B023
            first, *others = (number for _, number in run)
            folded[(f"{{{first}..{others[-1]}}}" if others else str(first)).join(parts)] = values[
                first
            ]
    return folded


def unfold(folded: Mapping[str, T]) -> dict[str, T]:
    def list_names(name: str) -> Iterator[str]:
        if not (found := _RANGE.search(name)):
            return iter([name])
        if len(numbers := range(int(found[1]), min(int(found[2]) + 1, 2**62))) > _MAX_RANGE:
            raise ValueError(f"'{name}' stands for more than {_MAX_RANGE:,} names")
        return (f"{name[: found.start()]}{n}{name[found.end() :]}" for n in numbers)

    return {name: value for key, value in folded.items() for name in list_names(key)}


def to_patterns(named: Mapping[str, T]) -> dict[str, T]:
    """Returns patterns that give each name its value, with a `*` where all layers agree."""
    patterns = {}
    for parts, values in _group(named).items():
        first, *others = values.values()
        ends_alike = (n for n in named if n.startswith(parts[0]) and n.endswith(parts[-1]))
        if others and all(v == first for v in others) and len(list(ends_alike)) == len(values):
            patterns["*".join(parts)] = first
        else:
            patterns |= {str(number).join(parts): value for number, value in values.items()}
    return patterns
