"""Checks of arguments, made where the mistake is and not later in a worker."""

import operator


def to_int64(value: int, what: str, minimum: int) -> int:
    try:
        value = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {value!r}") from None
    if not minimum <= value < 2**63:
        raise ValueError(f"{what} must be at least {minimum} and less than 2**63, not {value}")
    return value


def check_type(value: object, expected: type, what: str) -> None:
    if not isinstance(value, expected):
        raise TypeError(f"{what} must be a {expected.__name__}, not {value!r}")
