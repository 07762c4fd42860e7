"""From a step to one device's program. A model's later steps follow its first."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from .. import _device_program, _pipeline_program, _worker, compiler
from .._device_program import DeviceProgram
from ..errors import CompileError
from ..plan._plans import Layouts
from ..program import Program
from ..sharding import Mesh, PartitionSpec
from ._emission import Emitter
from ._graph import Node, Value, identify
from ._layouts import list_varying, match_layouts, read_rings, read_specs
from ._pipeline.stages import Stages, follow_cuts
from ._step import Step

# What only the search goes by.
_SEARCH_OPTIONS = ("auto", "devices", "effort")
# What the front end has already written into the program.
_OWN_OPTIONS = ("batch_axes", "cuts", "layouts", "microbatches")
# Those of `meshwright.compile` that the front end sets.
_FIXED_OPTIONS = (
    "code",
    "grad",
    "in_shardings",
    "legalize",
    "mesh",
    "out_shardings",
    "params",
    "plan",
)


def check_options(function: str, options: Mapping[str, Any]) -> None:
    """Names an unknown keyword before the model is captured, which takes a while."""
    for name in options:
        is_known = name not in _FIXED_OPTIONS
        try:
            compiler.compile("func.func @main() { return }", Mesh(x=1), **{name: "?"})  # type: ignore[arg-type]
        except (ValueError, TypeError, CompileError) as error:
            is_known &= "no such option" not in str(error)
        if not is_known:
            raise TypeError(f"{function}() got an unexpected keyword argument '{name}'")


@dataclass
class Plan:
    program: Program
    has_stages: bool = False

    @cached_property
    def device_program(self) -> DeviceProgram:
        read = _pipeline_program.read if self.has_stages else _device_program.read
        return _worker.compiler.call(read, self.program._compiled.partitioned)

    def read(self) -> "Plan":
        """Reads the program back now, so that other ranks need no compiler for that."""
        self.device_program  # noqa: B018
        return self

    @property
    def argument_specs(self) -> list[PartitionSpec]:
        return [port.sharding.spec for port in self.program.arguments]


class Planner:
    """Plans the steps of one model. Later ones follow the first, wherever they have its ops."""

    def __init__(
        self, mesh: Mesh | None, options: Mapping[str, Any], stages: Stages | None
    ) -> None:
        self.mesh, self._stages = mesh, stages
        # Those of a plan file, which every step follows.
        self._layouts: Layouts = options.get("layouts", {})
        self._options = {k: v for k, v in options.items() if k not in _OWN_OPTIONS}
        self._first: tuple[Step, Plan] | None = None
        self._searches = bool(options.get("auto") or options.get("devices"))

    @cached_property
    def _chosen(self) -> dict[object, list[PartitionSpec]]:
        assert self._first
        specs = read_specs(self._first[0], self._first[1].device_program)
        return {key: specs[node] for key, node in identify(self._first[0].nodes) if node in specs}

    def _follow_first(self, step: Step) -> dict[Value, PartitionSpec]:
        specs: dict[Value, PartitionSpec] = {}
        varying = set(list_varying(step))
        for key, node in identify(step.nodes):
            if node in varying:
                specs.update(zip(node.results.values(), self._chosen.get(key, ()), strict=False))
        return specs

    def _find_rings(self, step: Step) -> set[Node]:
        if not self._first or not self._searches:
            return set()
        first, plan = self._first
        rings = read_rings(first, plan.device_program)
        keys = {key for key, node in identify(first.nodes) if node in rings}
        return {node for key, node in identify(step.nodes) if key in keys}

    def _find_cuts(self, step: Step) -> set[Value]:
        if self._stages and self._first:
            return follow_cuts(step, self._first[0], self._first[1].device_program)
        return self._stages.find_cuts(step) if self._stages else set()

    def plan(
        self,
        step: Step,
        arguments: Sequence[compiler.Sharding],
        results: Sequence[PartitionSpec | None],
        inside: Mapping[Value, PartitionSpec],
        stored: Mapping[Value, PartitionSpec] | None = None,
        cuts: Collection[Value] = (),
    ) -> Plan:
        """The arguments in `stored` keep their layouts exactly, whatever `zero` would add."""
        matched = match_layouts(step, self._layouts) if self._layouts else {}
        listed = (zip(n.results.values(), op.specs, strict=True) for n, op in matched.items())
        options, specs = self._options, {**dict(chain(*listed)), **inside, **(stored or {})}
        rings = self._find_rings(step).union(node for node, op in matched.items() if op.is_ring)
        if self._stages:
            options = options | self._stages.get_options(step, is_first=not self._first)
        named = zip(step.capture.argument_names, arguments, strict=True)
        given = {re.sub(r"[*?]", "?", name): spec for name, spec in named if spec is not None}

        def compile_step(pins: dict[Value, PartitionSpec], *omitted: str, **more: Any) -> Program:
            emitter = Emitter(step, pins, rings, self._find_cuts(step).union(cuts))
            kept = {key: value for key, value in options.items() if key not in omitted} | more
            text = emitter.emit(self.mesh, results)
            return compiler.compile(text, self.mesh, in_shardings=given, legalize=False, **kept)

        if not self._first or not self._searches:
            program = compile_step(specs)
        else:
            try:
                program = compile_step(self._follow_first(step) | specs, *_SEARCH_OPTIONS)
            except CompileError:
                # The first plan's layouts need not suit this call, which may take more memory.
                program = compile_step(specs, "devices", auto=True)
        plan = Plan(program, has_stages=bool(self._stages))
        plan.program.report.width = 100
        self.mesh = plan.program.mesh
        self._first = self._first or (step, plan)
        return plan
