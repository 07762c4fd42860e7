"""A captured call as the one function that is planned: both passes, and the line between them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from . import _kernels
from ._capture import Capture
from ._graph import Node, Place, Value
from ._rules import OpRule, find_rule


def boundary(*values: Any) -> Any:
    """Nothing is scheduled across this node. The first outside a loop begins the backward pass."""
    return values


def add_up(total: Any, term: Any) -> Any:
    """Adds one micro-batch's term, which may be narrower, to the sum of those before."""
    return total + term


@dataclass(frozen=True)
class Carried:
    """A value that a trip of a loop reads, what it hands on, and what is left after the last."""

    value: Value
    next: Value
    result: Value
    # None stands for zeros.
    start: Value | None = None


@dataclass(frozen=True)
class Loop:
    """The nodes of a step that run once for each micro-batch."""

    count: int
    first: Node
    last: Node
    carried: list[Carried]


@dataclass
class Step:
    capture: Capture
    nodes: list[Node]
    # The state, the inputs, and then the tangents.
    arguments: list[Value]
    # All that the forward pass gives, and then all that the backward pass does.
    results: list[Value]
    # The tangents as the backward pass reads them, after the boundary.
    tangents: list[Value] = field(default_factory=list)
    rules: dict[Node, OpRule] = field(default_factory=dict)
    # The values that have a dimension of chunks: which it is, and their sizes.
    chunks: dict[Value, tuple[int, tuple[int, ...]]] = field(default_factory=dict)
    loop: Loop | None = None

    def __post_init__(self) -> None:
        self._known: dict[Any, OpRule] = {}
        self.add_rules(self.nodes)

    def add_rules(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.target not in (boundary, add_up):
                self.rules[node] = find_rule(node, self._known)

    @property
    def num_forward_results(self) -> int:
        return len(self.capture.forward.values)


def make_node(target: Any, operands: list[Value], place: Place, is_backward: bool) -> Node:
    """Returns a node with a result like each operand."""
    node = Node(target, tuple(operands), {}, place, is_backward)
    positions = range(len(operands)) if target is boundary else [None]
    node.results = {n: value.copy(node) for n, value in zip(positions, operands, strict=True)}
    return node


def find_weights(step: Step) -> dict[Value, Value]:
    """Returns the parameter behind each value that is one, or a view or a cast of one."""
    weights = {
        step.capture.state[name]: step.capture.state[name]
        for name in step.capture.state
        if name in step.capture.parameters
    }
    for node, rule in step.rules.items():
        is_cheap = (rule.view or rule.fuses) and node.salt is None and not node.is_backward
        if is_cheap and len(operands := node.operands) == 1 and operands[0] in weights:
            weights.update(dict.fromkeys(node.results.values(), weights[operands[0]]))
    return weights


def _remake(value: Value, remade: dict[Value, Value], nodes: list[Node]) -> Value:
    """Returns `value` as the backward pass makes it again, by nodes that it appends."""
    if value not in remade:
        old = value.node
        assert old
        node = Node(old.target, old.args, old.kwargs, old.place, is_backward=True)
        node.replace_operands(lambda operand: _remake(operand, remade, nodes))
        node.results = {position: result.copy(node) for position, result in old.results.items()}
        remade.update(zip(old.results.values(), node.results.values(), strict=True))
        nodes.append(node)
    return remade[value]


def add_boundary(step: Step, position: int, *, regather: bool) -> None:
    """With `regather`, the backward pass takes each weight as stored, and gathers it again."""
    forward, backward = step.nodes[:position], step.nodes[position:]
    weights = find_weights(step) if regather else {}
    used = {weights[v]: node for node in backward for v in node.operands if v in weights}
    # The scheduler starts nothing early on what a barrier takes, so that takes an alias.
    aliases = [
        make_node(_kernels.alias, [weight], node.place, False) for weight, node in used.items()
    ]

    count, tangents = step.num_forward_results, list(step.capture.backward.inputs.values())
    passed = [*step.results[:count], *tangents, *(alias.results[None] for alias in aliases)]
    line = make_node(boundary, passed, forward[-1].place if forward else Place(), is_backward=True)
    later = list(line.results.values())
    remade = dict(zip([*tangents, *used], later[count:], strict=True))

    step.tangents = [remade[tangent] for tangent in tangents]
    nodes = [*forward, *aliases, line]

    def get_later(value: Value) -> Value:
        return (
            _remake(value, remade, nodes)
            if value in remade or weights.get(value) in used
            else value
        )

    for node in backward:
        node.replace_operands(get_later)
        nodes.append(node)
    step.results = [*later[:count], *map(get_later, step.results[count:])]
    needed = {value for node in nodes for value in node.operands}.union(step.results)
    for carried in step.loop.carried if step.loop else ():
        needed.update(filter(None, (carried.start, carried.next)))
    # A view that only the backward pass read is dead now, but would still be gathered for.
    step.nodes = [n for n in nodes if n is line or not needed.isdisjoint(n.results.values())]
    step.add_rules(node for node in step.nodes if node not in step.rules)


def assume_unit_tangent(step: Step, device: torch.device) -> None:
    """Lets the backward pass run before its one tangent, a scalar, is known."""
    (tangent,) = step.capture.backward.inputs.values()
    one = make_node(torch.ops.aten.ones.default, [tangent], Place(), is_backward=True)
    one.args, one.kwargs = ([],), {"dtype": tangent.dtype, "device": device}

    def replace(value: Value) -> Value:
        return one.results[None] if value is tangent else value

    for node in step.nodes:
        node.replace_operands(replace)
    step.nodes, step.results = [one, *step.nodes], list(map(replace, step.results))
    step.add_rules([one])


def scale_gradients(step: Step) -> None:
    """Makes up for that: all that the backward pass has left to do is to apply the tangent."""
    (tangent,), position = step.capture.backward.inputs.values(), len(step.nodes)
    for index, _ in enumerate(step.capture.backward.results, step.num_forward_results):
        gradient = step.results[index]
        place = gradient.node.place if gradient.node else step.nodes[position - 1].place
        step.nodes.append(node := make_node(torch.ops.aten.mul.Tensor, [gradient], place, True))
        node.args += (tangent,)
        step.results[index] = node.results[None]
    add_boundary(step, position, regather=False)


def make_step(capture: Capture) -> Step:
    forward, backward = capture.forward, capture.backward
    arguments = [*capture.state.values(), *forward.inputs.values(), *backward.inputs.values()]
    return Step(capture, list(capture.nodes), arguments, capture.values)
