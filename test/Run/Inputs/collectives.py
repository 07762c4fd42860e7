"""Runs many collectives in one per-device program, and compares with a model of each.

Usage: collectives.py layouts|types SEED SCRATCH_DIRECTORY
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import tensor_files


class Axis(NamedTuple):
    text: str
    stride: int
    size: int


MESH = '<["x"=3, "u"=1, "y"=4], device_ids=[5, 0, 7, 2, 11, 4, 1, 9, 3, 10, 6, 8]>'
DEVICES = 12
X, UNIT, Y = Axis('"x"', 4, 3), Axis('"u"', 4, 1), Axis('"y"', 1, 4)
Y_MAJOR, Y_MINOR = Axis('"y":(1)2', 2, 2), Axis('"y":(2)2', 1, 2)

KINDS = ["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "permute", "broadcast"]
LOCAL_KINDS = ["local_slice", "make_pending"]
INTEGERS = ["i1", "i4", "i8", "i16", "i24", "i32", "i64", "i128", "index", "ui8", "ui16", "si16"]
FLOATS = ["f16", "bf16", "f32", "f64"]


def index_along(position: int, axes: list[Axis]) -> int:
    return functools.reduce(lambda i, a: i * a.size + position // a.stride % a.size, axes, 0)


def count(axes: list[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def moved(position: int, axes: list[Axis], index: int) -> int:
    """The member of `position`'s group that has `index` along `axes`."""
    for axis in reversed(axes):
        position += (index % axis.size - position // axis.stride % axis.size) * axis.stride
        index //= axis.size
    return position


def spell(axes: list[Axis]) -> str:
    return "{" + ", ".join(axis.text for axis in axes) + "}"


def spell_dims(dims: list[list[Axis]]) -> str:
    return "[" + ", ".join(map(spell, dims)) + "]"


def tensor_type(shape: list[int] | list[str], element: str) -> str:
    return "tensor<" + "".join(f"{extent}x" for extent in shape) + element + ">"


def points(shape: list[int]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, shape))


