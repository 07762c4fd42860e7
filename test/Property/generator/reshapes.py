"""Recipes that rearrange elements."""

import math

from . import linalg
from .builder import recipe
from .values import typed


def _factorize(b, extent):
    if b.chance(0.3):
        return [extent]
    major = b.choose(*[d for d in range(1, extent + 1) if extent % d == 0] or [0, 2])
    return [major, *_factorize(b, extent // major if major else 3)]


def _expanded_shape(b, shape):
    """The factors of each extent, with a modest rank in all."""
    while True:
        parts = [_factorize(b, extent) for extent in shape]
        if sum(map(len, parts)) <= max(len(shape), 5):
            return parts


def _groups(sizes):
    return [list(range(sum(sizes[:i]), sum(sizes[: i + 1]))) for i in range(len(sizes))]


@recipe(3)
def expand(b):
    x = b.pick()
    parts = _expanded_shape(b, x.shape)
    shape = [extent for part in parts for extent in part] or [1] * b.choose(1, 2)
    groups = _groups([len(part) for part in parts])
    if len(shape) == x.rank:
        return x
    text = f"tensor.expand_shape {x} {groups} output_shape {shape} $attrs : {x.type} into $type"
    return b.emit(text, shape, x.dtype, x.bound)


@recipe(3)
def collapse(b):
    x = b.pick(min_rank=2, max_rank=6)
    cuts = sorted(b.rng.sample(range(1, x.rank), b.rng.randint(max(x.rank - 3, 0), x.rank - 2)))
    groups = [list(range(*ends)) for ends in zip([0, *cuts], [*cuts, x.rank], strict=True)]
    if x.size == 1 and b.chance(0.5):
        groups = []
    shape = [math.prod(x.shape[dim] for dim in group) for group in groups]
    text = f"tensor.collapse_shape {x} {groups} $attrs : {x.type} into $type"
    return b.emit(text, shape, x.dtype, x.bound)


@recipe(1.5)
def reshape(b):
    x = b.pick(min_rank=1, max_rank=6, allow_empty=False)
    kept = b.rng.randrange(x.rank)
    shape = [*x.shape[:kept], *_expanded_shape(b, [math.prod(x.shape[kept:])])[0]]
    if len(shape) > 5:
        shape = [x.size]
    if b.chance(0.7):
        sizes = b.emit(f"arith.constant dense<{shape}> : $type", [len(shape)], "i64")
        text = f"tensor.reshape {x}({sizes}) $attrs : ({x.type}, {sizes.type}) -> $type"
        return b.emit(text, shape, x.dtype, x.bound)
    values = f"dense<{shape}> : tensor<{len(shape)}xindex>"
    text = f"tosa.const_shape {{values = {values}}} : () -> $type"
    sizes = b.emit(text, None, f"!tosa.shape<{len(shape)}>")
    text = f"tosa.reshape {x}, {sizes} $attrs : ({x.type}, {sizes.type}) -> $type"
    return b.emit(text, shape, x.dtype, x.bound)


@recipe(2)
def transpose(b):
    x = b.pick(min_rank=2, max_rank=6)
    order = b.shuffled(range(x.rank))
    shape = [x.shape[dim] for dim in order]
    if b.chance(0.5):
        exprs = [order.index(dim) for dim in range(x.rank)]
        return linalg.pointwise(b, shape, x.dtype, [(x, exprs)], lambda element: element)
    init = linalg.empty(b, shape, x.dtype)
    text = f"linalg.transpose ins({typed([x])}) outs({typed([init])}) permutation = {order} $attrs"
    return b.emit(text, shape, x.dtype, x.bound)


@recipe(1.5)
def copy_through_map(b):
    """Reverses, repeats, tiles, strides or shifts a dimension, or takes a diagonal."""
    x = b.pick(min_rank=1, allow_empty=False)
    dim = b.rng.randrange(x.rank)
    extent = x.shape[dim]
    exprs, shape = list(range(x.rank)), list(x.shape)
    options = [
        (f"{extent - 1} - d{dim}", extent),
        (f"d{dim} floordiv 2", 2 * extent),
        (f"d{dim} mod {extent}", 2 * extent),
        (f"d{dim} * 2", (extent + 1) // 2),
        (f"d{dim} + {extent // 2}", extent - extent // 2),
    ]
    exprs[dim], shape[dim] = b.choose(*options)
    if x.rank >= 2 and x.shape[-1] == x.shape[-2]:
        exprs, shape = [*range(x.rank - 1), x.rank - 2], x.shape[:-1]
    return linalg.pointwise(b, shape, x.dtype, [(x, exprs)], lambda element: element)
