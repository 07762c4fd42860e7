"""The table of decompositions."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import torch

from .. import _private
from .._private import OpOverload

aten = torch.ops.aten
Decomposition: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Decomposition)

DECOMPOSITIONS: dict[OpOverload, Decomposition] = {}
VIEWS = (aten.view.default, aten._unsafe_view.default)


def decomposes(*ops: OpOverload) -> Callable[[F], F]:
    def register(function: F) -> F:
        DECOMPOSITIONS.update(dict.fromkeys(ops, function))
        return function

    return register


def use_pytorchs(*ops: OpOverload) -> None:
    for op, function in _private.get_decompositions(ops).items():
        DECOMPOSITIONS[op] = lambda _, *args, call=function, **kwargs: call(*args, **kwargs)


def widen(x: torch.Tensor) -> torch.Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))