class Element:
    """An element type. Files hold it as i64 or f64, and the program converts."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_integer = name in INTEGERS
        self.outer = "i64" if self.is_integer else "f64"
        self.width = int(name.lstrip("usi")) if self.is_integer and name != "index" else 64

    def combiners(self) -> list[str]:
        if self.is_integer:
            return ["sum", "product", "max", "min", "umax", "umin", "and", "or", "xor"]
        return ["sum", "product", *(["max", "min", "maxnum", "minnum"] * (self.name in FLOATS))]

    def sample(self, rng: random.Random, combiner: str) -> float:
        """A value with which every order of combining gives the same bits."""
        if self.is_integer:
            return self.wrap(rng.getrandbits(64) | (combiner == "product" and self.width > 1))
        if self.name not in FLOATS or combiner == "product":
            return rng.choice([-1, 1, 1, 0 if self.name not in FLOATS else 2])
        special = [math.nan, -math.nan, math.inf, -math.inf] * combiner.startswith("m")
        return rng.choice([*range(-9, 10), *special])

    def wrap(self, value: int) -> int:
        half = 1 << (min(self.width, 64) - 1)
        return (value + half) % (2 * half) - half

    def enter(self, value: float) -> Any:
        return complex(value, 1) if self.name.startswith("complex") else value

    def leave(self, value: Any) -> Any:
        if self.is_integer:
            return self.wrap(value)
        return value.real * 1024 + value.imag if self.name.startswith("complex") else value

    def conversions(self) -> tuple[str, str]:
        """Scalar code from %a to %z: into this type, and out of it."""
        name, outer = self.name, self.outer
        if name == outer:
            return ("%z = arith.bitcast %a : " + f"{outer} to {outer}",) * 2
        if name.startswith("complex"):
            return (
                "%r = arith.truncf %a : f64 to f32  %i = arith.constant 1.0 : f32 "
                f"%z = complex.create %r, %i : {name}",
                f"%r = complex.re %a : {name}  %i = complex.im %a : {name} "
                "%k = arith.constant 1024.0 : f32  %s = math.fma %r, %k, %i : f32 "
                "%z = arith.extf %s : f32 to f64",
            )
        if name[0] in "us":
            bits, cast = name[1:], "builtin.unrealized_conversion_cast"
            return (
                f"%b = arith.trunci %a : i64 to {bits}  %z = {cast} %b : {bits} to {name}",
                f"%b = {cast} %a : {name} to {bits}  %z = arith.extsi %b : {bits} to i64",
            )
        ops = ["trunci", "extsi"] if self.is_integer else ["truncf", "extf"]
        ops = {"index": ["index_cast"] * 2, "i128": ops[::-1]}.get(name, ops)
        return (
            f"%z = arith.{ops[0]} %a : {outer} to {name}",
            f"%z = arith.{ops[1]} %a : {name} to {outer}",
        )


def combine(combiner: str, values: list[Any]) -> Any:
    if combiner in ("umax", "umin"):
        return (max if combiner == "umax" else min)(values, key=lambda v: v % 2**128)
    if combiner.startswith("m"):
        numbers = [v for v in values if not math.isnan(v)]
        if not numbers or (len(numbers) < len(values) and not combiner.endswith("num")):
            return math.nan
        return (max if combiner.startswith("max") else min)(numbers)
    name = {"sum": "add", "product": "mul", "and": "and_", "or": "or_"}.get(combiner, combiner)
    return functools.reduce(getattr(operator, name), values)


@dataclass
class Case:
    kind: str
    element: Element
    combiner: str
    group: list[Axis]
    other_order: list[Axis]
    concat: list[list[Axis]]
    split: list[list[Axis]]
    shape: list[int] = field(default_factory=list)
    result_shape: list[int] = field(default_factory=list)
    dynamic: list[bool] = field(default_factory=list)
    root: int = 0
    shift: int = 0
    wrap: bool = False

    def spell_op(self, source: str, result: str) -> str:
        """The op on %x. A pending value is completed, so that its neutral elements count."""
        group, resize = spell(self.group), f"{source} -> {result}"
        concat, split = spell_dims(self.concat), spell_dims(self.split)
        return {
            "all_reduce": f"mw.all_reduce {self.combiner} %x @mesh {group} : {source}",
            "all_gather": f"mw.all_gather %x @mesh {concat} : {resize}",
            "local_slice": f"mw.local_slice %x @mesh {split} : {resize}",
            "reduce_scatter": f"mw.reduce_scatter {self.combiner} %x @mesh {split} : {resize}",
            "all_to_all": f"mw.all_to_all %x @mesh concat {concat} split {split} : {resize}",
            "permute": f"mw.permute %x @mesh {group} to {spell(self.other_order)} "
            f"shift {self.shift} {'wrap' * self.wrap} : {source}",
            "broadcast": f"mw.broadcast %x @mesh {group} root {self.root} : {source}",
            "make_pending": f"mw.make_pending {self.combiner} %x @mesh {group} "
            f"root {self.root} : {source}\n"
            f"  %y = mw.all_reduce {self.combiner} %p @mesh {group} : {source}",
        }[self.kind]

    def model(self, read: Callable[[int, tuple[int, ...]], Any], me: int, at: list[int]) -> Any:
        """The element of device `me`'s result, or None for padding."""
        source = me
        for dim, (concat, split) in enumerate(zip(self.concat, self.split, strict=True)):
            if concat:
                block, at[dim] = divmod(at[dim], self.shape[dim])
                source = moved(source, concat, block)
            at[dim] += index_along(me, split) * self.result_shape[dim]
            if at[dim] >= self.shape[dim]:
                return None
        size = count(self.group)
        if "reduce" in self.kind:
            parts = [read(moved(me, self.group, i), tuple(at)) for i in range(size)]
            return combine(self.combiner, parts)
        if self.kind in ("broadcast", "make_pending"):
            source = moved(me, self.group, self.root)
        if self.kind == "permute":
            sender = index_along(me, self.other_order) - self.shift
            if not self.wrap and not 0 <= sender < size:
                return 0
            source = moved(me, self.group, sender % size)
        return read(source, tuple(at))


