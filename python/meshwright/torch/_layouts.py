"""How each op of a step is split: read from a compiled program, and found again in another step."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from .._device_program import DeviceProgram, Instruction
from ..plan._plans import Layouts, OpLayout
from ..sharding import Axis, PartitionSpec, SubAxis
from ._graph import Node
from ._rules import attention
from ._step import Step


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


def read_specs(step: Step, program: DeviceProgram) -> dict[Node, list[PartitionSpec]]:
    """Returns the layouts in which the program's ops make their results."""
    specs: dict[Node, list[PartitionSpec]] = {}
    pending: dict[int, set[Axis]] = {}
    for instruction in _flatten(program.instructions):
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


def read_rings(step: Step, program: DeviceProgram) -> set[Node]:
    """Returns the attentions whose keys travel round."""
    return {step.nodes[each.payload or 0] for each in _flatten(program.instructions) if each.ring}


def list_varying(step: Step) -> list[Node]:
    """Leaves out constants, which are made in whatever layout their users need."""
    varying, nodes = set(step.arguments), []
    for node in step.nodes:
        if not varying.isdisjoint(node.operands):
            varying.update(node.results.values())
            nodes.append(node)
    return nodes


def _get_name(node: Node) -> str:
    return "backward " * node.is_backward + node.name.removeprefix("aten.")


def read_layouts(step: Step, program: DeviceProgram) -> Layouts:
    specs, rings = read_specs(step, program), read_rings(step, program)
    layouts: Layouts = {}
    for node in filter(specs.__contains__, list_varying(step)):
        layout = OpLayout(_get_name(node), specs[node][: len(node.results)], node in rings)
        layouts.setdefault(node.place.module, []).append(layout)
    return layouts


def match_layouts(step: Step, layouts: Layouts) -> dict[Node, OpLayout]:
    """Lines up each module's ops with those listed, since a mask or a device changes a few."""
    modules: dict[str, list[Node]] = {}
    for node in filter(step.rules.__contains__, list_varying(step)):
        modules.setdefault(node.place.module, []).append(node)
    matched: dict[Node, OpLayout] = {}
    for module, nodes in modules.items():
        listed = layouts.get(module, [])
        ours = [(_get_name(n), *(len(v.shape) for v in n.results.values())) for n in nodes]
        theirs = [(layout.op, *map(len, layout.specs)) for layout in listed]
        if ours == theirs:
            matched.update(zip(nodes, listed, strict=True))
            continue
        for a, b, size in SequenceMatcher(None, ours, theirs, False).get_matching_blocks():
            matched.update(zip(nodes[a : a + size], listed[b : b + size], strict=True))
    return matched
