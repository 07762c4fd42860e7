"""Ops that read or write at computed positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import _kernels
from .base import aten, decomposes, use_pytorchs

if TYPE_CHECKING:
    from .._recorder import Recorder


use_pytorchs(aten._unsafe_masked_index.default, aten._unsafe_masked_index_put_accumulate.default)


@decomposes(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(recorder: Recorder, x: Tensor, indices: Any, values: Tensor, adds: bool) -> Any:
    """Onto zeros, each device can add its own part of the values."""
    is_sum = adds and x.is_floating_point() and recorder.find_call(x, aten.zeros.default)
    if not is_sum:
        return NotImplemented
    return recorder.record(_kernels.index_sum, list(x.shape), indices, values)


@decomposes(aten.index_add.default)
def _index_add(
    recorder: Recorder, x: Tensor, dim: int, index: Tensor, values: Tensor, alpha: Any = 1
) -> Any:
    if alpha != 1 or not x.is_floating_point() or not recorder.find_call(x, aten.zeros.default):
        return NotImplemented
    return recorder.record(_kernels.select_sum, list(x.shape), dim, index, values)


@decomposes(aten.masked_select.default)
def _masked_select(_: Recorder, x: Tensor, mask: Tensor) -> Tensor:
    """The shape depends on the mask alone, which may be known where `x` is not."""
    x, mask = torch.broadcast_tensors(x, mask)
    return aten.index(x.unsqueeze(0), mask.unsqueeze(0).nonzero().unbind(1))


@decomposes(aten.index.Tensor)
def _index(_: Recorder, x: Tensor, indices: Sequence[Tensor | None]) -> Any:
    """Finding the positions in a mask is an op of its own, whose shape depends on the data."""
    expanded: list[Tensor | None] = []
    for index in indices:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        expanded += index.nonzero().unbind(1) if index is not None and is_mask else [index]
    if all(new is old for new, old in zip(expanded, indices, strict=False)):
        return NotImplemented
    return aten.index(x, expanded)
