"""Recipes that work element by element, with and without broadcasts."""

import math
from dataclasses import replace

from . import arith, linalg, operands
from .builder import braces, recipe
from .values import join, typed, types


def _pick_number(b, **limits):
    """A tensor whose sums and products with a small one stay exact."""
    x = b.pick(allow_bool=False, **limits)
    return arith.shrink(b, x, b.limit(x.dtype) / 16)


def _binary_kind(b, x):
    if x.dtype == "i1":
        return b.choose("and", "or", "xor")
    bitwise = [] if x.is_float else ["and", "or", "xor"]
    return b.choose("add", "add", "sub", "mul", "mul", "max", "min", *bitwise)


def _broadcast_operand(b, x):
    """An operand and its map: dimensions are left out, stretched or permuted."""
    dims = [dim for dim in range(x.rank) if b.chance(0.7)]
    if b.chance(0.2):
        dims = b.shuffled(dims)
    exprs = ["0" if b.chance(0.2) else dim for dim in dims]
    shape = [1 if expr == "0" else x.shape[expr] for expr in exprs]
    return operands.operand(b, shape, x.dtype, 8), exprs


@recipe(5)
def annotation(b):
    return b.annotate(b.pick())


@recipe(2)
def arith_on_tensors(b):
    x = b.pick()
    x = arith.shrink(b, x, b.limit(x.dtype) / 16)
    return arith.binary(b, _binary_kind(b, x), x, operands.operand(b, x.shape, x.dtype, 8))


@recipe(1)
def conversion(b):
    return arith.convert(b, b.pick(), b.choose(b.number_type(), b.integer_type(), "i1"))


@recipe(1)
def selection(b):
    x = b.pick()
    other = operands.operand(b, x.shape, x.dtype)
    condition = operands.scalar(b, "i1") if b.chance(0.3) else operands.operand(b, x.shape, "i1")
    return arith.select(b, condition, x, other)


@recipe(4)
def generic_with_broadcasts(b):
    x = _pick_number(b)
    inputs = [x, _broadcast_operand(b, x), _broadcast_operand(b, x)]
    captured = operands.scalar(b, x.dtype) if b.chance(0.3) else None

    def body(element, second, third):
        element = arith.binary(b, _binary_kind(b, x), element, second)
        if captured:
            third = arith.binary(b, "mul", third, captured)
        elif x.rank and b.chance(0.3):
            place = arith.convert(b, linalg.position(b, b.rng.randrange(x.rank)), x.dtype)
            third = arith.binary(b, "mul", third, place)
        return arith.binary(b, b.choose("add", "sub", "max"), element, third)

    return linalg.pointwise(b, x.shape, x.dtype, inputs, body)


@recipe(1)
def generic_with_two_results(b):
    """The second result is transposed, and reads its init."""
    x = _pick_number(b)
    loops = list(range(x.rank))
    order = b.shuffled(loops)
    old = operands.operand(b, [x.shape[dim] for dim in order], x.dtype, 8)

    def body(element, other, _, previous):
        return [arith.binary(b, "mul", element, other), arith.binary(b, "sub", previous, element)]

    inputs = [(x, loops), _broadcast_operand(b, x)]
    inits = [(linalg.empty(b, x.shape, x.dtype), loops), (old, order)]
    return linalg.generic(b, x.rank, inputs, inits, body)


@recipe(2)
def named_elementwise(b):
    x = _pick_number(b)
    kind = b.choose("add", "sub", "mul", "max", "min")
    init = x if b.chance(0.3) else linalg.empty(b, x.shape, x.dtype)
    spelling = b.choose("named", "elementwise", "map", "copy", "fill")
    if spelling == "copy":
        return linalg.named(b, "copy", [x], init, x.bound)
    if spelling == "fill":
        scalar = operands.scalar(b, x.dtype)
        return arith.binary(b, kind, x, linalg.named(b, "fill", [scalar], init, scalar.bound))
    if spelling == "elementwise":
        dims = [dim for dim in b.shuffled(range(x.rank)) if b.chance(0.7)]
        y = operands.operand(b, [x.shape[dim] for dim in dims], x.dtype, 8)
        maps = join(linalg.affine_map(x.rank, m) for m in (range(x.rank), dims, range(x.rank)))
        name = {"max": "max_signed", "min": "min_signed"}.get(kind, kind)
        text = (
            f"linalg.elementwise kind=#linalg.elementwise_kind<{name}> indexing_maps = [{maps}] "
            f"$attrs ins({typed([x, y])}) outs({typed([init])}) -> $type"
        )
        return b.emit(text, x.shape, x.dtype, arith.bound_of(kind, x, y))
    y = operands.operand(b, x.shape, x.dtype, 8)
    if spelling == "named":
        return linalg.named(b, kind, [x, y], init, arith.bound_of(kind, x, y))
    signature, lines, [yielded] = linalg.payload(
        b, [x, y, init], lambda lhs, rhs, _: arith.binary(b, kind, lhs, rhs)
    )
    text = f"linalg.map ins({typed([x, y])}) outs({typed([init])}) $attrs ({signature}) "
    return b.emit(text + braces(lines), x.shape, x.dtype, yielded.bound)


