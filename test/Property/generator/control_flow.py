"""Recipes with regions or calls, whose bodies are built from recipes in turn."""

import re

from . import arith, linalg, operands
from .builder import braces, recipe
from .values import join, typed, types

# What a loop carries stays within this, however many trips it makes.
CARRIED_BOUND = 32


def _compute_like(b, value):
    """Applies some recipes, and returns their outcome in the type of `value`."""
    for _ in range(b.choose(1, 1, 2) if b.depth <= 2 else 0):
        b.step()
    return operands.conform(b, b.pool[-1], value.shape, value.dtype)


def _pick_inits(b):
    return [arith.shrink(b, b.pick(), CARRIED_BOUND) for _ in range(b.choose(1, 1, 2))]


def _carry(b, inits):
    return [b.declare(init.shape, init.dtype, CARRIED_BOUND) for init in inits]


def _advance(b, carried):
    """The values for the next trip: each is passed on, replaced or added to."""
    b.pool += carried
    yielded = []
    for value in carried:
        if b.chance(0.1):
            yielded.append(b.choose(*[other for other in carried if other.type == value.type]))
            continue
        update = arith.shrink(b, _compute_like(b, value), CARRIED_BOUND)
        if value.dtype != "i1" and b.chance(0.6):
            update = arith.binary(b, "add", value, update)
        yielded.append(arith.shrink(b, update, CARRIED_BOUND))
    return yielded


def _bind(names, values):
    return join(f"{name} = {value}" for name, value in zip(names, values, strict=True))


@recipe(2)
def for_loop(b):
    inits = _pick_inits(b)
    if b.chance(0.2):
        inits.append(arith.constant(b, 0, "i32"))
    start, step = b.choose(0, 0, 1), b.choose(1, 1, 2)
    if b.differentiable or b.chance(0.7):
        end = arith.index(b, start + step * b.choose(0, 1, 2, 3, 3, 4))
    else:
        end = operands.run_time_index(b, 5)
    start, step = arith.index(b, start), arith.index(b, step)
    counter, carried = b.declare(None, "index"), _carry(b, inits)
    with b.region() as lines:
        b.counters.append(counter)
        yielded = _advance(b, [value for value in carried if value.shape is not None])
        yielded += [arith.binary(b, "add", value, 1) for value in carried[len(yielded) :]]
        b.write(f"scf.yield {typed(yielded)}")
    results = b.define(
        _carry(b, inits),
        f"scf.for {counter} = {start} to {end} step {step} iter_args({_bind(carried, inits)}) "
        f"-> ({types(inits)}) {braces(lines)} $attrs",
    )
    return [result for result in results if result.shape is not None]


@recipe(1, differentiable=False)
def while_loop(b):
    """Makes up to four trips, as long as the sum of a carried tensor allows."""
    inits = [arith.index(b, 0), *_pick_inits(b)]
    before, after = _carry(b, inits), _carry(b, inits)
    with b.region() as test:
        total = arith.convert(b, linalg.extract(b, operands.total(b, before[1], []), []), "i32")
        wanted = arith.compare(b, "ne", arith.binary(b, "remu", total, 4), 1)
        goes_on = arith.binary(b, "and", arith.compare(b, "lt", before[0], 4), wanted)
        b.write(f"scf.condition({goes_on}) {typed(before)}")
    with b.region() as body:
        b.write(f"^bb0({join(f'{value}: {value.type}' for value in after)}):")
        b.counters.append(after[0])
        yielded = [arith.binary(b, "add", after[0], 1), *_advance(b, after[1:])]
        b.write(f"scf.yield {typed(yielded)}")
    text = (
        f"scf.while ({_bind(before, inits)}) : ({types(inits)}) -> ({types(inits)}) "
        f"{braces(test)} do {braces(body)}"
    )
    return b.define(_carry(b, inits), text)[1:]


@recipe(1.5)
def conditional(b):
    models = [b.pick() for _ in range(b.choose(1, 1, 2))]

    def compute():
        return [model if b.chance(0.2) else _compute_like(b, model) for model in models]

    return linalg.branch(b, operands.scalar(b, "i1"), compute, compute)


@recipe(0.7)
def recomputation(b):
    model = b.pick()
    with b.region() as lines:
        result = _compute_like(b, model)
        b.write(f"mw.yield {typed([result])}")
    text = f"mw.recompute -> $type {braces(lines)} $attrs"
    return b.emit(text, result.shape, result.dtype, result.bound)


@recipe(1.5)
def call(b):
    """Outlines some recipes, and calls them once or, with another operand, twice."""
    x = b.pick()
    b.pool.append(x)
    outer = set(b.values.values())
    with b.region() as lines:
        result = _compute_like(b, x) if b.chance(0.3) or b.depth > 2 else None
        if not result:
            b.step()
            result = b.pool[-1]
        b.write(f"return {typed([result])}")
    # Names are unique, so the parameters can keep those of the values they stand for.
    outer |= {argument.value for argument in b.arguments}
    mentioned = dict.fromkeys(re.findall(r"%\w+", "\n".join(lines)))
    inputs = [b.values[name] for name in mentioned if b.values.get(name) in outer]
    name = f"@callee{len(b.functions)}"
    parameters = join(f"{value}: {b.signature_type(value, 'op')}" for value in inputs)
    signature = f"{name}({parameters}) -> ({b.signature_type(result, 'op')})"
    b.functions.append(f"func.func private {signature} {braces(lines)}")

    calls = [inputs]
    if x in inputs and (x.bound >= 4 or not x.is_float) and b.chance(0.6):
        other = b.argument(x.shape, x.dtype)
        calls.append([other if value == x else value for value in inputs])
    text = f"func.call {name}({{}}) $attrs : ({types(inputs)}) -> $type"
    return [b.emit(text.format(join(c)), result.shape, result.dtype, result.bound) for c in calls]
