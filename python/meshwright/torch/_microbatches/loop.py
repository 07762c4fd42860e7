"""The loop over micro-batches, and the sums that it carries."""

from dataclasses import replace

import torch

from .._graph import Node, Place, Value, find_needed
from .._rules.base import aten
from .._step import Carried, Loop, Step, add_up, make_node
from .splitting import Splitter


def _start_count() -> torch.Tensor:
    return torch.zeros((), dtype=torch.int64, device="cpu")


class LoopBuilder:
    """Puts the body into a loop that carries a count of its trips, and a sum for each term."""

    def __init__(self, step: Step, splitter: Splitter) -> None:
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
