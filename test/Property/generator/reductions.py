"""Recipes that reduce: by one combiner, by several, by selection, and softmax."""

import math
from dataclasses import replace

from . import arith, linalg, operands
from .builder import braces, recipe
from .elementwise import settle
from .values import typed


def _split_dims(b, x):
    """The dimensions to reduce and to keep."""
    reduced = sorted(b.shuffled(range(x.rank))[: b.choose(1, 1, 1, 2, 2, 4)])
    return reduced, [dim for dim in range(x.rank) if dim not in reduced]


def _prepare_terms(b, x, kind, count):
    """Returns terms whose reduction is exact, and its bound."""
    if kind in ("add", "sub"):
        if 4 * count > b.limit(x.dtype):
            x = arith.convert(b, x, "f32")
        x = arith.shrink(b, x, (b.limit(x.dtype) - 4) / max(count, 1))
        return x, count * x.bound + 4
    if kind != "mul":
        return x, max(x.bound, 4)
    if x.is_float and b.differentiable:
        return arith.same_type(b, "math." + ("sin" if count < 5 else "cos"), [x], 1), 4
    # Factors that neither vanish nor overflow.
    large = 3 if not x.is_float else 2 if 4 * 2**count <= b.limit(x.dtype) else 1
    factors = arith.select(
        b, arith.is_positive(b, x), arith.constant(b, large, x.dtype, x.shape), -1
    )
    return factors, 4 * large**count if x.is_float else 0


def _start(b, kind, shape, dtype, count):
    """The neutral element, another constant, or a tensor that must count once."""
    if b.chance(0.4):
        return operands.operand(b, shape, dtype, 4)
    if dtype == "i1":
        return linalg.filled(b, b.choose(0, 1), shape, dtype)
    number = {"mul": 1, "max": -100, "min": 100, "and": -1}.get(kind, 0)
    if abs(number) == 100 and dtype[0] != "i":
        number = number * math.inf if count else 0
    return linalg.filled(b, b.choose(number, number, number, -2, 3), shape, dtype)


def _kind(b, x):
    if x.dtype == "i1":
        return b.choose("and", "or", "xor", "other_max", "max")
    bitwise = [] if x.is_float else ["and", "or", "xor"]
    return b.choose(
        *["add"] * 4, "sub", "mul", "max", "max", "min", "other_max", "other_min", *bitwise
    )


def _wrap(b, scalar):
    """StableHLO's lowering passes scalars through tensors of rank 0."""
    box = b.declare((), scalar.dtype, scalar.bound)
    b.define([box], f"tensor.from_elements {scalar} : {box.type}")
    return linalg.extract(b, box, [])


def _combine(b, kind, running, element):
    if b.chance(0.15):
        running, element = _wrap(b, running), _wrap(b, element)
    if kind in ("max", "min") and element.dtype != "i1" and b.chance(0.3):
        wins = arith.compare(b, "gt" if kind == "max" else "lt", element, running)
        return arith.select(b, wins, element, running)
    pair = [running, element]
    return arith.binary(b, kind, *(pair if kind == "sub" else b.shuffled(pair)))


def _reduce(b, inputs, inits, reduced, body, bound):
    """`linalg.reduce`, or a generic with its loops in any order."""
    rank = inputs[0].rank
    if b.chance(0.6):
        loops = b.shuffled(range(rank))
        kept = [loop for dim, loop in enumerate(loops) if dim not in reduced]
        ins, outs = [(x, loops) for x in inputs], [(init, kept) for init in inits]
        return linalg.generic(b, rank, ins, outs, body, bound)
    signature, lines, _ = linalg.payload(b, [*inputs, *inits], body)
    return b.define(
        [b.declare(init.shape, init.dtype, bound) for init in inits],
        f"linalg.reduce ins({typed(inputs)}) outs({typed(inits)}) dimensions = {reduced} "
        f"$attrs ({signature}) {braces(lines)}",
    )


@recipe(6)
def reduction(b):
    """One result, or two with combiners of their own."""
    x = b.pick(min_rank=1)
    reduced, kept = _split_dims(b, x)
    count = math.prod(x.shape[dim] for dim in reduced)
    kinds = [_kind(b, x) for _ in range(b.choose(1, 1, 1, 2))]
    terms, bounds = zip(*(_prepare_terms(b, x, kind, count) for kind in kinds), strict=True)
    shape = [x.shape[dim] for dim in kept]
    inits = [_start(b, k, shape, t.dtype, count) for k, t in zip(kinds, terms, strict=True)]

    def body(*elements):
        return [_combine(b, k, elements[len(kinds) + i], elements[i]) for i, k in enumerate(kinds)]

    results = _reduce(b, terms, inits, reduced, body, 0)
    return [replace(result, bound=bound) for result, bound in zip(results, bounds, strict=True)]


