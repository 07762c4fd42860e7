"""One rank's part of a pipeline's program, as FX graphs.

All ranks' instructions are rebuilt, and the nodes of the others are left out. So a receiver knows
how its message lies in memory, and all ranks make the same process groups in the same order.
"""

import contextlib
import functools
import operator
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx

from ..._device_program import Instruction
from ..._pipeline_program import PipelineProgram
from .. import _grid
from .._collectives import Blocks, make_group
from .._experts.exchange import RoutedBlocks
from .._experts.kernels import Routed
from .._graph import Node, Value
from .._grid import Spans
from .._outlining import extract, pack
from .._planning import Plan
from .._rebuilding import Rebuilder
from .._step import Step
from .._transports import Transport
from .link import Link
from .loop import PassGraph, RankLoop


def _describe(blocks: Blocks) -> Value:
    """Both ends of a transfer are at the same place on the other axes, so they need no padding."""
    assert not isinstance(blocks, RoutedBlocks), "no stage ends among a layer's experts"
    return Value(blocks.extents[0], blocks.dtype, blocks.order)


class _RankRebuilder(Rebuilder):
    """`holders` has the ranks of the pipeline that hold each parameter."""

    _program: PipelineProgram

    def __init__(
        self,
        step: Step,
        plan: Plan,
        transport: Transport,
        device: torch.device,
        link: Link,
        holders: Mapping[str, Collection[int]],
    ) -> None:
        self._link, self._holders, self._names = link, holders, step.capture.argument_names
        self._left_out: set[fx.Node] = set()
        self._zeros: set[int] = set()
        super().__init__(step, plan, transport, device)

    @contextlib.contextmanager
    def _leaving_out(self) -> Iterator[list[fx.Node]]:
        """Yields a list, which at the end has the nodes that were added."""
        last, added = next(reversed(self.graph.nodes)), list[fx.Node]()
        yield added
        while (last := last.next).op != "root":
            added.append(last)
        self._left_out.update(added)

    def _call(self, function: Any, *args: Any) -> Any:
        return self._emit(operator.call, (self._refer_to(function), *args), {})

    def _send(self, blocks: Blocks, peer: int) -> None:
        self._call(functools.partial(self._link.send, peer, _describe(blocks)), *blocks.parts)

    def _receive(self, like: Blocks, peer: int) -> Blocks:
        received = self._call(functools.partial(self._link.receive, peer, _describe(like)))
        return replace(like, parts=[received])

    def _spread(self, blocks: Blocks, have: Collection[int], want: Collection[int]) -> Blocks:
        """The first of the ranks that have a value sends it to those that lack it."""
        for rank in sorted(set(want).difference(have)):
            if self._link.rank == min(have):
                self._send(blocks, rank)
            elif self._link.rank == rank:
                blocks = self._receive(blocks, min(have))
        return blocks

    def _add_argument(self, number: int, value: Value, dims: list[Spans]) -> None:
        """A later call may take another way through the model, and so have to borrow a weight."""
        super()._add_argument(number, value, dims)
        if holders := self._holders.get(self._names[number]):
            readers = self._program.argument_ranks[number]
            self._values[number] = self._spread(self._values[number], holders, readers)

    def _add_zeros(self, instruction: Instruction) -> None:
        super()._add_zeros(instruction)
        self._zeros.update(instruction.results)

    def _add_op(self, instruction: Instruction, node: Node) -> None:
        """In a tied weight's gradient, zeros stand for the other stages' terms."""
        terms = [self._values[n] for n in instruction.operands if n not in self._zeros]
        is_sum = node.target is torch.ops.aten.add.Tensor and node.kwargs.get("alpha", 1) == 1
        if is_sum and len(instruction.operands) == 2 and len(terms) == 1:
            (number,), (term,), value = instruction.results, terms, node.results[None]
            shape = self._program.shapes[number]
            if (term.shape, term.dtype, term.order) == (shape, value.dtype, value.order):
                self._values[number] = term
                return
        super()._add_op(instruction, node)

    def _add(self, instruction: Instruction) -> None:
        if instruction.name == "pipeline":
            self._add_pipeline(instruction)
        elif instruction.rank not in (None, self._link.rank):
            with self._leaving_out():
                super()._add(instruction)
        elif instruction.peer is None:
            super()._add(instruction)
        elif instruction.name == "send":
            self._send(self._values[instruction.operands[0]], instruction.peer)
        else:
            sent = self._values[instruction.operands[0]]
            self._values[instruction.results[0]] = self._receive(sent, instruction.peer)

    def _build_pass(self, instruction: Instruction, totals: Collection[int]) -> PassGraph | None:
        """Returns nothing for another rank's."""
        outer = {number: self._values[number] for number in instruction.operands}
        with self._leaving_out() as nodes:
            inputs = [self._add_placeholder() for _ in outer]
            seed, self._seed = self._seed, self._add_placeholder()
            for (number, blocks), taken in zip(outer.items(), inputs, strict=True):
                part = Routed(taken[0], taken[1]) if isinstance(blocks, RoutedBlocks) else taken
                self._values[number] = replace(blocks, parts=[part])
            outputs = []
            for number, made in zip(
                instruction.results, self._add_block(instruction.body), strict=True
            ):
                (part,) = made.get_padded() if number in totals else made.parts
                outputs.append(self._emit(pack, part, {}) if isinstance(part, Routed) else part)
        self._values |= outer
        self._seed, count = seed, len(inputs) + 1
        if instruction.rank != self._link.rank:
            return None
        ends = [part.node for part in outputs]
        body = (n for n in nodes[count:] if n.target is not torch.zeros or n.users or n in ends)
        graph = extract(self.root, nodes[:count], body, ends)
        return PassGraph(graph.forward, list(outer), instruction.results)

    def _list_messages(self, passes: list[Instruction]) -> dict[tuple[str, int], dict[int, Value]]:
        """Returns what this rank's stages exchange with those of others."""
        moved = {(action.kind, action.stage) for action in self._program.actions[self._link.rank]}
        messages = {}
        for role in (each.role for each in passes if each.role and each.role.kind != "W"):
            way = "F" if role.kind == "F" else "B"
            for kind, numbers in ((f"RECV_{way}", role.received), (f"SEND_{way}", role.sent)):
                if (kind, role.stage) in moved:
                    messages[kind, role.stage] = {n: _describe(self._values[n]) for n in numbers}
        return messages

    def _add_pipeline(self, instruction: Instruction) -> None:
        carried, *passes, end = instruction.body
        outside, starts = set(self._values), [self._values[n] for n in instruction.operands]
        for number, start in zip(carried.results, starts, strict=True):
            self._values[number] = start.with_parts(start.parts, start.shape)
        self._is_in_loop, totals = True, set(end.operands)
        graphs = {
            (each.role.kind, each.role.stage): graph
            for each in passes
            if each.role and (graph := self._build_pass(each, totals))
        }
        self._is_in_loop = False

        written = {number for graph in graphs.values() for number in graph.writes}
        own = [index for index, number in enumerate(end.operands) if number in written]
        shared = sorted({number for graph in graphs.values() for number in graph.reads} & outside)
        loop = RankLoop(
            self._link,
            self._program.actions[self._link.rank],
            graphs,
            self._list_messages(passes),
            shared,
            {end.operands[index]: carried.results[index] for index in own},
        )
        box = self._emit(pack, [starts[index].get_padded()[0] for index in own], {})
        read = (self._values[number].parts[0] for number in shared)
        left = self._call(loop, self._add_placeholder(), self._seed, box, *read)
        for number, last in zip(instruction.results, end.operands, strict=True):
            blocks = self._values[last]
            self._values[number] = blocks.with_parts(blocks.parts, blocks.shape)
        for position, index in enumerate(own):
            number = instruction.results[index]
            self._values[number] = replace(self._values[number], parts=[left[position]])

    def finish(self, plan: Plan) -> tuple[fx.GraphModule, list[bool]]:
        """Returns the rank's graph, which takes the seed, the arguments and the compiler. A
        parameter's gradient goes to its holders and all else to every rank, as the flags say."""
        step, (position,) = self._step, self._transport.positions
        names = dict(enumerate(step.capture.backward.results, step.num_forward_results))
        outputs, flags = [], []
        for index, (makers, value) in enumerate(
            zip(self._program.results, step.results, strict=True)
        ):
            wanted = self._holders.get(names.get(index, ""), range(self._link.size))
            made = self._values[makers.get(self._link.rank, makers[min(makers)])]
            made = self._spread(made, makers, wanted)
            flags.append(self._link.rank in wanted)
            if flags[-1]:
                spec = plan.program.results[index].sharding.spec
                shape = _grid.get_extents(position, self._mesh, spec, value.shape)
                outputs.append(made.get_trimmed(0, shape).node)
        nodes = [node for node in self.graph.nodes if node not in self._left_out]
        inputs = [node for node in nodes if node.op == "placeholder"]
        body = (node for node in nodes if node.op != "placeholder")
        return extract(self.root, inputs, body, outputs), flags


