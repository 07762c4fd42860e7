"""Writes a function as text, and keeps the values that later ops may use."""

import math
from contextlib import contextmanager
from dataclasses import dataclass
from textwrap import indent

from .values import EXACT_LIMITS, Value, is_float, join

EXTENTS = [1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 6, 7, 8, 8, 9, 12, 13]
MAX_ELEMENTS = 600

# Each recipe adds a few ops and returns a value or a list of them.
RECIPES = []


def recipe(weight, differentiable=True):
    def register(function):
        RECIPES.append((function, weight, differentiable))
        return function

    return register


@dataclass
class Argument:
    value: Value
    elements: list


class Builder:
    """In a differentiable program all floats are f64 and inputs are real numbers.
    In any other, floats hold integers that are small enough to be exact."""

    def __init__(self, rng, sharder, differentiable):
        self.rng = rng
        self.sharder = sharder
        self.differentiable = differentiable
        self.lines = []
        self.depth = 0
        self.values = {}
        self.pool = []
        self.counters = []
        self.arguments = []
        self.functions = []
        self.main_float = rng.choice(["f32", "f32", "f32", "f64", "bf16", "f16"])
        self.empty_chance = rng.choice([0] * 7 + [0.15])

    # Text

    def declare(self, shape, dtype, bound=0):
        """A value that no op of its own defines, such as a block argument."""
        shape = None if shape is None else tuple(shape)
        value = Value(f"%v{len(self.values)}", shape, dtype, bound if is_float(dtype) else 0)
        self.values[value.name] = value
        return value

    def write(self, text):
        self.lines.append(text)

    def define(self, results, text):
        """Writes an op. Its annotation goes at `$attrs` in `text`, or at `$more`
        inside a dictionary that is already there."""
        shardings = [self.sharder.maybe(result, "op") for result in results]
        entries = [f"#mw.sharding{entry}" if entry else "unit" for entry in shardings]
        attr = f"mw.sharding = {entries[0] if len(entries) == 1 else f'[{join(entries)}]'}"
        text = text.replace(" $attrs", f" {{{attr}}}" if any(shardings) else "")
        text = text.replace("$more", f", {attr}" if any(shardings) else "")
        self.write(f"{join(results)} = {text}")
        return results

    def emit(self, text, shape, dtype, bound=0):
        """Writes an op with one result, whose type is `$type` in `text`."""
        result = self.declare(shape, dtype, bound)
        return self.define([result], text.replace("$type", result.type))[0]

    def annotate(self, x):
        """`x` after a constraint or a reshard."""
        name = self.choose("sharding_constraint", "reshard")
        sharding = self.sharder.choose(x, "op")
        text = f"mw.{name} {x} {sharding} : $type" if sharding else f"tensor.cast {x} : $type to $type"
        return self.emit(text, x.shape, x.dtype, x.bound)

    def signature_type(self, value, place, *attrs):
        if sharding := self.sharder.maybe(value, place):
            attrs = (*attrs, f"mw.sharding = #mw.sharding{sharding}")
        return f"{value.type} {{{join(attrs)}}}" if attrs else value.type

    @contextmanager
    def region(self):
        """Collects what is written meanwhile in the list that it yields."""
        outer = self.lines, self.pool, self.counters
        self.lines, self.pool, self.counters = [], self.pool[:], self.counters[:]
        self.depth += 1
        yield self.lines
        self.depth -= 1
        self.lines, self.pool, self.counters = outer

    # Choices

    def chance(self, probability):
        return self.rng.random() < probability

    def choose(self, *options):
        return self.rng.choice(options)

    def shuffled(self, items):
        return self.rng.sample(list(items), len(items))

    def extent(self, allow_empty=False):
        return 0 if allow_empty and self.chance(self.empty_chance) else self.choose(*EXTENTS)

    def shape(self, rank, allow_empty=False):
        while True:
            shape = tuple(self.extent(allow_empty) for _ in range(rank))
            if math.prod(shape) <= MAX_ELEMENTS:
                return shape

    def float_type(self):
        if self.differentiable:
            return "f64"
        return self.main_float if self.chance(0.8) else self.choose(*EXACT_LIMITS)

    def integer_type(self):
        return self.choose("i32", "i32", "i32", "i64", "i64", "i8", "i16")

    def number_type(self):
        return self.float_type() if self.chance(0.8) else self.integer_type()

    def limit(self, dtype):
        """The largest bound that keeps a value exact, or its derivatives tame."""
        if not is_float(dtype):
            return math.inf
        return 2**12 if self.differentiable else EXACT_LIMITS[dtype]

    def numbers(self, count, dtype):
        if dtype == "i1":
            return [self.rng.randrange(2) for _ in range(count)]
        if is_float(dtype) and self.differentiable:
            return [self.rng.uniform(-2, 2) for _ in range(count)]
        return [self.rng.randint(-4, 4) for _ in range(count)]

    def argument(self, shape, dtype, elements=None):
        value = self.declare(shape, dtype, 4)
        if elements is None:
            elements = self.numbers(math.prod(shape), dtype)
        self.arguments.append(Argument(value, elements))
        return value

    def pick(self, min_rank=0, max_rank=4, allow_empty=True, allow_bool=True):
        """A tensor to work on: mostly a recent one, sometimes a new argument."""
        fitting = [
            value
            for value in self.pool
            if min_rank <= value.rank <= max_rank
            and (0 if allow_empty else 1) <= value.size <= MAX_ELEMENTS
            and (allow_bool or value.dtype != "i1")
        ]
        if fitting and self.chance(0.9):
            return fitting[-1] if self.chance(0.6) else self.choose(*fitting)
        rank = max(min_rank, min(max_rank, self.choose(1, 1, 2, 2, 2, 3, 3, 4)))
        value = self.argument(self.shape(rank, allow_empty), self.number_type())
        self.pool.append(value)
        return value

    def step(self):
        """Applies a random recipe."""
        usable = [entry for entry in RECIPES if entry[2] or not self.differentiable]
        function = self.rng.choices(usable, [weight for _, weight, _ in usable])[0][0]
        self.write(f"// {function.__name__}")
        made = function(self)
        for value in made if isinstance(made, list) else [made]:
            if value.bound < math.inf:
                assert value.bound <= self.limit(value.dtype), f"{function.__name__} is not exact"
                self.pool.append(value)


def braces(lines):
    return "{\n" + indent("\n".join(lines), "  ") + "\n}"
