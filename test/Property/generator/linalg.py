"""Linalg ops that all recipes share. A map is a list of loop numbers or expressions."""

from . import arith
from .builder import braces
from .values import join, typed, types


def empty(b, shape, dtype, sizes=()):
    return b.emit(f"tensor.empty({join(sizes)}) $attrs : $type", shape, dtype)


def fill(b, scalar, shape):
    return named(b, "fill", [scalar], empty(b, shape, scalar.dtype), scalar.bound)


def filled(b, number, shape, dtype):
    if b.chance(0.3):
        return arith.constant(b, number, dtype, shape)
    return fill(b, arith.constant(b, number, dtype), shape)


def affine_map(loops, exprs):
    dims = join(f"d{loop}" for loop in range(loops))
    results = join(f"d{expr}" if isinstance(expr, int) else expr for expr in exprs)
    return f"affine_map<({dims}) -> ({results})>"


def named(b, name, inputs, init, bound):
    text = f"linalg.{name} $attrs ins({typed(inputs)}) outs({typed([init])}) -> $type"
    return b.emit(text, init.shape, init.dtype, bound)


def payload(b, operands, body):
    """Returns the block's arguments, the ops that `body` writes, and what they yield."""
    elements = [b.declare(None, operand.dtype, operand.bound) for operand in operands]
    with b.region() as lines:
        yielded = body(*elements)
        yielded = yielded if isinstance(yielded, list) else [yielded]
        b.write(f"linalg.yield {typed(yielded)}")
    return join(f"{element}: {element.type}" for element in elements), lines, yielded


def generic(b, loops, inputs, inits, body, bound=None):
    """`inputs` and `inits` are pairs of a value and a map. Returns all results."""
    operands, maps = zip(*inputs, *inits, strict=True)
    signature, lines, yielded = payload(b, operands, body)
    kinds = join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in range(loops))
    outs = operands[len(inputs) :]
    results = [
        b.declare(out.shape, out.dtype, element.bound if bound is None else bound)
        for out, element in zip(outs, yielded, strict=True)
    ]
    ins = f"ins({typed(operands[: len(inputs)])}) " if inputs else ""
    return b.define(
        results,
        f"linalg.generic {{indexing_maps = [{join(affine_map(loops, m) for m in maps)}], "
        f"iterator_types = [{kinds}]$more}} {ins}outs({typed(outs)}) "
        f"{braces([f'^bb0({signature}):', *lines])} -> ({types(outs)})",
    )


def pointwise(b, shape, dtype, inputs, body):
    """A generic with only parallel loops. An input with no map has the identity."""
    loops = list(range(len(shape)))
    inputs = [entry if isinstance(entry, tuple) else (entry, loops) for entry in inputs]
    init = empty(b, shape, dtype)
    return generic(b, len(loops), inputs, [(init, loops)], lambda *e: body(*e[:-1]))[0]


def position(b, loop):
    return b.emit(f"linalg.index {loop} : index", None, "index")


def extract(b, tensor, indices):
    text = f"tensor.extract {tensor}[{join(indices)}] : {tensor.type}"
    return b.emit(text, None, tensor.dtype, tensor.bound)


def branch(b, condition, then, otherwise):
    """An `scf.if` between the lists of values that two functions return."""
    regions, yields = [], []
    for body in (then, otherwise):
        with b.region() as lines:
            yields.append(body())
            b.write(f"scf.yield {typed(yields[-1])}")
        regions.append(braces(lines))
    results = [
        b.declare(x.shape, x.dtype, max(x.bound, y.bound)) for x, y in zip(*yields, strict=True)
    ]
    text = f"scf.if {condition} -> ({types(results)}) {' else '.join(regions)} $attrs"
    return b.define(results, text)