def make_case(rng: random.Random, kind: str, element: Element, combiner: str) -> Case:
    pool = rng.choice([[X, Y, UNIT], [X, Y_MAJOR, Y_MINOR], [X, Y_MAJOR, Y_MINOR, UNIT]])
    group = rng.sample(pool, rng.randint(1, len(pool)))
    resizes = kind in ("all_gather", "reduce_scatter", "local_slice", "all_to_all")
    rank = rng.randint(resizes + (kind == "all_to_all"), 4)
    other_order = rng.sample(group, len(group))
    concat: list[list[Axis]] = [[] for _ in range(rank)]
    split: list[list[Axis]] = [[] for _ in range(rank)]
    dims = rng.sample(range(rank), rank)
    cut = rng.randint(1, rank - 1) if kind == "all_to_all" else rank * (kind == "all_gather")
    for lists, choices, axes in ((concat, dims[:cut], group), (split, dims[cut:], other_order)):
        for axis in axes if resizes and choices else []:
            lists[rng.choice(choices)].append(axis)

    case = Case(kind, element, combiner, group, other_order, concat, split)
    for dim in range(rank):
        block = rng.choice([1, 1, 1, 2, 2, 3] * 8 + [0])
        whole = block * count(concat[dim] + split[dim])
        if (concat[dim] or split[dim]) and rng.random() < 0.5:
            whole = rng.randint(min(whole, 1), whole)
        case.shape.append(whole if split[dim] else block)
        case.result_shape.append(whole if concat[dim] else block)
        case.dynamic.append(not concat[dim] and not split[dim] and rng.random() < 0.15)
    case.root = rng.randrange(count(group))
    case.shift = rng.choice([0, 1, -1, 2, -3, 13])
    case.wrap = rng.random() < 0.5
    return case


def make_cases(mode: str, rng: random.Random) -> Iterator[Case]:
    if mode == "layouts":
        for kind in (KINDS + LOCAL_KINDS) * 16:
            yield make_case(rng, kind, Element(rng.choice(["f32", "i64"])), "sum")
        return
    for element in map(Element, [*INTEGERS, *FLOATS, "complex<f32>"]):
        for kind in KINDS + LOCAL_KINDS:
            combines = "reduce" in kind or kind == "make_pending"
            for combiner in element.combiners() if combines else ["max"]:
                case = make_case(rng, kind, element, combiner)
                while count(case.group) == 1 or 0 in case.shape:
                    case = make_case(rng, kind, element, combiner)
                yield case


