"""Finds or makes the further operands that an op needs."""

import math

from . import arith, linalg
from .builder import braces
from .values import join, literal


def _nest(texts, shape):
    if not shape:
        return texts[0]
    step = len(texts) // shape[0]
    return f"[{join(_nest(texts[i : i + step], shape[1:]) for i in range(0, len(texts), step))}]"


def table_constant(b, shape, dtype):
    texts = [literal(number, dtype) for number in b.numbers(math.prod(shape), dtype)]
    elements = _nest(texts, shape) if texts else ""
    return b.emit(f"arith.constant $attrs dense<{elements}> : $type", shape, dtype, 4)


def iota(b, shape, dtype):
    """The sum of the positions along some dimensions."""
    dims = b.shuffled(range(len(shape)))[: b.choose(1, 1, 2)]

    def count(positions):
        total = positions[0] if len(positions) == 1 else arith.binary(b, "add", *positions)
        return arith.convert(b, total, dtype)

    if b.chance(0.8):
        return linalg.pointwise(
            b, shape, dtype, [], lambda: count([linalg.position(b, dim) for dim in dims])
        )
    indices = [b.declare(None, "index") for _ in shape]
    with b.region() as lines:
        b.write(f"^bb0({join(f'{index}: index' for index in indices)}):")
        element = count([indices[dim] for dim in dims])
        b.write(f"tensor.yield {element} : {dtype}")
    return b.emit(f"tensor.generate {braces(lines)} $attrs : $type", shape, dtype, element.bound)


def total(b, x, kept):
    """Sums all dimensions of `x` but `kept`, which come out in that order."""
    count = math.prod(extent for dim, extent in enumerate(x.shape) if dim not in kept)
    if x.dtype == "i1" or 2 * count > b.limit(x.dtype):
        x = arith.convert(b, x, "i32" if x.dtype == "i1" else "f32")
    x = arith.shrink(b, x, b.limit(x.dtype) / max(count, 1))
    init = linalg.filled(b, 0, [x.shape[dim] for dim in kept], x.dtype)
    return linalg.generic(
        b,
        x.rank,
        [(x, range(x.rank))],
        [(init, kept)],
        lambda element, running: arith.binary(b, "add", running, element),
        count * x.bound,
    )[0]


def conform(b, x, shape, dtype):
    """Gives `x` any type, by summing and broadcasting the dimensions that differ."""
    if x.shape != tuple(shape):
        sources = {}
        for dim, extent in enumerate(shape):
            free = [d for d in range(x.rank) if x.shape[d] == extent and d not in sources.values()]
            if free:
                sources[dim] = b.choose(*free)
        x = total(b, x, list(sources.values()))
        x = linalg.pointwise(b, shape, x.dtype, [(x, list(sources))], lambda element: element)
    return arith.convert(b, x, dtype)


def operand(b, shape, dtype, bound=math.inf):
    """A tensor of the given type, from anywhere."""
    shape = tuple(shape)
    same = [value for value in b.pool if value.shape == shape]
    if same and b.chance(0.4):
        value = arith.convert(b, b.choose(*same), dtype)
    elif b.chance(0.1):
        value = conform(b, b.pick(), shape, dtype)
    elif b.chance(0.8):
        value = b.argument(shape, dtype)
        b.pool.insert(0, value)
    elif shape and b.chance(0.5):
        value = iota(b, shape, dtype)
    elif math.prod(shape) <= 64 and b.chance(0.6):
        value = table_constant(b, shape, dtype)
    else:
        value = linalg.filled(b, 1 if dtype == "i1" else b.choose(-3, 1, 2), shape, dtype)
    return arith.shrink(b, value, bound)


def scalar(b, dtype, bound=4):
    """A scalar that is known only at run time."""
    source = b.pick(allow_empty=False) if b.chance(0.5) else b.argument((), dtype)
    indices = [arith.index(b, b.rng.randrange(extent)) for extent in source.shape]
    return arith.shrink(b, arith.convert(b, linalg.extract(b, source, indices), dtype), bound)


def ids(b, shape, count):
    """A tensor of positions in [0, count)."""
    dtype = b.choose("i32", "i64")
    if b.chance(0.3):
        return arith.binary(b, "remu", operand(b, shape, dtype), count)
    # Unlike a remainder's, the padding of an argument holds positions out of range.
    return b.argument(shape, dtype, [b.rng.randrange(count) for _ in range(math.prod(shape))])


def run_time_index(b, count):
    """A scalar in [0, count); in a loop, mostly one that changes with each trip."""
    if b.counters and b.chance(0.7):
        return arith.binary(b, "remu", b.choose(*b.counters), count)
    return arith.convert(b, linalg.extract(b, ids(b, (), count), []), "index")
