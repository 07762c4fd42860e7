"""A pipeline's functions as one `DeviceProgram`, in an order in which one device could run them.

Each instruction names its rank. A "receive" has the operand of its "send", and a "pass" reads the
message that its neighbour makes. All ranks' passes are in one "pipeline", which is a loop.
`read` runs in workers.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from . import schedule
from ._capi import c
from ._device_program import (
    DeviceProgram,
    Instruction,
    Pass,
    Reader,
    get_arguments,
    get_name,
    get_operands,
    get_ops,
    get_results,
)
from ._ir import Module, Source, get_symbol_name, parse
from .schedule import Action

# In the order of `PassKind`, as a schedule spells them.
_KINDS = "FIWB"


@dataclass(frozen=True)
class PipelineProgram(DeviceProgram):
    microbatches: int
    # What each rank runs in the loop.
    actions: list[list[Action]]
    # The ranks that take each argument.
    argument_ranks: list[tuple[int, ...]]
    # The ranks that give each result, and the value that it is there.
    results: list[dict[int, int]]


def _get_attribute(op: int, name: str) -> int:
    attribute: int = c.mlirOperationGetAttributeByName(op, name)
    return attribute


def _get_number(op: int, name: str) -> int:
    return int(c.mlirIntegerAttrGetValueInt(_get_attribute(op, name)))


def _read_ranks(function: int, side: str) -> Iterator[tuple[int, ...]]:
    dictionaries = _get_attribute(function, side)
    for index in range(c.mlirArrayAttrGetNumElements(dictionaries) if dictionaries else 0):
        entries = c.mlirArrayAttrGetElement(dictionaries, index)
        ranks = c.mlirDictionaryAttrGetElementByName(entries, "mw.ranks")
        count = c.mlirDenseArrayGetNumElements(ranks)
        yield tuple(c.mlirDenseI64ArrayGetElement(ranks, n) for n in range(count))


def _read_schedule(module: Module) -> tuple[int, list[list[Action]]]:
    """Returns the number of micro-batches, and each rank's actions."""
    name, *counts = (
        c.mlirDictionaryAttrGetElementByName(_get_attribute(module.op, "mw.stages"), key)
        for key in ("schedule", "ranks", "stages", "microbatches")
    )
    text = str(c.mlirStringAttrGetValue(name))
    ranks, stages, microbatches = map(c.mlirIntegerAttrGetValueInt, counts)
    recipe = text if "0F0" in text else (text, ranks, microbatches, stages // ranks)
    return microbatches, [schedule.list_actions(recipe, rank, None) for rank in range(ranks)]


class _PipelineReader(Reader):
    def __init__(self, functions: dict[str, int]) -> None:
        super().__init__()
        self._functions = functions
        # What is on its way from one rank to another.
        self._sent: dict[tuple[int, int], deque[int]] = defaultdict(deque)

    def get_callee(self, reference: int) -> int:
        return self._functions[str(c.mlirFlatSymbolRefAttrGetValue(reference))]

    def _read_available(self, rank: int, ops: deque[int]) -> Iterator[Instruction]:
        """Takes ops up to the first that has to wait for another rank."""
        while (name := get_name(op := ops[0])) not in ("pipeline", "return"):
            if name == "send":
                peer, sent = _get_number(op, "peer"), self.get_numbers(get_operands(op))
                self._sent[rank, peer] += sent
                yield Instruction(name, sent, (), {}, peer=peer)
            elif name == "receive":
                if not (queue := self._sent[peer := _get_number(op, "peer"), rank]):
                    return
                results = self.define_all(get_results(op))
                yield Instruction(name, (queue.popleft(),), results, {}, peer=peer)
            else:
                # A barrier has done its work, and is no line between two passes here.
                for each in self.read_op(op):
                    yield replace(each, name="alias") if each.name == "barrier" else each
            ops.popleft()

    def read_in_turns(self, ranks: Sequence[deque[int]]) -> Iterator[Instruction]:
        """Takes each rank's ops up to its loop or its end."""
        while turn := [
            replace(each, rank=rank)
            for rank, ops in enumerate(ranks)
            for each in self._read_available(rank, ops)
        ]:
            yield from turn

    def _read_pass(self, rank: int, op: int, received: tuple[int, ...]) -> Instruction:
        function = self.get_callee(_get_attribute(op, "callee"))
        operands = received + self.get_numbers(get_operands(op))
        self.bind(get_arguments(function), operands)
        *body, end = self.read_block(function)
        # A pass may return its operand, such as a counter, which is then kept for a micro-batch.
        results = self.define_all(get_operands(list(get_ops(function))[-1]))
        num_sent = _get_number(op, "num_sent")
        self.bind(get_results(op), results[num_sent:])
        body += Instruction("alias", end.operands, results, {}), replace(end, operands=results)
        kind, stage = _KINDS[_get_number(op, "kind")], _get_number(op, "stage")
        role = Pass(kind, stage, received, results[:num_sent])
        return Instruction("pass", operands, results, {}, body=tuple(body), rank=rank, role=role)

    def read_loops(self, loops: Sequence[int]) -> Instruction:
        """Joins the ranks' `mw.pipeline`s."""

        def get_turn(entry: tuple[int, int]) -> tuple[bool, int]:
            kind, stage = _KINDS[_get_number(entry[1], "kind")], _get_number(entry[1], "stage")
            return (False, stage) if kind == "F" else (True, -stage)

        totals = self.define_all(total for loop in loops for total in get_arguments(loop)[1:])
        body, ops = [Instruction("carried", (), totals, {})], [list(get_ops(op)) for op in loops]
        passes = ((rank, op) for rank, own in enumerate(ops) for op in own[:-1])
        message: tuple[int, ...] = ()
        for rank, op in sorted(passes, key=get_turn):
            body.append(self._read_pass(rank, op, message[: _get_number(op, "num_received")]))
            if (role := body[-1].role) and role.kind != "W":
                message = role.sent
        ends = self.get_numbers(value for own in ops for value in get_operands(own[-1]))
        body.append(Instruction("yield", ends, (), {}))
        starts = self.get_numbers(value for loop in loops for value in get_operands(loop))
        results = self.define_all(value for loop in loops for value in get_results(loop))
        return Instruction("pipeline", starts, results, {}, body=tuple(body))


def read(partitioned: Source) -> PipelineProgram:
    with parse(partitioned) as module:
        main = module.find_main()
        functions = {get_symbol_name(op): op for op in module.get_ops() if get_name(op) == "func"}
        reader, callees = _PipelineReader(functions), _get_attribute(next(get_ops(main)), "callees")
        reader.define_all(get_arguments(main))
        argument_ranks, ranks = list(_read_ranks(main, "arg_attrs")), []
        for rank in range(c.mlirArrayAttrGetNumElements(callees)):
            function = reader.get_callee(c.mlirArrayAttrGetElement(callees, rank))
            taken = [number for number, own in enumerate(argument_ranks) if rank in own]
            reader.bind(get_arguments(function), taken)
            ranks.append(deque(get_ops(function)))

        instructions = list(reader.read_in_turns(ranks))
        instructions.append(reader.read_loops([ops.popleft() for ops in ranks]))
        instructions += reader.read_in_turns(ranks)
        returned = [iter(reader.get_numbers(get_operands(end))) for (end,) in ranks]
        results = [{r: next(returned[r]) for r in own} for own in _read_ranks(main, "res_attrs")]
        instructions.append(Instruction("return", tuple(own[min(own)] for own in results), (), {}))
        return PipelineProgram(
            instructions, reader.shapes, *_read_schedule(module), argument_ranks, results
        )