class StageProgram:
    """Runs both passes at once, and leaves to `run_backward` only the scaling by the tangent."""

    def __init__(
        self,
        step: Step,
        plan: Plan,
        transport: Transport,
        device: torch.device,
        link: Link,
        holders: Mapping[str, Collection[int]],
    ) -> None:
        self.step, self._transport, self._device = step, transport, device
        built = _RankRebuilder(step, plan, transport, device, link, holders)
        self._graph, self._is_given = built.finish(plan)
        # The ranks with different examples each have a term of the tangent.
        self._terms = make_group(
            _grid.resolve(plan.program.mesh, plan.argument_specs[-1].unreduced)
        )

    def run_forward(self, compiler: Any, inputs: list[Tensor]) -> list[Tensor]:
        """The gradients of other ranks' parameters are `None`."""
        tangents = self.step.capture.backward.inputs.values()
        inputs += *(torch.ones((), dtype=v.dtype, device=self._device) for v in tangents), compiler
        results = iter(self._graph.forward(inputs))
        return [next(results) if is_given else None for is_given in self._is_given]

    def run_backward(self, compiler: Any, inputs: list[Tensor]) -> list[Tensor]:
        tangent, transport = inputs.pop(), self._transport
        if self._terms:
            started = transport.start("all_reduce", self._terms, [tangent.view(1, 1)], "sum")
            tangent = transport.wait(started)[0].view(())
        for index in range(len(self.step.capture.backward.results)):
            inputs[index] = None if inputs[index] is None else inputs[index] * tangent
        return inputs
