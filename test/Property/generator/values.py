"""SSA values, and what is known about the numbers that they hold."""

import math
from dataclasses import dataclass, field

# Up to these magnitudes every integer is exact, so sums agree in any order.
EXACT_LIMITS = {"bf16": 2**8, "f16": 2**11, "f32": 2**24, "f64": 2**30}


def is_float(dtype):
    return dtype in EXACT_LIMITS


def tensor_type(shape, dtype):
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{dtype}>"


def join(items):
    return ", ".join(map(str, items))


@dataclass(frozen=True)
class Value:
    name: str
    # None for a scalar. A dynamic extent is "?".
    shape: tuple | None
    dtype: str
    # No element of a float is larger in magnitude. Infinity marks a value that may
    # be rounded, from which nothing more is computed. Integers wrap, and ignore it.
    bound: float = field(default=0, compare=False)

    def __str__(self):
        return self.name

    @property
    def type(self):
        return self.dtype if self.shape is None else tensor_type(self.shape, self.dtype)

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return math.prod(self.shape)

    @property
    def is_float(self):
        return is_float(self.dtype)


def types(values):
    return join(value.type for value in values)


def typed(values):
    """As in Linalg's operand lists: `%a, %b : f32, f32`."""
    return f"{join(values)} : {types(values)}"


def literal(number, dtype):
    if dtype == "i1":
        return "true" if number else "false"
    if not is_float(dtype):
        return str(number)
    if math.isfinite(number):
        return f"{number:.17e}" if number % 1 else f"{number:.1f}"
    infinity, nan, minus_infinity = {
        "bf16": ("0x7F80", "0x7FC0", "0xFF80"),
        "f16": ("0x7C00", "0x7E00", "0xFC00"),
        "f32": ("0x7F800000", "0x7FC00000", "0xFF800000"),
        "f64": ("0x7FF0000000000000", "0x7FF8000000000000", "0xFFF0000000000000"),
    }[dtype]
    return nan if math.isnan(number) else infinity if number > 0 else minus_infinity