def spell_function(name: str, case: Case) -> tuple[str, str, str]:
    """A function on a device's row of a file's tensor, and its argument and result types."""
    element, rank = case.element, len(case.shape)
    shapes = [
        ["?" if dynamic else str(n) for n, dynamic in zip(shape, case.dynamic, strict=True)]
        for shape in (case.shape, case.result_shape)
    ]
    source, result = (tensor_type(shape, element.name) for shape in shapes)
    row, result_row = (tensor_type(["1", *shape], element.outer) for shape in shapes)
    sizes = ", ".join(f"%d{dim}" for dim in range(rank) if case.dynamic[dim])
    loops = [f"d{dim}" for dim in range(rank)]
    plain, in_row = (
        f"affine_map<({', '.join(loops)}) -> ({', '.join(indices)})>"
        for indices in (loops, ["0", *loops])
    )

    def convert(value: str, types: tuple[str, str], maps: str, scalars: tuple[str, ...]) -> str:
        iterators = ", ".join(['"parallel"'] * rank)
        return f"""
  {value}_empty = tensor.empty({sizes}) : {types[1]}
  {value}_new = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}
      ins({value} : {types[0]}) outs({value}_empty : {types[1]}) {{
  ^bb0(%a: {scalars[0]}, %old: {scalars[1]}):
    {scalars[2]}
    linalg.yield %z : {scalars[1]}
  }} -> {types[1]}"""

    enter, leave = element.conversions()
    text = f"func.func private @{name}(%row: {row}) -> {result_row} {{"
    for dim in itertools.compress(range(rank), case.dynamic):
        text += f"\n  %c{dim} = arith.constant {dim + 1} : index"
        text += f"\n  %d{dim} = tensor.dim %row, %c{dim} : {row}"
    outer, inner = element.outer, element.name
    text += convert("%row", (row, source), f"{in_row}, {plain}", (outer, inner, enter))
    text += f"\n  {'%p' if case.kind == 'make_pending' else '%y'} = "
    text += case.spell_op(source, result).replace("%x", "%row_new")
    text += convert("%y", (result, result_row), f"{plain}, {in_row}", (inner, outer, leave))
    return f"{text}\n  return %y_new : {result_row}\n}}\n", row, result_row


def spell_program(cases: list[Case]) -> str:
    text, body, arguments, results, types = f"mw.mesh @mesh = {MESH}\n", "", [], [], []
    for i, case in enumerate(cases):
        function, row, result_row = spell_function(f"case{i}", case)
        dims = spell_dims([[X, Y]] + [[]] * len(case.shape))
        sharding = f"{{mw.sharding = #mw.sharding<@mesh, {dims}>}}"
        text += function
        body += f"  %{i} = call @case{i}(%arg{i}) : ({row}) -> {result_row}\n"
        arguments.append(f"%arg{i}: {row} {sharding}")
        results.append(f"{result_row} {sharding}")
        types.append(result_row)
    values = ", ".join(f"%{i}" for i in range(len(cases)))
    return (
        f"{text}func.func @main({', '.join(arguments)}) -> ({', '.join(results)})\n"
        f"    attributes {{mw.partitioned = @mesh}} {{\n"
        f"{body}  return {values} : {', '.join(types)}\n}}\n"
    )


def find_fault(case: Case, given: list[float], actual: list[float]) -> str | None:
    held = dict(zip(points([DEVICES, *case.shape]), map(case.element.enter, given), strict=True))
    for (me, *at), value in zip(points([DEVICES, *case.result_shape]), actual, strict=True):
        expected = case.model(lambda device, point: held[(device, *point)], me, list(at))
        if expected is None:
            continue
        expected = case.element.leave(expected)
        if value != expected and not (math.isnan(value) and math.isnan(expected)):
            return f"position {me}, element {at} is {value}, expected {expected}"
    return None


def main() -> int:
    mode, seed, scratch = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    rng = random.Random(seed)
    cases = list(make_cases(mode, rng))
    inputs = {}
    for i, case in enumerate(cases):
        shape = [DEVICES, *case.shape]
        values = [case.element.sample(rng, case.combiner) for _ in points(shape)]
        inputs[f"arg{i}"] = (case.element.outer.upper(), shape, values)

    scratch.mkdir(parents=True, exist_ok=True)
    program, given, got = scratch / "program.mlir", scratch / "in", scratch / "out"
    program.write_text(spell_program(cases))
    tensor_files.write(given, inputs)
    flags = ["--inputs", given, "--output", got, "--check", *sys.argv[4:]]
    subprocess.run(["mw-run", program, *flags], check=True)
    outputs = tensor_files.read(got)

    faults = 0
    for i, case in enumerate(cases):
        if fault := find_fault(case, inputs[f"arg{i}"][2], outputs[f"result{i}"][2]):
            print(f"@case{i}, {case.kind} {case.combiner} of {case.element.name}: {fault}")
            faults += 1
    print(f"{len(cases) - faults} of {len(cases)} collectives are right")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
