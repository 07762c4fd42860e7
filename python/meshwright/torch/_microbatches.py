"""Splits a step over time, by the rules that split it over devices.

The step is captured on the whole batch, so every count and mean in it is the whole batch's. With
`loss = sum(cross_entropy(model(ids), labels)) / count(labels)`, its nodes fall into three parts:

    before   count(labels), and whatever else sees all examples but no weight
    body     both passes on one micro-batch, which end in terms of the loss and of the gradients
    after    what needs the sums of those terms
"""

import copy
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from . import _kernels
from ._graph import Node, Place, Value, find_needed
from ._places import refuse
from ._rules import OpRule, Shard, Slot
from ._rules.base import aten, call, rule_for
from ._step import Carried, Loop, Step, add_up, boundary, make_node


class _Cut(NamedTuple):
    """Where a tensor has its examples: `dim` is some blocks, and a micro-batch has a part of each.

    At first each rank has a block, so that no row has to move. A reshape may multiply them.
    """

    dim: int
    blocks: int


def _take(x: torch.Tensor, trip: torch.Tensor, dim: int, blocks: int, count: int) -> torch.Tensor:
    return x.unflatten(dim, (blocks, count, -1)).select(dim + 1, int(trip)).flatten(dim, dim + 1)


@rule_for(_take)
def _add_take(rule: OpRule, x: Slot, trip: Slot, dim: int, blocks: int, count: int) -> None:
    rows = x.shape[dim] // blocks // count
    rule.add_broadcast(x, rule.result, but=[dim])
    rule.add(x[dim], rule.result[dim], size=blocks, even=True)
    rule.add(x[dim], size=count, kind="whole")
    rule.add(x[dim], rule.result[dim], size=rows, kind="whole")
    rule.localize = lambda shard: call(
        _take, x, trip, dim, shard.get_shape(rule.result)[dim] // rows, count
    )


def _start_count() -> torch.Tensor:
    return torch.zeros((), dtype=torch.int64, device="cpu")


