"""Chooses arguments by name patterns such as `*.q_proj.weight`."""

import difflib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase


def matches(name: str, pattern: str) -> bool:
    # Brackets are literal, as in `layers[0].w`.
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def suggest(wanted: str, names: Sequence[str]) -> str:
    """Lists the names that may have been meant."""
    if close := difflib.get_close_matches(wanted, names):
        return f"did you mean {' or '.join(map(repr, close))}?"
    listed = 8
    more = f" and {len(names) - listed} more" if len(names) > listed else ""
    return (
        f"the names are {', '.join(map(repr, names[:listed]))}{more}" if names else "there is none"
    )


def find(pattern: str, names: Sequence[str], kind: str) -> list[int]:
    """Returns the positions of the names that match, of which there must be some."""
    if not isinstance(pattern, str):
        raise TypeError(f"a pattern is a string, not {pattern!r}")
    found = [index for index, name in enumerate(names) if matches(name, pattern)]
    if not found:
        raise ValueError(f"{pattern!r} matches no {kind}; {suggest(pattern, names)}")
    return found


def assign(patterns: Iterable[str], names: Sequence[str], kind: str) -> dict[int, str]:
    """Returns the first pattern that matches each name. Every pattern must get a name."""
    assigned: dict[int, str] = {}
    for pattern in patterns:
        found = find(pattern, names, kind)
        if all(index in assigned for index in found):
            raise ValueError(
                f"{pattern!r} has no effect, because the first pattern that matches wins, and "
                f"{assigned[found[0]]!r} comes before it"
            )
        for index in found:
            assigned.setdefault(index, pattern)
    return assigned
