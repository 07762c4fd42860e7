"""One device's program as plain data, for an engine to run. `read` runs in workers."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from . import _attributes
from ._capi import Printed, c
from ._ir import Source, parse
from .sharding import Axis

Axes: TypeAlias = tuple[Axis, ...]

_AXES_ATTRIBUTES = ("split", "axes", "concat_axes", "split_axes", "target_axes")
# Beside opaque ops, a program has these for the sums that its loop carries.
_ZEROS = ("constant", "empty", "fill")
_SUMS = ("add", "addf", "addi", "extf", "truncf")


@dataclass(frozen=True)
class RingStep:
    """A step of attention, which has the keys of the device `number` places back."""

    number: int
    # Each device has every n-th position, and not a block.
    is_striped: bool
    # The results are wider than the queries, since later steps add to them.
    widens: bool


@dataclass(frozen=True)
class Pass:
    """What an instruction is to a pipeline's schedule, and the messages that it takes and gives."""

    kind: str
    stage: int
    received: tuple[int, ...]
    sent: tuple[int, ...]


@dataclass(frozen=True)
class Instruction:
    """An op, without its dialect's prefix. Values are numbers, and the arguments come first."""

    name: str
    operands: tuple[int, ...]
    results: tuple[int, ...]
    # Each attribute that lists axes, as one list for each dimension or factor.
    axes: dict[str, tuple[Axes, ...]]
    combiner: str | None = None
    payload: int | None = None
    # The collectives of a start, which have its operands and results as their own. Or the body of
    # a loop, from a "carried" that defines what it takes to a "yield".
    body: tuple["Instruction", ...] = ()
    # The type of the elements of "zeros" and of a "sum".
    element: str | None = None
    shift: int = 0
    ring: RingStep | None = None
    # In a pipeline: who runs it, and the other end of a "send" or a "receive".
    rank: int | None = None
    peer: int | None = None
    role: Pass | None = None