def _shrink(shape: tuple[int, ...], cut: _Cut | None, count: int) -> tuple[int, ...]:
    return tuple(n // count if cut and dim == cut.dim else n for dim, n in enumerate(shape))


@dataclass(frozen=True)
class _Split:
    """One micro-batch's call: its rule, and where each of its tensors is cut."""

    rule: OpRule
    cuts: list[_Cut | None]
    is_summed: bool = False


def _find_factor(rule: OpRule, tensor: int, cut: _Cut) -> tuple[int, int] | None:
    """Returns the factor into which the cut falls, and that factor's number of blocks."""
    blocks = cut.blocks
    for number in rule.dims[tensor][cut.dim]:
        if blocks % (size := rule.factors[number].size):
            return number, blocks
        blocks //= size
    return None


def _split_rule(rule: OpRule, number: int, blocks: int, count: int) -> _Split | None:
    """Fails unless the factor can be cut, and all its parts make the same call."""
    factor = rule.factors[number]
    is_summed = factor.kind == "reduced" and rule.combiner == "sum"
    is_minor = any(number in own[1:] for dims in rule.dims for own in dims)
    is_divisible = factor.size % (blocks * count) == 0 and (rule.view or not is_minor)
    if not is_divisible or not (is_summed or factor.kind == "parallel"):
        return None

    def find_cut(dims: list[list[int]]) -> _Cut | None:
        for dim, own in enumerate(dims):
            if number in own:
                majors = (rule.factors[n].size for n in own[: own.index(number)])
                return _Cut(dim, math.prod(majors) * blocks)
        return None

    cuts, part = list(map(find_cut, rule.dims)), copy.copy(rule)
    part.shapes = [_shrink(shape, cut, count) for shape, cut in zip(rule.shapes, cuts, strict=True)]
    part.factors = [replace(f, size=f.size // count) if f is factor else f for f in rule.factors]
    part.flops = rule.flops / count

    def localize(index: int) -> object:
        offsets = [
            tuple(index * n if cut and dim == cut.dim else 0 for dim, n in enumerate(shape))
            for shape, cut in zip(part.shapes, cuts, strict=True)
        ]
        return rule.localize(Shard(part.shapes, offsets))

    return _Split(part, cuts, is_summed) if localize(0) == localize(1) else None


def _find_weights(step: Step) -> set[Value]:
    """Returns the parameters, and their views and casts."""
    weights = {step.capture.state[name] for name in step.capture.parameters}
    for node in step.nodes:
        is_cheap = (step.rules[node].view or step.rules[node].fuses) and node.salt is None
        if is_cheap and len(operands := node.operands) == 1 and operands[0] in weights:
            weights.update(node.results.values())
    return weights


def _refuse_coupling(node: Node) -> Exception:
    where = f" in {node.place.module}" if node.place.module else ""
    message = f"cannot split the batch into micro-batches: '{node.name}'{where} needs all examples"
    return refuse(message, node.place.line)


class _Splitter:
    """Builds the body. The nodes of `kept` stay before the loop, though they could be split."""

    def __init__(self, step: Step, count: int, kept: set[Node]) -> None:
        self._step, self._count, self._kept = step, count, kept
        self._weights = _find_weights(step)
        self._weighted = set(self._weights)
        self._splits: dict[tuple[OpRule, int, int], _Split | None] = {}
        self._cuts: dict[Value, _Cut] = {}
        # What stands for a value in the body: its part at a cut, or else all of it.
        self._parts: dict[tuple[Value, _Cut | None], Value] = {}
        self.body: list[Node] = []
        self.trip = Value((), torch.int64, ())
        self.copies: Counter[Node] = Counter()
        # The nodes that exist only in the body, and for the values that they sum, the terms.
        self.moved: set[Node] = set()
        self.terms: dict[Value, Value] = {}
        # For each value that is known only after the loop, the node that sums over the examples.
        self.late: dict[Value, Node] = {}

    def _find_split(self, node: Node, tensor: int, cut: _Cut) -> _Split | None:
        rule = self._step.rules[node]
        if not (found := _find_factor(rule, tensor, cut)):
            return None
        if (key := (rule, *found)) not in self._splits:
            self._splits[key] = _split_rule(*key, self._count)
        return self._splits[key]

    def _make_like(self, old: Value, cut: _Cut | None, node: Node) -> Value:
        new = replace(old, shape=_shrink(old.shape, cut, self._count), node=node)
        if old in self._step.chunks:
            self._step.chunks[new] = self._step.chunks[old]
        return new

    def _copy(self, node: Node, split: _Split, *, of_terms: bool = False) -> dict[Value, Value]:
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
        return self._copy(node, _Split(rule, [None] * len(rule.dims)), of_terms=of_terms)

    def _add(self, node: Node, like: Value, cut: _Cut | None) -> Value:
        node.results = {position: self._make_like(like, cut, node) for position in node.results}
        self._step.add_rules([node])
        self.body.append(node)
        return next(iter(node.results.values()))

    def _make_part(self, value: Value, cut: _Cut | None, user: Node) -> Value:
        node = value.node
        if value in self.late or node in self.moved:
            raise _refuse_coupling(self.late.get(value, user))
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
        taking = make_node(_take, [value], user.place, user.is_backward)
        taking.args += self.trip, *cut, self._count
        return self._add(taking, value, cut)

    def _get_part(self, value: Value, cut: _Cut | None, user: Node) -> Value:
        if (value, cut) not in self._parts:
            self._parts[value, cut] = self._make_part(value, cut, user)
        return self._parts[value, cut]

    def _follow_data(self, node: Node, operand: Value, split: _Split | None) -> None:
        """Any guess is safe here, since what needs no weight can also be computed whole."""
        old = self._cuts[operand]
        for index, value in enumerate(node.results.values(), len(node.operands)):
            is_alike = value.shape[:1] == (operand.shape[old.dim],)
            cut = split.cuts[index] if split else _Cut(0, old.blocks) if is_alike else None
            if cut is not None:
                self._cuts[value] = cut

    def _move(self, node: Node, split: _Split) -> None:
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
            raise _refuse_coupling(node)

    def _split_check(self, node: Node) -> _Split:
        rule, cuts = copy.copy(self._step.rules[node]), [*map(self._cuts.get, node.operands), None]
        rule.shapes = [
            _shrink(s, cut, self._count) for s, cut in zip(rule.shapes, cuts, strict=True)
        ]
        return _Split(rule, cuts, is_summed=True)

    def run(self, inputs: Mapping[Value, _Cut]) -> None:
        self._cuts.update(inputs)
        for node in self._step.nodes:
            self._visit(node)

    def find_outside(self) -> list[Node]:
        """Returns the step's own nodes that are still needed."""
        read = [*self._step.results, *(value for node in self.body for value in node.operands)]
        own = set(self._step.nodes)
        needed = set(find_needed(read, lambda value: value in self.terms or value.node not in own))
        return [node for node in self._step.nodes if node in needed]


class _LoopBuilder:
    """Puts the body into a loop that carries a count of its trips, and a sum for each term."""

    def __init__(self, step: Step, splitter: _Splitter) -> None:
        self._step, self._splitter, trip = step, splitter, splitter.trip
        self._start = make_node(_start_count, [trip], Place(), False)
        self._count_on = make_node(aten.add.Tensor, [trip], Place(), True)
        self._start.args, self._count_on.args = (), (trip, 1)
        ends = self._count_on.results[None], trip.copy(None), self._start.results[None]
        self._carried = [Carried(trip, *ends)]
        # The additions that follow each node of the body, and the casts that follow the loop.
        self._additions: dict[Node, list[Node]] = {}
        self._casts: list[Node] = []
        self._totals: dict[Value, Value] = {}

    def _add_sum(self, old: Value, term: Value) -> Value:
        assert term.node
        is_narrow = old.dtype.is_floating_point and old.dtype.itemsize < 4
        so_far = Value(old.shape, torch.float32 if is_narrow else old.dtype, old.order)
        adding = make_node(add_up, [so_far], term.node.place, True)
        adding.args += (term,)
        self._additions.setdefault(term.node, []).append(adding)
        values = [so_far, adding.results[None], so_far.copy(None)]
        self._carried.append(Carried(*values))
        if is_narrow:
            cast = make_node(aten._to_copy.default, values[-1:], adding.place, True)
            cast.kwargs["dtype"] = cast.results[None].dtype = old.dtype
            self._casts.append(cast)
            values.append(cast.results[None])
        if old in self._step.chunks:
            self._step.chunks |= dict.fromkeys(values, self._step.chunks[old])
        return values[-1]

    def _get_total(self, value: Value) -> Value:
        if value in self._splitter.terms and value not in self._totals:
            self._totals[value] = self._add_sum(value, self._splitter.terms[value])
        return self._totals.get(value, value)

    def _copy_after(self, node: Node) -> Node:
        """The capture's own node stays as it is, since `check` computes with it."""
        new = replace(node)
        new.replace_operands(self._get_total)
        self._step.rules[new] = self._step.rules[node]
        return new

    def build(self, outside: list[Node], count: int) -> None:
        step, late = self._step, self._splitter.late
        before = [node for node in outside if late.keys().isdisjoint(node.results.values())]
        after = [node for node in outside if not late.keys().isdisjoint(node.results.values())]
        after = list(map(self._copy_after, after))
        step.results = list(map(self._get_total, step.results))
        live = set(find_needed([each.next for each in self._carried], lambda _: False))
        kept = (node for node in self._splitter.body if node in live)
        body = [n for node in kept for n in (node, *self._additions.get(node, ()))]
        body.append(self._count_on)
        step.loop = Loop(count, body[0], body[-1], self._carried)
        step.nodes = [*before, self._start, *body, *self._casts, *after]
        step.add_rules([self._start, self._count_on, *self._casts])


def choose_count(rows: int, wanted: int) -> int:
    """Micro-batches are equal, and none is larger than `wanted` of them would be."""
    return next((count for count in range(wanted, rows) if rows % count == 0), max(rows, 1))


def split_over_time(step: Step, inputs: Iterable[Value], count: int, ranks: int) -> None:
    """`inputs` have a row for each example, in one block for each of `ranks`."""
    kept: set[Node] = set()
    while True:
        splitter = _Splitter(step, count, kept)
        splitter.run(dict.fromkeys(inputs, _Cut(0, ranks)))
        outside = splitter.find_outside()
        if coupled := next((node for node in reversed(outside) if node in splitter.moved), None):
            raise _refuse_coupling(coupled)
        # Two copies of a random op would draw different numbers.
        random = (node for node in splitter.copies if node.salt is not None)
        if not (twice := {n for n in random if splitter.copies[n] + (n in outside) > 1}):
            return _LoopBuilder(step, splitter).build(outside, count)
        kept |= twice
