"""Splits a step over time, by the rules that split it over devices.

The step is captured on the whole batch, so every count and mean in it is the whole batch's. With
`loss = sum(cross_entropy(model(ids), labels)) / count(labels)`, its nodes fall into three parts:

    before   count(labels), and whatever else sees all examples but no weight
    body     both passes on one micro-batch, which end in terms of the loss and of the gradients
    after    what needs the sums of those terms
"""

from collections.abc import Iterable

from .._graph import Node, Value
from .._step import Step
from .cuts import Cut
from .loop import LoopBuilder
from .splitting import Splitter, refuse_coupling


def choose_count(rows: int, wanted: int) -> int:
    """Micro-batches are equal, and none is larger than `wanted` of them would be."""
    return next((count for count in range(wanted, rows) if rows % count == 0), max(rows, 1))


def split_over_time(step: Step, inputs: Iterable[Value], count: int, ranks: int) -> None:
    """`inputs` have a row for each example, in one block for each of `ranks`."""
    kept: set[Node] = set()
    while True:
        splitter = Splitter(step, count, kept)
        splitter.run(dict.fromkeys(inputs, Cut(0, ranks)))
        outside = splitter.find_outside()
        if coupled := next((node for node in reversed(outside) if node in splitter.moved), None):
            raise refuse_coupling(coupled)
        # Two copies of a random op would draw different numbers.
        random = (node for node in splitter.copies if node.salt is not None)
        if not (twice := {n for n in random if splitter.copies[n] + (n in outside) > 1}):
            return LoopBuilder(step, splitter).build(outside, count)
        kept |= twice
