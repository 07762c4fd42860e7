"""Follows the examples through a step, and copies the nodes that see one micro-batch."""

import copy
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import torch

from .. import _kernels
from .._graph import Node, Value, find_needed
from .._places import refuse
from .._rules import OpRule
from .._step import Step, boundary, make_node
from .cuts import Cut, Split, find_factor, shrink, split_rule, take


def _find_weights(step: Step) -> set[Value]:
    """Returns the parameters, and their views and casts."""
    weights = {step.capture.state[name] for name in step.capture.parameters}
    for node in step.nodes:
        is_cheap = (step.rules[node].view or step.rules[node].fuses) and node.salt is None
        if is_cheap and len(operands := node.operands) == 1 and operands[0] in weights:
            weights.update(node.results.values())
    return weights


def refuse_coupling(node: Node) -> Exception:
    where = f" in {node.place.module}" if node.place.module else ""
    message = f"cannot split the batch into micro-batches: '{node.name}'{where} needs all examples"
    return refuse(message, node.place.line)


class Splitter:
    """Builds the body. The nodes of `kept` stay before the loop, though they could be split."""

    def __init__(self, step: Step, count: int, kept: set[Node]) -> None:
        self._step, self._count, self._kept = step, count, kept
        self._weights = _find_weights(step)
        self._weighted = set(self._weights)
        self._splits: dict[tuple[OpRule, int, int], Split | None] = {}
        self._cuts: dict[Value, Cut] = {}
        # What stands for a value in the body: its part at a cut, or else all of it.
        self._parts: dict[tuple[Value, Cut | None], Value] = {}
        self.body: list[Node] = []
        self.trip = Value((), torch.int64, ())
        self.copies: Counter[Node] = Counter()
        # The nodes that exist only in the body, and for the values that they sum, the terms.
        self.moved: set[Node] = set()
        self.terms: dict[Value, Value] = {}
        # For each value that is known only after the loop, the node that sums over the examples.
        self.late: dict[Value, Node] = {}

    def _find_split(self, node: Node, tensor: int, cut: Cut) -> Split | None:
        rule = self._step.rules[node]
        if not (found := find_factor(rule, tensor, cut)):
            return None
        if (key := (rule, *found)) not in self._splits:
            self._splits[key] = split_rule(*key, self._count)
        return self._splits[key]

    def _make_like(self, old: Value, cut: Cut | None, node: Node) -> Value:
        new = replace(old, shape=shrink(old.shape, cut, self._count), node=node)
        if old in self._step.chunks:
            self._step.chunks[new] = self._step.chunks[old]
        return new

    def _copy(self, node: Node, split: Split, *, of_terms: bool = False) -> dict[Value, Value]:
        """Returns the copy's results, by the node's."""
        cuts, new = iter(split.cuts), replace(node, results={})
        given = self.terms if of_terms else {}
        new.replace_operands(
            lambda old: given.get(old) or self._get_part(old, None if given else next(cuts), node)
        )
        results = zip(node.results.items(), split.cuts[split.rule.num_operands :], strict=True)
        new.results = {n: self._make_like(old, cut, new) for (n, old), cut in results}
        self._step.rules[new] = split.rule
        self.body.append(new)
        self.copies[node] += 1
        return dict(zip(node.results.values(), new.results.values(), strict=True))

    def _copy_whole(self, node: Node, *, of_terms: bool = False) -> dict[Value, Value]:
        rule = self._step.rules[node]
        return self._copy(node, Split(rule, [None] * len(rule.dims)), of_terms=of_terms)

    def _add(self, node: Node, like: Value, cut: Cut | None) -> Value:
        node.results = {position: self._make_like(like, cut, node) for position in node.results}
        self._step.add_rules([node])
        self.body.append(node)
        return next(iter(node.results.values()))

    def _make_part(self, value: Value, cut: Cut | None, user: Node) -> Value:
        node = value.node
        if value in self.late or node in self.moved:
            raise refuse_coupling(self.late.get(value, user))
        if cut is None:
            if value not in self._weights:
                return value
            # Behind a barrier, a weight is gathered for each micro-batch unless memory is to spare.
            if node:
                return self._copy_whole(node)[value]
            return self._add(make_node(boundary, [value], user.place, False), value, None)
        # A mask or a tangent that is broadcast over the batch is made at the smaller size.
        if node and node not in self._kept:
            tensor = len(node.operands) + list(node.results.values()).index(value)
            if split := self._find_split(node, tensor, cut):
                results = zip(
                    self._copy(node, split).items(), split.cuts[len(node.operands) :], strict=True
                )
                self._parts |= {(old, own): new for (old, new), own in results if own}
                return self._parts[value, cut]
        taking = make_node(take, [value], user.place, user.is_backward)
        taking.args += self.trip, *cut, self._count
        return self._add(taking, value, cut)

    def _get_part(self, value: Value, cut: Cut | None, user: Node) -> Value:
        if (value, cut) not in self._parts:
            self._parts[value, cut] = self._make_part(value, cut, user)
        return self._parts[value, cut]

    def _follow_data(self, node: Node, operand: Value, split: Split | None) -> None:
        """Any guess is safe here, since what needs no weight can also be computed whole."""
        old = self._cuts[operand]
        for index, value in enumerate(node.results.values(), len(node.operands)):
            is_alike = value.shape[:1] == (operand.shape[old.dim],)
            cut = split.cuts[index] if split else Cut(0, old.blocks) if is_alike else None
            if cut is not None:
                self._cuts[value] = cut

    def _move(self, node: Node, split: Split) -> None:
        results = self._copy(node, split).items()
        for (old, new), cut in zip(results, split.cuts[split.rule.num_operands :], strict=True):
            if cut is None and split.is_summed:
                self.terms[old], self.late[old] = new, node
                continue
            self._parts[old, cut] = new
            if cut is not None:
                self._cuts[old] = cut
        self.moved.add(node)

    def _follow_sums(self, node: Node, operands: list[Value]) -> None:
        """A gradient's terms pass through what is linear, so that each parameter has one sum."""
        late = [index for index, value in enumerate(operands) if value in self.late]
        is_linear = late == sorted(self._step.rules[node].linear) and node.salt is None
        if is_linear and all(operands[index] in self.terms for index in late):
            self.terms |= self._copy_whole(node, of_terms=True)
        self.late |= dict.fromkeys(node.results.values(), self.late[operands[late[0]]])

    def _visit(self, node: Node) -> None:
        operands = node.operands
        if is_weighted := not self._weighted.isdisjoint(operands):
            self._weighted.update(node.results.values())
        batched = [value for value in operands if value in self._cuts]
        if not batched:
            if not self.late.keys().isdisjoint(operands):
                self._follow_sums(node, operands)
            return
        lead = next((value for value in batched if value in self._weighted), batched[0])
        split = self._find_split(node, operands.index(lead), self._cuts[lead])
        if not is_weighted:
            self._follow_data(node, lead, split)
        elif isinstance(node.target, _kernels.Check):
            self._move(node, self._split_check(node))
        elif split:
            self._move(node, split)
        else:
            raise refuse_coupling(node)

    def _split_check(self, node: Node) -> Split:
        rule, cuts = copy.copy(self._step.rules[node]), [*map(self._cuts.get, node.operands), None]
        rule.shapes = [
            shrink(s, cut, self._count) for s, cut in zip(rule.shapes, cuts, strict=True)
        ]
        return Split(rule, cuts, is_summed=True)

    def run(self, inputs: Mapping[Value, Cut]) -> None:
        self._cuts.update(inputs)
        for node in self._step.nodes:
            self._visit(node)

    def find_outside(self) -> list[Node]:
        """Returns the step's own nodes that are still needed."""
        read = [*self._step.results, *(value for node in self.body for value in node.operands)]
        own = set(self._step.nodes)
        needed = set(find_needed(read, lambda value: value in self.terms or value.node not in own))
        return [node for node in self._step.nodes if node in needed]