def walk(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    """Yields each instruction, and then those of its body."""
    for instruction in instructions:
        yield instruction
        yield from walk(instruction.body)


@dataclass(frozen=True)
class DeviceProgram:
    instructions: list[Instruction]
    # Of each value, padding included.
    shapes: list[tuple[int, ...]]


def get_ops(op: int) -> Iterator[int]:
    nested = c.mlirBlockGetFirstOperation(_get_block(op))
    while nested:
        yield nested
        nested = c.mlirOperationGetNextInBlock(nested)


def _get_block(op: int) -> int:
    block: int = c.mlirRegionGetFirstBlock(c.mlirOperationGetRegion(op, 0))
    return block


def get_operands(op: int) -> list[int]:
    return [c.mlirOperationGetOperand(op, i) for i in range(c.mlirOperationGetNumOperands(op))]


def get_results(op: int) -> list[int]:
    return [c.mlirOperationGetResult(op, i) for i in range(c.mlirOperationGetNumResults(op))]


def get_arguments(op: int) -> list[int]:
    block = _get_block(op)
    return [c.mlirBlockGetArgument(block, i) for i in range(c.mlirBlockGetNumArguments(block))]


def get_name(op: int) -> str:
    return str(c.mlirIdentifierStr(c.mlirOperationGetName(op))).partition(".")[2]


def _read_element(value: int) -> str:
    kind, printed = c.mlirValueGetType(value), Printed()
    is_tensor = c.mlirTypeIsARankedTensor(kind)
    c.mlirTypePrint(c.mlirShapedTypeGetElementType(kind) if is_tensor else kind, *printed.sink)
    return str(printed)


def _read_shape(tensor: int) -> tuple[int, ...]:
    rank = c.mlirShapedTypeGetRank(tensor) if c.mlirTypeIsARankedTensor(tensor) else 0
    return tuple(c.mlirShapedTypeGetDimSize(tensor, dim) for dim in range(rank))


def _read_axes(attribute: int) -> tuple[Axes, ...]:
    lists = [attribute]
    if c.mwAttributeIsAAxesPerDim(attribute):
        count = c.mwAxesPerDimAttrGetNumDims(attribute)
        lists = [c.mwAxesPerDimAttrGetDim(attribute, dim) for dim in range(count)]
    return tuple(
        tuple(
            _attributes.read_axis(c.mwAxisListAttrGetAxis(axes, index))
            for index in range(c.mwAxisListAttrGetNumAxes(axes))
        )
        for axes in lists
    )


class Reader:
    def __init__(self) -> None:
        self.shapes: list[tuple[int, ...]] = []
        self._numbers: dict[int, int] = {}
        # The values of constants, and of the counters of loops that are being unrolled.
        self._indices: dict[int, int] = {}
        # Types and attributes are unique within a context, so their addresses identify them.
        self._read_shape, self._read_axes = cache(_read_shape), cache(_read_axes)

    def define(self, value: int) -> int:
        self._numbers[value] = len(self.shapes)
        self.shapes.append(self._read_shape(c.mlirValueGetType(value)))
        return self._numbers[value]

    def define_all(self, values: Iterable[int]) -> tuple[int, ...]:
        return tuple(map(self.define, values))

    def bind(self, values: Iterable[int], numbers: Iterable[int]) -> None:
        self._numbers.update(zip(values, numbers, strict=True))

    def get_numbers(self, values: Iterable[int]) -> tuple[int, ...]:
        return tuple(self._numbers[value] for value in values)

    def _read_sum(self, op: int, operands: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the operands that a `linalg.generic` adds up."""
        *names, _ = map(get_name, get_ops(op))
        if unknown := set(names).difference(_SUMS):
            raise ValueError(f"a device's program must not compute '{unknown.pop()}' itself")
        is_read = map(c.mlirValueGetFirstUse, get_arguments(op))
        return tuple(itertools.compress(operands, is_read))

    def read_block(self, op: int) -> Iterator[Instruction]:
        for nested in get_ops(op):
            yield from self.read_op(nested)

    def read_op(self, op: int) -> Iterator[Instruction]:
        # Only the steps of a ring differ from each other.
        if get_name(op) == "for" and c.mlirValueGetFirstUse(get_arguments(op)[0]):
            yield from self._unroll(op)
        else:
            yield self._read(op)

    def _unroll(self, loop: int) -> Iterator[Instruction]:
        (counter, *arguments), operands = get_arguments(loop), get_operands(loop)
        carried = self.get_numbers(operands[3:])
        for index in range(*(self._indices[value] for value in operands[:3])):
            self._indices[counter] = index
            self.bind(arguments, carried)
            *body, end = self.read_block(loop)
            yield from body
            carried = end.operands
        self.bind(get_results(loop), carried)

    def _read(self, op: int) -> Instruction:
        name, used, results, ring = get_name(op), get_operands(op), get_results(op), None
        if name.startswith("attention") and used[-1] in self._indices:
            ring = RingStep(
                self._indices[used.pop()],
                bool(c.mlirOperationGetAttributeByName(op, "balanced")),
                _read_element(results[0]) != _read_element(used[0]),
            )
        if name == "constant" and _read_element(results[0]) == "index":
            value = c.mlirOperationGetAttributeByName(op, "value")
            self._indices[results[0]] = c.mlirIntegerAttrGetValueInt(value)
        operands = self.get_numbers(used)
        if name == "start":
            self.bind(get_arguments(op), operands)
            *body, end = self.read_block(op)
            self.bind(results, end.operands)
            return Instruction(name, operands, end.operands, {}, body=tuple(body))
        if name == "for":
            carried = Instruction("carried", (), self.define_all(get_arguments(op)[1:]), {})
            loop = carried, *self.read_block(op)
            return Instruction(name, operands[3:], self.define_all(results), {}, body=loop)
        if name in (*_ZEROS, *_SUMS, "generic"):
            terms = self._read_sum(op, operands) if name == "generic" else operands
            kind, terms = ("zeros", ()) if name in _ZEROS else ("sum", terms)
            element = _read_element(results[0])
            return Instruction(kind, terms, (self.define(results[0]),), {}, element=element)

        axes = {
            key: self._read_axes(attribute)
            for key in _AXES_ATTRIBUTES[: 1 if name == "opaque" else None]
            if (attribute := c.mlirOperationGetAttributeByName(op, key))
        }
        combiner = c.mlirOperationGetAttributeByName(op, "combiner")
        payload = c.mlirOperationGetAttributeByName(op, "payload")
        shift = name == "permute" and c.mlirOperationGetAttributeByName(op, "shift")
        return Instruction(
            name,
            operands,
            self.define_all(results),
            axes,
            combiner and str(c.mwCombinerAttrGetName(combiner)),
            payload and c.mlirIntegerAttrGetValueInt(payload),
            shift=c.mlirIntegerAttrGetValueSInt(shift) if shift else 0,
            ring=ring,
        )


def read(partitioned: Source) -> DeviceProgram:
    """Reads a `@main` of `mw.opaque` ops with integer payloads, and of collectives."""
    reader = Reader()
    with parse(partitioned) as module:
        main = module.find_main()
        reader.define_all(get_arguments(main))
        return DeviceProgram(list(reader.read_block(main)), reader.shapes)
