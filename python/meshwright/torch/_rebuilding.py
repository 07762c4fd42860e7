"""From one device's program back to an FX graph of PyTorch's ops and collectives."""

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from .._device_program import Instruction, walk
from .._pipeline_program import PipelineProgram
from . import _collectives, _grid
from ._collectives import Blocks, Collective, make_group
from ._emission import DTYPES
from ._experts import exchange
from ._experts.exchange import RoutedBlocks
from ._experts.kernels import Routed
from ._graph import Node, Place, Value, invert, replace_all, run_seeded
from ._grid import Spans
from ._kernels import Kernel
from ._outlining import extract, pack, repeat
from ._places import refuse
from ._planning import Plan
from ._rules import OpRule, Shard, Slot, attention
from ._step import Step
from ._transports import Transport


def _call(target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """FX can name functions in its code, but not other things that are called."""
    return target(*args, **kwargs)


def _fill(shape: Sequence[int], order: Sequence[int], fill: Any, **options: Any) -> torch.Tensor:
    return torch.full([shape[dim] for dim in order], fill, **options).permute(invert(order))


def _sum(dtype: torch.dtype, first: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
    return sum(others, first).to(dtype)


class Rebuilder:
    """Builds the program of the transport's devices. Its placeholders are the step's seed, and
    then each argument's block for each device."""

    def __init__(self, step: Step, plan: Plan, transport: Transport, device: torch.device) -> None:
        self._step, self._mesh, self._program = step, plan.program.mesh, plan.device_program
        self._transport, self._device = transport, device
        self.graph = fx.Graph()
        # What the graph refers to by name.
        self.root = torch.nn.Module()
        self.places: dict[fx.Node, Place] = {}
        # The last node of the forward pass, if a backward pass follows.
        self.last_forward: fx.Node | None = None
        self._tracer = fx.proxy.GraphAppendingTracer(self.graph)
        self._seed = self._add_placeholder()
        self._values: dict[int, Blocks] = {}
        self._splits: dict[Node, list[Spans]] = {}
        self._waits: dict[tuple[int, ...], Callable[[], list[Blocks]]] = {}
        for number, (value, spec) in enumerate(
            zip(step.arguments, plan.argument_specs, strict=True)
        ):
            self._add_argument(
                number, value, _grid.resolve_spec(self._mesh, spec, len(value.shape))
            )
        self._is_in_loop = False
        self.results = self._add_block(self._program.instructions)

    def _add_placeholder(self) -> fx.Proxy:
        return fx.Proxy(self.graph.placeholder("block"), self._tracer)

    def _emit(self, target: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
        return self._tracer.create_proxy("call_function", target, tuple(args), kwargs)

    def _refer_to(self, target: object) -> Any:
        name = f"object{len(vars(self.root))}"
        setattr(self.root, name, target)
        return self._tracer.create_proxy("get_attr", name, (), {})

    def _define(self, number: int, value: Value, parts: list[Any], extents: list[Any]) -> None:
        shape, chunks = self._program.shapes[number], self._step.chunks.get(value)
        kind = RoutedBlocks if value.routed_width else Blocks
        if value.routed_width:
            parts = [Routed(part[0], part[1]) for part in parts]
        self._values[number] = kind(parts, extents, shape, value.dtype, value.order, chunks)

    def _add_argument(self, number: int, value: Value, dims: list[Spans]) -> None:
        extents = [
            tuple(_grid.get_block(position, *dim)[1] for dim in zip(dims, value.shape, strict=True))
            for position in self._transport.positions
        ]
        # The chunks' order depends on the padding, which such a block therefore keeps.
        if value in self._step.chunks:
            extents = [self._program.shapes[number]] * len(extents)
        self._define(number, value, [self._add_placeholder() for _ in extents], extents)

    def _resolve(self, instruction: Instruction, name: str) -> list[Spans]:
        return [_grid.resolve(self._mesh, axes) for axes in instruction.axes.get(name, ())]

    def _call_kernel(self, node: Node, shard: Shard, operands: list[Any], block: int) -> list[Any]:
        rule = self._step.rules[node]
        target, args, kwargs = rule.localize(shard) or (node.target, rule.args, rule.kwargs)
        args, kwargs = replace_all(Slot, lambda slot: operands[slot.index], (args, kwargs))
        if isinstance(target, Kernel):
            target, args = _call, (self._refer_to(target), *args)
        if node.salt is not None:
            device = kwargs.get("device") or self._device
            salt = node.salt, block
            target, args = run_seeded, (self._seed, salt, device, self._refer_to(target), *args)
        returned = self._emit(target, args, kwargs)
        self.places[returned.node] = node.place
        return [
            returned if position is None else self._emit(operator.getitem, (returned, position), {})
            for position in node.results
        ]

    def _fill_results(self, node: Node, rule: OpRule, shard: Shard) -> list[Any]:
        return [
            self._emit(
                _fill,
                (
                    shard.get_shape(slot),
                    value.order,
                    _collectives.get_neutral(rule.combiner, value.dtype),
                ),
                {"dtype": value.dtype, "device": self._device},
            )
            for slot, value in zip(rule.results, node.results.values(), strict=True)
        ]

    def _add_op(self, instruction: Instruction, node: Node) -> None:
        rule = self._step.rules[node]
        split = [
            _grid.resolve(self._mesh, axes) for axes in attention.read_split(rule, instruction)
        ]
        self._splits[node], drawing = split, attention.find_drawing_kernel(node)
        if drawing in self._splits and self._splits[drawing] != split:
            raise refuse(
                "the plan splits attention with dropout differently in its two passes, which would "
                "draw different masks; give its weights shardings, or turn that dropout off",
                node.place.line,
            )
        if instruction.ring:
            self._add_ring_step(instruction, node, split)
            return
        layouts = [[sum((split[n] for n in dim), ()) for dim in dims] for dims in rule.dims]
        parts, shards = [], []
        for device, position in enumerate(self._transport.positions):
            blocks = [
                [_grid.get_block(position, *dim) for dim in zip(dims, shape, strict=True)]
                for dims, shape in zip(layouts, rule.shapes, strict=True)
            ]
            offsets, shapes = ([tuple(b[n] for b in dims) for dims in blocks] for n in (0, 1))
            shards.append(shard := Shard(shapes, offsets))
            # Kernels need not take an empty block, and an empty sum is zero.
            if not rule.takes_empty_blocks and any(
                s.count(0) > whole.count(0) for s, whole in zip(shapes, rule.shapes, strict=True)
            ):
                parts.append(self._fill_results(node, rule, shard))
                continue
            operands = [
                self._values[number].get_trimmed(device, shape)
                for number, shape in zip(instruction.operands, shapes, strict=False)
            ]
            parts.append(
                self._call_kernel(node, shard, operands, _grid.get_index(position, sum(split, ())))
            )
        for index, (number, value) in enumerate(
            zip(instruction.results, node.results.values(), strict=True)
        ):
            extents = [shard.shapes[rule.num_operands + index] for shard in shards]
            self._define(number, value, [own[index] for own in parts], extents)

    def _add_ring_step(self, instruction: Instruction, node: Node, split: list[Spans]) -> None:
        rule, count = self._step.rules[node], len(node.operands)
        parts, extents = [], []
        for device, position in enumerate(self._transport.positions):
            shard, at = attention.locate_step(rule, instruction, split, position)
            operands = [
                self._values[number].get_trimmed(device, shape)
                for number, shape in zip(instruction.operands, shard.shapes, strict=False)
            ]
            args = [operands[arg.index] if isinstance(arg, Slot) else arg for arg in rule.args]
            returned = self._emit(node.target, (*args, tuple(at), operands[count:]), {})
            self.places[returned.node] = node.place
            parts.append([self._emit(operator.getitem, (returned, n), {}) for n in node.results])
            extents.append(shard.shapes[count:])
        for index, (number, value) in enumerate(
            zip(instruction.results, node.results.values(), strict=True)
        ):
            if not at.is_final:
                value = replace(value, dtype=torch.promote_types(value.dtype, torch.float32))
            self._define(number, value, *([own[index] for own in x] for x in (parts, extents)))

    def _make_collective(self, instruction: Instruction) -> Collective:
        kind, value = instruction.name, self._values[instruction.operands[0]]
        shape, axes = (
            self._program.shapes[instruction.results[0]],
            self._resolve(instruction, "axes"),
        )
        if kind == "permute":
            target = self._resolve(instruction, "target_axes")[0]
            return Collective(kind, value, shape, axes[0], target=target, shift=instruction.shift)
        split = axes if kind == "reduce_scatter" else self._resolve(instruction, "split_axes")
        joined = axes if kind == "all_gather" else self._resolve(instruction, "concat_axes")
        group = make_group(*(axes or split))
        return Collective(kind, value, shape, group, split, joined, instruction.combiner)

    def _start(self, members: Sequence[Instruction]) -> tuple[int, ...]:
        results = tuple(member.results[0] for member in members)
        collectives = list(map(self._make_collective, members))
        self._waits[results] = exchange.launch(self._transport, collectives)
        return results

    def _wait(self, results: tuple[int, ...]) -> None:
        if results in self._waits:
            self._values.update(zip(results, self._waits.pop(results)(), strict=True))

    def _add_zeros(self, instruction: Instruction) -> None:
        (number,), dtype = instruction.results, DTYPES[instruction.element]
        shape, options = self._program.shapes[number], {"dtype": dtype, "device": self._device}
        parts = [self._emit(torch.zeros, (shape,), options) for _ in self._transport.positions]
        order = tuple(range(len(shape)))
        self._values[number] = Blocks(parts, [shape] * len(parts), shape, dtype, order)

    def _add_sum(self, instruction: Instruction) -> None:
        terms, dtype = [self._values[n] for n in instruction.operands], DTYPES[instruction.element]
        blocks = zip(*(term.get_padded() for term in terms), strict=True)
        parts = [self._emit(_sum, (dtype, *own), {}) for own in blocks]
        total = replace(terms[0].with_parts(parts, terms[0].shape), dtype=dtype)
        self._values[instruction.results[0]] = total

    def _add_loop(self, instruction: Instruction, count: int, values: Sequence[Value]) -> None:
        """Builds the body in line, and then moves it into a graph of its own. `values` are the
        step's for those that it carries, if they are known."""
        (carried, *body), seed = instruction.body, self._seed
        starts = [self._values[number] for number in instruction.operands]
        box = self._emit(pack, [part for start in starts for part in start.get_padded()], {})
        for number, start, own in itertools.zip_longest(carried.results, starts, values):
            taken = start.with_parts([self._add_placeholder() for _ in start.parts], start.shape)
            self._values[number] = replace(taken, chunks=self._step.chunks.get(own))
        self._seed, self._is_in_loop = self._add_placeholder(), True
        ends = self._add_block(body)
        outputs = [part.node for end in ends for part in end.get_padded()]
        self._seed, self._is_in_loop = seed, False

        nodes = list(self.graph.nodes)
        inner = nodes[nodes.index(box.node) + 1 :]
        holders, ops = inner[: len(outputs) + 1], inner[len(outputs) + 1 :]
        read = dict.fromkeys([*(n for op in ops for n in op.all_input_nodes), *outputs])
        shared = list(itertools.filterfalse(set(inner).__contains__, read))
        function = self._refer_to(extract(self.root, holders + shared, ops, outputs).forward)
        for node in reversed(inner):
            self.graph.erase_node(node)
        left = self._emit(
            repeat, (function, count, seed, box, *map(self._tracer.proxy, shared)), {}
        )
        parts = (left[index] for index in range(len(outputs)))
        for number, end in zip(instruction.results, ends, strict=True):
            self._values[number] = end.with_parts([next(parts) for _ in end.parts], end.shape)

    def _add_block(self, instructions: Sequence[Instruction]) -> list[Blocks]:
        """Returns what its last instruction gives."""
        read = {number for instruction in walk(instructions) for number in instruction.operands}
        for instruction in instructions[:-1]:
            if instruction.name != "zeros" or instruction.results[0] in read:
                self._add(instruction)
        return [self._values[number] for number in instructions[-1].operands]

    def _add(self, instruction: Instruction) -> None:
        name, results, positions = instruction.name, instruction.results, self._transport.positions
        operands = instruction.operands[: len(results)]
        if instruction.payload is not None:
            self._add_op(instruction, self._step.nodes[instruction.payload])
        elif name == "start":
            self._start(instruction.body)
        elif name == "for" and (loop := self._step.loop):
            self._add_loop(instruction, loop.count, [each.value for each in loop.carried])
        # In one process, a pipeline is a loop over all stages' passes, and nothing has to be sent.
        elif name == "pipeline" and isinstance(self._program, PipelineProgram):
            self._add_loop(instruction, self._program.microbatches, ())
        elif name == "pass":
            self._add_block(instruction.body)
        elif name == "zeros":
            self._add_zeros(instruction)
        elif name == "sum":
            self._add_sum(instruction)
        elif name in ("wait", "barrier", "alias", "send", "receive"):
            ends_forward = name == "barrier" and not (self._is_in_loop or self.last_forward)
            for started in list(self._waits) if ends_forward else [operands]:
                self._wait(started)
            self._values.update(
                {new: self._values[old] for old, new in zip(operands, results, strict=True)}
            )
            if ends_forward:
                self.last_forward = next(reversed(self.graph.nodes))
        elif name == "identity_fwd_allreduce_bwd":
            self._values[results[0]] = self._values[operands[0]]
        elif name in ("collapse_shape", "expand_shape"):
            shape = self._program.shapes[results[0]]
            self._values[results[0]] = self._values[operands[0]].reshaped(shape)
        elif name == "local_slice":
            dims, shape = self._resolve(instruction, "axes"), self._program.shapes[results[0]]
            self._values[results[0]] = exchange.slice_locally(
                self._values[operands[0]], dims, shape, positions
            )
        elif name == "make_pending":
            group, combiner = self._resolve(instruction, "axes")[0], instruction.combiner or "sum"
            self._values[results[0]] = _collectives.make_pending(
                self._values[operands[0]], group, combiner, positions
            )
        else:
            self._wait(self._start([instruction]))
