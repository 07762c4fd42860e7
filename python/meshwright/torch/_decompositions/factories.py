"""Ops that read nothing of an operand but its type, so that it need not be gathered or kept."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .._graph import get_order, invert
from .._private import OpOverload
from .base import DECOMPOSITIONS, aten, decomposes

if TYPE_CHECKING:
    from .._recorder import Recorder


_FACTORIES = {
    aten.new_empty.default: aten.empty.memory_format,
    aten.new_full.default: aten.full.default,
    aten.new_ones.default: aten.ones.default,
    aten.new_zeros.default: aten.zeros.default,
}


def _make_new(op: OpOverload, _: Recorder, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return op(*args, dtype=kwargs.get("dtype") or x.dtype, device=kwargs.get("device") or x.device)


DECOMPOSITIONS.update({new: partial(_make_new, op) for new, op in _FACTORIES.items()})


_LIKE = {
    aten.empty_like.default: aten.new_empty,
    aten.full_like.default: aten.new_full,
    aten.ones_like.default: aten.new_ones,
    aten.zeros_like.default: aten.new_zeros,
}


def _make_like(op: OpOverload, recorder: Recorder, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    like = recorder.unrecorded(op, x, *args, **kwargs)
    order = get_order(like)
    made = _LIKE[op](
        x, [x.shape[dim] for dim in order], *args, dtype=like.dtype, device=like.device
    )
    return made.permute(invert(order))


DECOMPOSITIONS.update({op: partial(_make_like, op) for op in _LIKE})


@decomposes(aten.new_empty_strided.default)
def _new_empty_strided(_: Recorder, x: Tensor, shape: Any, strides: Any, **kwargs: Any) -> Tensor:
    order = sorted(range(len(shape)), key=lambda dim: -strides[dim])
    return x.new_empty([shape[dim] for dim in order], **kwargs).permute(invert(order))


@decomposes(aten.native_dropout.default)
def _dropout(_: Recorder, x: Tensor, probability: float, train: bool | None) -> Any:
    if probability > 0 and train is not False:
        return NotImplemented
    return x.clone(), torch.ones_like(x, dtype=torch.bool)


@decomposes(aten._efficientzerotensor.default)
def _zeros(_: Recorder, shape: Sequence[int], **kwargs: Any) -> Any:
    """Its result would have no memory that a collective could send."""
    return aten.zeros(shape, **kwargs)