@recipe(2)
def explicit_broadcast(b):
    x = b.pick(max_rank=3)
    shape = list(x.shape)
    place = b.rng.randint(0, x.rank)
    shape.insert(place, b.extent(allow_empty=True))
    if b.chance(0.5):
        init = linalg.empty(b, shape, x.dtype)
        text = f"linalg.broadcast ins({typed([x])}) outs({typed([init])}) dimensions = [{place}]"
        return b.emit(f"{text} $attrs", shape, x.dtype, x.bound)
    exprs = [dim for dim in range(len(shape)) if dim != place]
    for index, dim in enumerate(exprs):
        if shape[dim] == 1:
            shape[dim], exprs[index] = b.choose(2, 3, 4), "0"
    return linalg.pointwise(b, shape, x.dtype, [(x, exprs)], lambda element: element)


@recipe(0.5)
def splat(b):
    x = _pick_number(b)
    scalar = operands.scalar(b, x.dtype)
    other = b.emit(f"tensor.splat {scalar} $attrs : $type", x.shape, x.dtype, scalar.bound)
    return arith.binary(b, _binary_kind(b, x), x, other)


def _tosa(b, name, inputs, shape, dtype, bound=0):
    return b.emit(
        f"tosa.{name} {join(inputs)} $attrs : ({types(inputs)}) -> $type", shape, dtype, bound
    )


@recipe(2)
def tosa_with_broadcasts(b):
    x = _pick_number(b, allow_empty=False)
    if not x.is_float:
        x = arith.convert(b, x, "i32")

    def stretched(dtype):
        return operands.operand(b, [1 if b.chance(0.4) else n for n in x.shape], dtype, 8)

    kind = b.choose("add", "sub", "mul", "max", "min", "select", "greater", "abs")
    if kind == "abs":
        return _tosa(b, "abs", [x], x.shape, x.dtype, x.bound)
    pair = b.shuffled([x, stretched(x.dtype)])
    if kind == "greater" and not b.differentiable:
        return _tosa(b, "greater", pair, x.shape, "i1")
    if kind in ("select", "greater"):
        bound = arith.bound_of("max", *pair)
        return _tosa(b, "select", [stretched("i1"), *pair], x.shape, x.dtype, bound)
    bound = arith.bound_of(kind, *pair)
    if kind == "mul":
        pair.append(b.emit('"tosa.const"() <{values = dense<0> : $type}> : () -> $type', [1], "i8"))
    name = {"max": "maximum", "min": "minimum"}.get(kind, kind)
    return _tosa(b, name, pair, x.shape, x.dtype, bound)


@recipe(1, differentiable=False)
def integer_division(b):
    """No real divisor is zero, but padding may be."""
    x = arith.binary(b, "rem", arith.convert(b, b.pick(), "i32"), 1000)
    divisors = b.argument(x.shape, "i32", [b.choose(-3, -1, 1, 2, 5) for _ in range(x.size)])
    name = "arith." + b.choose("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi")
    spelling = b.choose("arith", "generic", "named", "tosa" if x.size else "arith")
    if spelling == "arith":
        return arith.same_type(b, name, [x, divisors])
    if spelling == "named":
        return linalg.named(b, "div", [x, divisors], linalg.empty(b, x.shape, "i32"), 0)
    if spelling == "tosa":
        return _tosa(b, "intdiv", [x, divisors], x.shape, "i32")
    return linalg.pointwise(
        b, x.shape, "i32", [x, divisors], lambda *e: arith.same_type(b, name, e)
    )


def settle(b, x, bound):
    """Makes the rounded result of a smooth function fit for further use."""
    if b.differentiable:
        return replace(x, bound=bound)
    if x.dtype != "f64":
        return x
    # The offset keeps simple fractions away from a step.
    scaled = arith.binary(b, "add", arith.binary(b, "mul", x, 64), 0.318)
    return arith.same_type(b, "math.floor", [scaled], 64 * bound + 1)


@recipe(2)
def smooth_function(b):
    """The last two are not finite at zero, which padding may hold."""
    x = arith.shrink(b, arith.convert(b, b.pick(), b.choose("f64", b.float_type())), 4)
    name, bound = b.choose(("tanh", 1), ("exp", 55), ("cos", 1), ("log", 3), ("rsqrt", 1))
    if name in ("log", "rsqrt"):
        x = arith.binary(b, "add", x, 5)
    if b.chance(0.3):
        result = arith.same_type(b, f"math.{name}", [x], math.inf)
    elif name != "cos" and b.chance(0.4):
        result = linalg.named(b, name, [x], linalg.empty(b, x.shape, x.dtype), math.inf)
    else:
        result = linalg.pointwise(
            b, x.shape, x.dtype, [x], lambda e: arith.same_type(b, f"math.{name}", [e], math.inf)
        )
    return settle(b, result, bound)


@recipe(1)
def float_division(b):
    x = arith.shrink(b, arith.convert(b, b.pick(), "f64"), 64)
    divisor, exprs = _broadcast_operand(b, x)
    inputs = [x, (arith.binary(b, "add", divisor, 9), exprs)]
    result = linalg.pointwise(
        b, x.shape, "f64", inputs, lambda *pair: arith.same_type(b, "arith.divf", pair, math.inf)
    )
    return settle(b, result, x.bound)
