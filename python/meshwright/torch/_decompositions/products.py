"""Products.

PyTorch merges leading dimensions to call them, and of a merged dimension only the major part can
be split: not both the batch and the sequence, or the batch and the heads.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import _kernels
from .base import DECOMPOSITIONS, VIEWS, aten, decomposes

if TYPE_CHECKING:
    from .._recorder import Recorder


def _unflatten(recorder: Recorder, x: Tensor) -> Tensor | None:
    """Returns the tensor whose leading dimensions were merged into the first of `x`."""
    if (call := recorder.find_call(x, aten.transpose.int)) and {call[1] % 3, call[2] % 3} == {1, 2}:
        source = _unflatten(recorder, call[0]) if x.dim() == 3 else None
        return None if source is None else source.transpose(-1, -2)
    call, kept = recorder.find_call(x, *VIEWS), x.dim() - 1
    if not call or call[0].dim() <= x.dim() or call[0].shape[-kept:] != x.shape[1:]:
        return None
    return call[0]


def _unflatten_both(recorder: Recorder, lhs: Tensor, rhs: Tensor) -> list[Tensor] | None:
    """The same for two tensors whose first dimensions run alike, if either was merged."""
    sources = _unflatten(recorder, lhs), _unflatten(recorder, rhs)
    leading = next((s.shape[: 1 - lhs.dim()] for s in sources if s is not None), None)
    if leading is None:
        return None
    return [
        source
        if source is not None and source.shape[: len(leading)] == leading
        else x.reshape(*leading, *x.shape[1:])
        for source, x in zip(sources, (lhs, rhs), strict=True)
    ]


@decomposes(aten.mm.default)
def _mm(recorder: Recorder, lhs: Tensor, rhs: Tensor) -> Any:
    if (source := _unflatten(recorder, lhs)) is not None:
        return recorder.record(_kernels.linear, source, rhs).flatten(0, -2)
    call = recorder.find_call(lhs, aten.t.default)
    if call and (sources := _unflatten_both(recorder, call[0], rhs)):
        return recorder.record(_kernels.linear_weight_gradient, *sources)
    return NotImplemented


@decomposes(aten.bmm.default)
def _bmm(recorder: Recorder, lhs: Tensor, rhs: Tensor) -> Any:
    if sources := _unflatten_both(recorder, lhs, rhs):
        return recorder.record(_kernels.batched_matmul, *sources).flatten(0, -3)
    return NotImplemented


def _add_product(
    multiply: Callable[[Tensor, Tensor], Tensor],
    recorder: Recorder,
    bias: Tensor,
    lhs: Tensor,
    rhs: Tensor,
    beta: Any = 1,
    alpha: Any = 1,
) -> Any:
    """The bias must count once, however the sum is split."""
    product = multiply(lhs, rhs)
    source = _unflatten(recorder, product) if max(bias.dim(), 1) < product.dim() else None
    result = product if source is None else source
    if alpha != 1:
        result = result * alpha
    if beta != 0:
        result = torch.add(result, bias, alpha=beta)
    return result.reshape(product.shape)


_WITH_BIAS = {
    aten.addbmm.default: lambda lhs, rhs: aten.bmm(lhs, rhs).sum(0, dtype=lhs.dtype),
    aten.addmm.default: aten.mm,
    aten.addmv.default: aten.mv,
    aten.baddbmm.default: aten.bmm,
}
DECOMPOSITIONS.update({op: partial(_add_product, plain) for op, plain in _WITH_BIAS.items()})


@decomposes(aten.sum.dim_IntList)
def _sum(recorder: Recorder, x: Tensor, dims: Any, keep: bool, **kwargs: Any) -> Any:
    """The gradient of a bias."""
    source = _unflatten(recorder, x) if x.dim() == 2 and dims == [0] else None
    if source is None:
        return NotImplemented
    total = aten.sum(source, list(range(source.dim() - 1)), **kwargs)
    return total.view(1, -1) if keep else total


@decomposes(aten.convolution_backward.default)
def _convolution_backward(recorder: Recorder, gradient: Tensor, *args: Any) -> Any:
    """The bias's gradient is no sum over the input's channels, as the other two can be."""
    *rest, (of_input, of_weight, of_bias) = args
    if not of_bias:
        return NotImplemented
    others = None, None
    if of_input or of_weight:
        others = aten.convolution_backward(gradient, *rest, [of_input, of_weight, False])[:2]
    return *others, gradient.sum([0, *range(2, gradient.dim())])


@decomposes(aten._grouped_mm.default)
def _grouped_mm(
    recorder: Recorder, lhs: Tensor, rhs: Tensor, ends: Any, bias: Any, dtype: Any
) -> Any:
    """Fake tensors refuse types that the real op takes."""
    if ends is None or bias is not None or dtype not in (None, lhs.dtype):
        return NotImplemented
    if lhs.dtype != rhs.dtype:
        raise TypeError(f"grouped_mm cannot multiply {lhs.dtype} by {rhs.dtype}")
    groups = ends.shape if lhs.dim() == rhs.dim() else ()
    result = recorder.unrecorded(lhs.new_empty, *groups, lhs.shape[-2], rhs.shape[-1])
    return recorder.record_as(result, _kernels.grouped_mm, lhs, rhs, ends)
