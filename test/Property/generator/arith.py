"""Arithmetic on scalars and, element by element, on tensors."""

import math

from .values import is_float, join, literal

# The op for floats, the op for integers, and the result's bound.
BINARY = {
    "add": ("addf", "addi", sum),
    "sub": ("subf", "subi", sum),
    "mul": ("mulf", "muli", math.prod),
    "max": ("maximumf", "maxsi", max),
    "min": ("minimumf", "minsi", max),
    "other_max": ("maxnumf", "maxui", max),
    "other_min": ("minnumf", "minui", max),
    "rem": ("remf", "remsi", lambda bounds: bounds[1] - 1),
    "remu": (None, "remui", max),
    "and": (None, "andi", max),
    "or": (None, "ori", max),
    "xor": (None, "xori", max),
}


def constant(b, number, dtype, shape=None):
    text = literal(number, dtype)
    if shape is not None:
        return b.emit(f"arith.constant $attrs dense<{text}> : $type", shape, dtype, abs(number))
    suffix = "" if dtype == "i1" else " : $type"
    return b.emit(f"arith.constant {text}{suffix}", None, dtype, abs(number))


def index(b, number):
    return constant(b, number, "index")


def _match(b, operand, other):
    """Lets a Python number stand for a constant."""
    if isinstance(operand, int | float):
        return constant(b, operand, other.dtype, other.shape)
    return operand


def op_name(kind, dtype):
    return f"arith.{BINARY[kind][not is_float(dtype)]}"


def bound_of(kind, *operands):
    return BINARY[kind][2]([operand.bound for operand in operands])


def same_type(b, name, operands, bound=0):
    first = operands[0]
    return b.emit(f"{name} {join(operands)} $attrs : $type", first.shape, first.dtype, bound)


def binary(b, kind, x, y):
    y = _match(b, y, x)
    return same_type(b, op_name(kind, x.dtype), [x, y], bound_of(kind, x, y))


def compare(b, predicate, x, y):
    """`predicate` is eq, ne, lt, le, gt or ge."""
    y = _match(b, y, x)
    if x.is_float:
        name = f"cmpf {'u' if predicate == 'ne' else 'o'}{predicate}"
    else:
        name = f"cmpi {'' if predicate in ('eq', 'ne') else 's'}{predicate}"
    return b.emit(f"arith.{name}, {x}, {y} $attrs : {x.type}", x.shape, "i1")


def is_positive(b, x):
    # A structural zero, as from padding, must not sit on a derivative's jump.
    return compare(b, "gt", x, 0.318 if x.is_float and b.differentiable else 0)


def select(b, condition, x, y):
    y = _match(b, y, x)
    prefix = "" if condition.shape is None else f"{condition.type}, "
    text = f"arith.select {condition}, {x}, {y} $attrs : {prefix}$type"
    return b.emit(text, x.shape, x.dtype, max(x.bound, y.bound))


def shrink(b, x, bound):
    """Something that depends on all of `x`, and is within `bound`."""
    if not x.is_float or x.bound <= bound:
        return x
    if b.differentiable:
        return same_type(b, "math.sin", [x], 1)
    # A remainder, unlike a clamp, still shows an error in `x`.
    return binary(b, "rem", x, next(m for m in (13, 7, 5, 3, 2) if m - 1 <= bound))


def _cast(b, name, x, dtype, bound=0):
    return b.emit(f"arith.{name} {x} $attrs : {x.type} to $type", x.shape, dtype, bound)


def convert(b, x, dtype):
    """`x` in another type, changed as far as needed to be exact there."""
    if x.dtype == dtype:
        return x
    if dtype == "i1":
        return is_positive(b, x)
    if x.dtype == "i1":
        if dtype == "index":
            return _cast(b, "index_castui", x, dtype)
        return _cast(b, "uitofp" if is_float(dtype) else "extui", x, dtype, 1)
    if not x.is_float and is_float(dtype):
        if x.dtype == "index":
            x = convert(b, x, "i32")
        return _cast(b, "sitofp", binary(b, "rem", x, 7), dtype, 6)
    if "index" in (x.dtype, dtype):
        return _cast(b, "index_cast", convert(b, x, "i32") if x.is_float else x, dtype)
    if x.is_float and not is_float(dtype):
        if b.differentiable:
            return convert(b, is_positive(b, x), dtype)
        return _cast(b, "fptosi", shrink(b, x, 2 ** (int(dtype[1:]) - 2)), dtype)

    source, target = (int(name.lstrip("bfi")) for name in (x.dtype, dtype))
    if not x.is_float:
        return _cast(b, "extsi" if source < target else "trunci", x, dtype)
    if source == target:
        return convert(b, convert(b, x, "f32"), dtype)
    x = shrink(b, x, b.limit(dtype))
    return _cast(b, "extf" if source < target else "truncf", x, dtype, x.bound)
