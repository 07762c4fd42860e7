"""From a step to one device's program. Only a model's first step is searched for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .. import _device_program, _pipeline_program, _worker, compiler
from .._device_program import DeviceProgram, Instruction
from ..errors import CompileError
from ..program import Program
from ..sharding import Axis, Mesh, PartitionSpec, SubAxis
from ._emission import Emitter
from ._graph import Node, Value, identify
from ._pipeline.stages import Stages, follow_cuts
from ._rules import attention
from ._step import Step

# What only the search goes by.
_SEARCH_OPTIONS = ("auto", "devices", "effort")
# Those of `meshwright.compile` that the front end sets.
_FIXED_OPTIONS = ("code", "grad", "in_shardings", "legalize", "mesh", "out_shardings", "params")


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


def _find_pending(instruction: Instruction, pending: dict[int, set[Axis]]) -> set[Axis]:
    """Returns the axes along which an op or a collective passes on an unfinished sum."""
    passed = set().union(*(pending.get(operand, ()) for operand in instruction.operands))
    axes = {axis for group in instruction.axes.get("axes", ()) for axis in group}
    if instruction.name == "make_pending":
        return passed | axes
    if instruction.combiner is None:
        return passed
    # What is left of an axis that is reduced in parts is not worth working out.
    names = {axis.name if isinstance(axis, SubAxis) else axis for axis in axes}
    return {a for a in passed if (a.name if isinstance(a, SubAxis) else a) not in names}


def _flatten(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    for instruction in instructions:
        yield from _flatten(instruction.body) if instruction.body else [instruction]


def _read_specs(step: Step, plan: Plan) -> dict[Node, list[PartitionSpec]]:
    """Returns the layouts in which the plan's ops make their results."""
    specs: dict[Node, list[PartitionSpec]] = {}
    pending: dict[int, set[Axis]] = {}
    for instruction in _flatten(plan.device_program.instructions):
        if instruction.name in ("wait", "barrier", "alias", "receive"):
            for old, new in zip(instruction.operands, instruction.results, strict=False):
                pending[new] = pending.get(old, set())
            continue
        passed = _find_pending(instruction, pending)
        pending.update(dict.fromkeys(instruction.results, passed))
        if instruction.payload is None:
            continue
        rule = step.rules[node := step.nodes[instruction.payload]]
        split = attention.read_split(rule, instruction)
        for number, dims in zip(instruction.results, rule.dims[rule.num_operands :], strict=True):
            lacked = set(range(len(split))).difference(*dims)
            axes = [[axis for n in dim for axis in split[n]] for dim in dims]
            # A ring brings the sums for its keys home.
            pending[number] = passed.union(
                *(split[n] for n in lacked if rule.factors[n].is_reduced)
            ).difference(*axes)
            spec = PartitionSpec(*axes, unreduced=pending[number], combiner=rule.combiner)
            specs.setdefault(node, []).append(spec)
    return specs


class Planner:
    """Plans the steps of one model. Later ones follow the first, wherever they have its ops."""

    def __init__(
        self, mesh: Mesh | None, options: Mapping[str, Any], stages: Stages | None
    ) -> None:
        self.mesh, self._stages = mesh, stages
        # A step comes with its loop over micro-batches, and with its pinned cuts.
        self._options = {k: v for k, v in options.items() if k not in ("microbatches", "cuts")}
        self._first: tuple[Step, Plan] | None = None
        self._searches = bool(options.get("auto") or options.get("devices"))

    @cached_property
    def _chosen(self) -> dict[object, list[PartitionSpec]]:
        assert self._first
        specs = _read_specs(*self._first)
        return {key: specs[node] for key, node in identify(self._first[0].nodes) if node in specs}

    def _follow_first(self, step: Step) -> dict[Value, PartitionSpec]:
        specs: dict[Value, PartitionSpec] = {}
        varying = set(step.arguments)
        for key, node in identify(step.nodes):
            # A constant is made in whatever layout its users need.
            if not varying.isdisjoint(node.operands):
                varying.update(node.results.values())
                specs.update(zip(node.results.values(), self._chosen.get(key, ()), strict=False))
        return specs

    def _find_rings(self, step: Step) -> set[Node]:
        if not self._first or not self._searches:
            return set()
        first, plan = self._first
        instructions = _flatten(plan.device_program.instructions)
        rings = {first.nodes[each.payload or 0] for each in instructions if each.ring}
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
    ) -> Plan:
        """The arguments in `stored` keep their layouts exactly, whatever `zero` would add."""
        options, specs = self._options, {**inside, **(stored or {})}
        if self._first:
            options = {key: value for key, value in options.items() if key not in _SEARCH_OPTIONS}
            specs = (self._follow_first(step) if self._searches else {}) | specs
        if self._stages:
            options = options | self._stages.get_options(step, is_first=not self._first)
        emitter = Emitter(step, specs, self._find_rings(step), self._find_cuts(step))
        text = emitter.emit(self.mesh, results)
        named = zip(step.capture.argument_names, arguments, strict=True)
        given = {re.sub(r"[*?]", "?", name): spec for name, spec in named if spec is not None}
        program = compiler.compile(text, self.mesh, in_shardings=given, legalize=False, **options)
        plan = Plan(program, has_stages=bool(self._stages))
        plan.program.report.width = 100
        self.mesh = plan.program.mesh
        self._first = self._first or (step, plan)
        return plan
