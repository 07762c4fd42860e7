"""Recipes that read a table at computed positions."""

import math

from . import arith, linalg, operands
from .builder import recipe
from .values import types


def _pick_table(b, **limits):
    return b.pick(min_rank=1, allow_empty=False, **limits)


def _to_position(b, element, extent):
    """Unguarded, clamped as by JAX, or asserted as by PyTorch."""
    position = arith.convert(b, element, "index")
    guard = b.choose("none", "clamp", "assert")
    if guard == "clamp":
        return arith.binary(b, "min", arith.binary(b, "max", position, 0), extent - 1)
    if guard == "assert":
        for check in (
            arith.compare(b, "lt", position, extent),
            arith.compare(b, "ge", position, 0),
        ):
            b.write(f'cf.assert {check}, "index out of range"')
    return position


@recipe(1.5)
def gather(b):
    table = _pick_table(b)
    dims = sorted(b.shuffled(range(table.rank))[: b.choose(1, 1, 2)])
    batch = [b.choose(1, 2, 3, 5) for _ in range(b.choose(1, 1, 2))]
    coordinates = [b.rng.randrange(table.shape[d]) for _ in range(math.prod(batch)) for d in dims]
    ids = b.argument([*batch, len(dims)], b.choose("i32", "i64"), coordinates)
    rest = [1 if dim in dims else extent for dim, extent in enumerate(table.shape)]
    if table.rank > 2 or b.chance(0.5):
        rest = [extent for dim, extent in enumerate(rest) if dim not in dims]
    text = f"tensor.gather {table}[{ids}] gather_dims({dims}) $attrs : "
    text += f"({types([table, ids])}) -> $type"
    return b.emit(text, batch + rest, table.dtype, table.bound)


@recipe(3)
def embedding(b):
    """Replaces one dimension of the table by those of the ids, or sums over them."""
    table = _pick_table(b, max_rank=3)
    dim = b.rng.randrange(table.rank)
    batch = [b.choose(1, 2, 3, 4, 7) for _ in range(b.choose(0, 1, 1, 2))]
    ids = operands.ids(b, batch, table.shape[dim])
    shape = [*table.shape[:dim], *batch, *table.shape[dim + 1 :]]
    id_loops = list(range(dim, dim + len(batch)))
    row_loops = [loop for loop in range(len(shape)) if loop not in id_loops]
    is_bag = batch and table.dtype != "i1" and b.chance(0.25)
    if is_bag:
        table = arith.shrink(b, table, b.limit(table.dtype) / 64)

    def look_up(element):
        indices = [linalg.position(b, loop) for loop in row_loops]
        indices.insert(dim, _to_position(b, element, table.shape[dim]))
        return linalg.extract(b, table, indices)

    if not is_bag:
        return linalg.pointwise(b, shape, table.dtype, [(ids, id_loops)], look_up)
    kind = b.choose("add", "max")
    init = operands.operand(b, [shape[loop] for loop in row_loops], table.dtype, 4)
    return linalg.generic(
        b,
        len(shape),
        [(ids, id_loops)],
        [(init, row_loops)],
        lambda element, running: arith.binary(b, kind, running, look_up(element)),
        ids.size * table.bound + 4,
    )


@recipe(2)
def take_along_axis(b):
    """The body may go on computing: with an input, or with a second table."""
    table = _pick_table(b)
    table = arith.shrink(b, table, b.limit(table.dtype) / 8)
    dim = b.rng.randrange(table.rank)
    shape = [*table.shape[:dim], b.choose(1, 2, 3, 5), *table.shape[dim + 1 :]]
    ids = operands.ids(b, shape, table.shape[dim])
    sequel = "none" if table.dtype == "i1" else b.choose("none", "none", "input", "table")
    other = operands.operand(b, shape if sequel == "input" else [table.shape[dim]], table.dtype, 4)

    def body(element, *extra):
        indices = [linalg.position(b, loop) for loop in range(table.rank)]
        indices[dim] = _to_position(b, element, table.shape[dim])
        found = linalg.extract(b, table, indices)
        if sequel == "none":
            return found
        second = extra[0] if extra else linalg.extract(b, other, [indices[dim]])
        return arith.binary(b, b.choose("add", "mul", "max"), found, second)

    return linalg.pointwise(b, shape, table.dtype, [ids, *[other] * (sequel == "input")], body)


@recipe(1)
def lookup_by_position(b):
    """Rolls or reverses a dimension, with no ids."""
    table = _pick_table(b)
    dim = b.rng.randrange(table.rank)
    extent = table.shape[dim]

    def body():
        indices = [linalg.position(b, loop) for loop in range(table.rank)]
        if b.chance(0.5):
            indices[dim] = arith.binary(b, "sub", arith.index(b, extent - 1), indices[dim])
        else:
            moved = arith.binary(b, "add", indices[dim], b.rng.randrange(extent))
            indices[dim] = arith.binary(b, "remu", moved, extent)
        return linalg.extract(b, table, indices)

    return linalg.pointwise(b, table.shape, table.dtype, [], body)
