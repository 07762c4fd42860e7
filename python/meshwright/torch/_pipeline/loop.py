"""Runs one rank's passes and transfers for all micro-batches, in the order of the schedule."""

from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...schedule import Action
from .. import _private
from .._graph import Value
from .link import Group, Link, Transfer


@dataclass(frozen=True)
class PassGraph:
    """Its function takes the values `reads` and a seed, and gives `writes`."""

    function: Callable[[list[Any]], list[Any]]
    reads: Sequence[int]
    writes: Sequence[int]


@dataclass(frozen=True)
class RankLoop:
    """Values have the numbers of the plan. Passes and messages go by an action's kind and stage."""

    link: Link
    actions: Sequence[Action]
    passes: Mapping[tuple[str, int], PassGraph]
    messages: Mapping[tuple[str, int], Mapping[int, Value]]
    # What the passes read from outside the loop.
    shared: Sequence[int]
    # For the next value of each total, the value that it replaces.
    totals: Mapping[int, int]

    def __call__(self, compiler: Any, seed: Tensor, starts: list[Any], *shared: Any) -> list[Any]:
        """Returns the totals. It empties `starts`, so that old sums are freed."""
        totals = {number: starts.pop(0) for number in self.totals.values()}
        _Playing(self, compiler, seed, totals, dict(zip(self.shared, shared, strict=True))).run()
        return [totals[number] for number in self.totals.values()]


class _Playing:
    def __init__(
        self,
        loop: RankLoop,
        compiler: Any,
        seed: Tensor,
        totals: dict[int, Tensor],
        shared: Mapping[int, Any],
    ) -> None:
        self._loop, self._compiler, self._seed = loop, compiler, seed
        self._totals, self._shared = totals, shared
        self._readers = Counter(n for each in loop.passes.values() for n in each.reads)
        for (kind, _), message in loop.messages.items():
            self._readers.update(message.keys() if kind.startswith("SEND") else ())
        # By value and micro-batch: what is kept, how many have yet to read it, and what brings it.
        self._kept: dict[tuple[int, int], Any] = {}
        self._unread: dict[tuple[int, int], int] = {}
        self._arriving: dict[tuple[int, int], Group] = {}
        self._started: deque[Group] = deque()

    def _keep(self, number: int, microbatch: int, value: Any) -> None:
        if number in self._loop.totals:
            self._totals[self._loop.totals[number]] = value
        elif readers := self._readers[number]:
            self._kept[number, microbatch], self._unread[number, microbatch] = value, readers

    def _take(self, number: int, microbatch: int) -> Any:
        if number in self._shared:
            return self._shared[number]
        if number in self._totals:
            return self._totals.pop(number)
        key = number, microbatch
        group = self._arriving.pop(key, None)
        # Earlier groups end too, which frees what they have sent.
        while group in self._started:
            self._started.popleft().wait()
        self._unread[key] -= 1
        return self._kept[key] if self._unread[key] else self._kept.pop(key)

    def _run_pass(self, kind: str, stage: int, microbatch: int) -> None:
        # A program without gradients has only forward passes.
        if not (graph := self._loop.passes.get((kind, stage))):
            return
        inputs = [self._take(number, microbatch) for number in graph.reads]
        inputs.append(self._seed + 1 + microbatch)
        results = _private.call_compiled(self._compiler, graph.function, inputs)
        for number, value in zip(graph.writes, results, strict=True):
            self._keep(number, microbatch, value)

    def _start(self, actions: Sequence[Action]) -> None:
        link, expected = self._loop.link, []
        transfers: list[Transfer] = []
        for kind, stage, microbatch, peer, _ in actions:
            assert peer is not None
            for number, like in self._loop.messages.get((kind, stage), {}).items():
                if kind.startswith("SEND"):
                    transfers.append(link.make_send(peer, self._take(number, microbatch), like))
                else:
                    transfers.append(link.make_receive(peer, like))
                    self._keep(number, microbatch, transfers[-1].tensor)
                    expected.append((number, microbatch))
        self._started.append(link.start(transfers))
        self._arriving |= dict.fromkeys(expected, self._started[-1])

    def run(self) -> None:
        group: list[Action] = []
        for action in self._loop.actions:
            if action.peer is None:
                # A stage has either the whole backward pass or its two halves.
                for kind in "BIW" if action.kind == "B" else action.kind:
                    self._run_pass(kind, action.stage, action.microbatch)
                continue
            group.append(action)
            if not action.joins_next:
                self._start(group)
                group = []
        while self._started:
            self._started.popleft().wait()
