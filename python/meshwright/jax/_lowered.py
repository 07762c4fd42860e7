"""From JAX's module to a `Program`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import compiler
from .._frameworks.arguments import Argument, Chunks, resolve_chunks
from ..program import Program
from ..sharding import Mesh
from ..signature import Port
from ._mlir import ForeignModule, Text


@dataclass(frozen=True)
class Lowered:
    front_end: str
    module: ForeignModule
    arguments: Sequence[Argument]
    num_results: int
    # For a gradient or a new state: the argument that it must be sharded like.
    twins: Mapping[int, int] = field(default_factory=dict)
    # The pass that reads the module, if the pipeline's own does not.
    importer: str | None = None

    @property
    def kept(self) -> dict[int, str]:
        """The names of the arguments that the module has."""
        return {i: each.name for i, each in enumerate(self.arguments) if not each.is_pruned}


def _format_chunks(chunks: Chunks, argument: Argument) -> Text:
    dim, sizes = resolve_chunks(chunks, argument)
    return Text(f"{{dim = {dim}, sizes = {list(sizes)}}}")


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
    kept = {index: position for position, index in enumerate(lowered.kept)}
    results: list[dict[str, Text]] = [{} for _ in range(lowered.num_results)]
    for result, argument in lowered.twins.items():
        results[result] = dict(fused.get(argument, {}))
        if lowered.arguments[argument].shape and argument in kept:
            results[result]["mw.like"] = Text(kept[argument])
    text = lowered.module.print({"mw.imported": lowered.front_end}, arguments, results)
    return compiler.run_passes(text, lowered.importer, locations=True) if lowered.importer else text


def shard(
    lowered: Lowered,
    mesh: Mesh | None,
    specs: Mapping[int, compiler.Sharding],
    options: Mapping[str, Any],
    *,
    result_specs: Mapping[int, compiler.Sharding] | None = None,
    chunks: Mapping[int, Chunks] | None = None,
) -> Program:
    """The specs and chunks are by the number of an argument or a result."""
    specs, fused = dict(specs), dict(chunks or {})
    settled: set[int] = set()
    kept = lowered.kept
    while True:
        program = compiler.compile(
            _print(lowered, fused),
            mesh,
            in_shardings={kept[index]: spec for index, spec in specs.items() if index in kept},
            out_shardings={f"result{result}": spec for result, spec in (result_specs or {}).items()}
            | {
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
