"""A captured call as the one function that is planned: both passes, and the line between them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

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


def add_boundary(step: Step, position: int) -> None:
    """The outputs leave by the line between the passes, and the tangents enter by it."""
    forward, backward = step.nodes[:position], step.nodes[position:]
    count, tangents = step.num_forward_results, list(step.capture.backward.inputs.values())
    place = forward[-1].place if forward else Place()
    line = make_node(boundary, [*step.results[:count], *tangents], place, is_backward=True)
    passed = list(line.results.values())
    step.tangents = passed[count:]
    later = dict(zip(tangents, step.tangents, strict=True))
    for node in backward:
        node.replace_operands(lambda value: later.get(value, value))
    step.results = [*passed[:count], *(later.get(value, value) for value in step.results[count:])]
    step.nodes = [*forward, line, *backward]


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
    step.add_rules(step.nodes[position:])
    add_boundary(step, position)


def make_step(capture: Capture) -> Step:
    forward, backward = capture.forward, capture.backward
    arguments = [*capture.state.values(), *forward.inputs.values(), *backward.inputs.values()]
    return Step(capture, list(capture.nodes), arguments, capture.values)
