"""From a framework's Linalg to a `Program`."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from .. import _patterns, compiler
from ..program import Program
from ..sharding import Mesh
from ..signature import Port
from .mlir import ForeignModule, Text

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


@dataclass(frozen=True)
class Lowered:
    front_end: str
    module: ForeignModule
    arguments: Sequence[Argument]
    num_results: int
    # For a gradient or a new state: the argument that it must be sharded like.
    twins: Mapping[int, int] = field(default_factory=dict)

    def assign(self, patterns: Mapping[str, T] | None) -> dict[int, T]:
        """Returns the value for each argument that has a name which matches."""
        if patterns is None:
            return {}
        if not isinstance(patterns, Mapping):
            raise TypeError(f"expected a dictionary from name patterns, not {patterns!r}")
        named = [
            (name, index)
            for index, argument in enumerate(self.arguments)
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


def _format_chunks(chunks: Chunks, argument: Argument) -> Text:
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
    return Text(f"{{dim = {dim}, sizes = [{', '.join(map(str, sizes))}]}}")


def _get_layout(port: Port) -> object:
    return port.sharding, port.chunks


def _print(lowered: Lowered, chunks: Mapping[int, Chunks]) -> str:
    fused = {
        index: {"mw.chunks": _format_chunks(given, lowered.arguments[index])}
        for index, given in chunks.items()
    }
    arguments = [
        {"mw.name": argument.name, **fused.get(index, {})}
        | ({"mw.param": Text("unit")} if argument.is_param else {})
        for index, argument in enumerate(lowered.arguments)
        if not argument.is_pruned
    ]
    results = [fused.get(lowered.twins.get(index, -1), {}) for index in range(lowered.num_results)]
    return lowered.module.print({"mw.imported": lowered.front_end}, arguments, results)


def shard(
    lowered: Lowered,
    mesh: Mesh | None,
    shardings: Mapping[str, compiler.Sharding] | None,
    chunks: Mapping[str, Chunks] | None,
    options: Mapping[str, Any],
) -> Program:
    specs, fused = lowered.assign(shardings), lowered.assign(chunks)
    settled: set[int] = set()
    kept = {
        index: argument.name
        for index, argument in enumerate(lowered.arguments)
        if not argument.is_pruned
    }
    while True:
        program = compiler.compile(
            _print(lowered, fused),
            mesh,
            in_shardings={kept[index]: spec for index, spec in specs.items() if index in kept},
            out_shardings={
                f"result{result}": specs[argument]
                for result, argument in lowered.twins.items()
                if specs.get(argument) is not None
            },
            **options,
        )
        ports = dict(zip(kept, program.arguments, strict=True))
        # Where the compiler has chosen an argument's layout, its twin must follow.
        apart = {
            argument
            for result, argument in lowered.twins.items()
            if argument in ports
            and _get_layout(program.results[result]) != _get_layout(ports[argument])
        }
        if apart <= settled:
            return program
        settled |= apart
        for index in apart:
            port = ports[index]
            specs[index] = port.sharding.spec
            if port.chunks:
                fused[index] = port.chunks