@recipe(1)
def reduction_keeping_dims(b):
    """PyTorch's spelling: the result's map holds a 0 for each reduced dimension."""
    x = b.pick(min_rank=1, allow_empty=False)
    reduced, _ = _split_dims(b, x)
    count = math.prod(x.shape[dim] for dim in reduced)
    kind = _kind(b, x)
    x, bound = _prepare_terms(b, x, kind, count)
    exprs = ["0" if dim in reduced else dim for dim in range(x.rank)]
    init = _start(b, kind, [1 if e == "0" else x.shape[e] for e in exprs], x.dtype, count)
    return linalg.generic(
        b,
        x.rank,
        [(x, range(x.rank))],
        [(init, exprs)],
        lambda element, running: _combine(b, kind, running, element),
        bound,
    )


@recipe(0.5, differentiable=False)
def ordered_fold(b):
    """Not associative, so the reduced dimension must stay whole."""
    x = arith.convert(b, b.pick(min_rank=1), "i32")
    dim = b.rng.randrange(x.rank)
    init = operands.operand(b, x.shape[:dim] + x.shape[dim + 1 :], "i32")

    def body(element, running):
        return arith.binary(b, "add", arith.binary(b, "mul", running, 3), element)

    return _reduce(b, [x], [init], [dim], body, 0)


@recipe(0.7, differentiable=False)
def extremum_with_nans(b):
    x = arith.convert(b, b.pick(min_rank=1), b.float_type())
    odd = arith.constant(b, b.choose(math.nan, math.nan, math.inf, -math.inf), x.dtype, x.shape)
    x = arith.select(b, arith.compare(b, "eq", x, b.choose(-1, 2)), odd, x)
    reduced, kept = _split_dims(b, x)
    kind = b.choose("max", "min", "other_max", "other_min")
    start = -math.inf if "max" in kind else math.inf
    init = linalg.filled(b, start, [x.shape[dim] for dim in kept], x.dtype)
    return _reduce(b, [x], [init], reduced, lambda *e: arith.binary(b, kind, *e), math.inf)


@recipe(2, differentiable=False)
def arg_extremum(b):
    """Inputs are small integers, so there are many ties."""
    x = b.pick(min_rank=1, allow_empty=False, allow_bool=False)
    dim = b.rng.randrange(x.rank)
    shape = x.shape[:dim] + x.shape[dim + 1 :]
    kind, beats = b.choose(("max", "gt"), ("min", "lt"))
    index_type = b.choose("i32", "i64")
    inits = [
        _start(b, kind, shape, x.dtype, x.shape[dim]),
        linalg.filled(b, b.choose(0, 0, -1, 2), shape, index_type),
    ]
    bound = max(x.bound, 4)

    def count():
        return arith.convert(b, linalg.position(b, dim), index_type)

    def as_pytorch(value, best, best_index):
        wins = arith.compare(b, b.choose(beats, beats, beats[0] + "e"), value, best)
        return [arith.binary(b, kind, value, best), arith.select(b, wins, count(), best_index)]

    def as_jax(value, index, best, best_index):
        wins = arith.compare(b, beats, best, value)
        stays = arith.binary(b, "or", wins, arith.compare(b, "ne", best, best))
        is_earlier = arith.compare(b, b.choose("lt", "lt", "gt"), best_index, index)
        on_tie = arith.binary(b, "and", arith.compare(b, "eq", best, value), is_earlier)
        index_stays = arith.binary(b, "or", stays, on_tie)
        return [
            arith.select(b, stays, best, value),
            arith.select(b, index_stays, best_index, index),
        ]

    if b.chance(0.5):
        loops = list(range(x.rank))
        outs = [(init, loops[:dim] + loops[dim + 1 :]) for init in inits]
        return linalg.generic(b, x.rank, [(x, loops)], outs, as_pytorch, bound)
    if b.chance(0.7):
        indices = linalg.pointwise(b, x.shape, index_type, [], count)
    else:
        indices = operands.operand(b, x.shape, index_type)
    return _reduce(b, [x, indices], inits, [dim], as_jax, bound)


@recipe(1.5)
def softmax(b):
    x = b.pick(min_rank=1, allow_empty=False)
    x = arith.shrink(b, arith.convert(b, x, b.choose("f64", b.float_type())), 12)
    init = linalg.empty(b, x.shape, x.dtype)
    text = (
        f"linalg.softmax $attrs dimension({b.rng.randrange(x.rank)}) "
        f"ins({typed([x])}) outs({typed([init])}) -> $type"
    )
    return settle(b, b.emit(text, x.shape, x.dtype, math.inf), 1)
