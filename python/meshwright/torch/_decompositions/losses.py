"""Losses. With the softmax taken apart, no device needs a whole row of logits."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import _kernels
from .._private import OpOverload
from .base import DECOMPOSITIONS, aten, decomposes, widen
from .casts import find_narrow

if TYPE_CHECKING:
    from .._recorder import Recorder


class Reduction(enum.IntEnum):
    NONE = 0
    MEAN = 1
    SUM = 2


# Losses with a term for each element or for each row, and their backward ops.
BY_ELEMENT = {
    aten.binary_cross_entropy.default: aten.binary_cross_entropy_backward.default,
    aten.binary_cross_entropy_with_logits.default: None,
    aten.huber_loss.default: aten.huber_loss_backward.default,
    aten.mse_loss.default: aten.mse_loss_backward.default,
    aten.smooth_l1_loss.default: aten.smooth_l1_loss_backward.default,
    aten.soft_margin_loss.default: aten.soft_margin_loss_backward.default,
}
BY_ROW = {
    aten.multi_margin_loss.default: aten.multi_margin_loss_backward.default,
    aten.multilabel_margin_loss_forward.default: aten.multilabel_margin_loss_backward.default,
}


def _take_reduction(op: OpOverload, args: Sequence[Any]) -> tuple[int, list[Any]]:
    """Returns the call's reduction, and its arguments with none in its place."""
    position = _kernels.list_parameters(op).index("reduction")
    return args[position], [*args[:position], Reduction.NONE.value, *args[position + 1 :]]


def _reduce_apart(op: OpOverload, _: Recorder, *args: Any) -> Any:
    reduction, unreduced = _take_reduction(op, args)
    if reduction == Reduction.NONE or not args[0].numel():
        return NotImplemented
    returned = op(*unreduced)
    reduce = torch.mean if reduction == Reduction.MEAN else torch.sum
    return reduce(returned) if torch.is_tensor(returned) else (reduce(returned[0]), *returned[1:])


def _spread_gradient(op: OpOverload, _: Recorder, *args: Any) -> Any:
    reduction, (gradient, x, *rest) = _take_reduction(op, args)
    if reduction == Reduction.NONE or not x.numel():
        return NotImplemented
    shape = x.shape[:-1] if op in BY_ROW.values() else x.shape
    if reduction == Reduction.MEAN:
        gradient = gradient / math.prod(shape)
    return op(gradient.expand(shape), x, *rest)


for _forward, _backward in (BY_ELEMENT | BY_ROW).items():
    DECOMPOSITIONS[_forward] = partial(_reduce_apart, _forward)
    if _backward:
        DECOMPOSITIONS[_backward] = partial(_spread_gradient, _backward)


def _find_logits(recorder: Recorder, log_probabilities: Tensor) -> Tensor | None:
    call = recorder.find_call(log_probabilities, aten._log_softmax.default)
    return call[0] if call and call[0].dim() == 2 and call[1] in (1, -1) else None


def _weigh_labels(
    labels: Tensor, weights: Tensor | None, ignored: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Returns the labels with a harmless one for each that is ignored, and the weight of each."""
    counts = labels != ignored
    labels = torch.where(counts, labels.long(), 0)
    return labels, counts.to(dtype) if weights is None else weights[labels] * counts


def _get_softmax_terms(recorder: Recorder, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns what both passes share: the logits in their narrowest type, and each row's largest
    logit and sum of exponentials."""
    if (value := recorder.get_value(logits)) not in recorder.softmax_terms:
        logits = find_narrow(recorder, logits)
        largest = widen(logits.amax(1))
        total = recorder.record(_kernels.sum_exp, logits, largest)
        recorder.softmax_terms[value] = logits, largest, total
    return recorder.softmax_terms[value]


def _reduce_losses(losses: Tensor, total_weight: Tensor, reduction: int) -> Tensor:
    if reduction == Reduction.NONE:
        return losses
    return losses.sum() / total_weight if reduction == Reduction.MEAN else losses.sum()


@decomposes(aten.nll_loss_forward.default)
def _nll_loss(
    recorder: Recorder, x: Tensor, labels: Tensor, weights: Any, reduction: int, ignored: int
) -> Any:
    if x.dim() != 2 or not x.numel():
        return NotImplemented
    wide = torch.promote_types(x.dtype, torch.float32)
    counts = labels != ignored
    labels, weights = _weigh_labels(labels, weights, ignored, wide)
    if (logits := _find_logits(recorder, x)) is None:
        losses = -recorder.record(_kernels.pick, x, labels)
    else:
        logits, largest, total = _get_softmax_terms(recorder, logits)
        losses = total.log() - (recorder.record(_kernels.pick, logits, labels) - largest)
    total_weight = weights.sum()
    loss = _reduce_losses(torch.where(counts, losses * weights, 0), total_weight, reduction)
    return loss.to(x.dtype), total_weight.to(x.dtype)


@decomposes(aten._log_softmax_backward_data.default)
def _log_softmax_backward(
    recorder: Recorder, gradient: Tensor, output: Tensor, _: int, dtype: torch.dtype
) -> Any:
    call = recorder.find_call(gradient, aten.nll_loss_backward.default)
    logits = _find_logits(recorder, output)
    if not call or logits is None or not logits.numel():
        return NotImplemented
    scale, _, labels, weights, reduction, ignored, total_weight = call
    logits, largest, total = _get_softmax_terms(recorder, logits)
    counts = labels != ignored
    labels, weights = _weigh_labels(labels, weights, ignored, total.dtype)
    scale = widen(scale) / total_weight if reduction == Reduction.MEAN else scale
    scale = torch.where(counts, scale * weights, 0)
    return recorder.record(
        _kernels.cross_entropy_backward, logits, labels, largest, total, scale
    ).to(dtype)


@decomposes(aten.nll_loss2d_forward.default)
def _nll_loss_of_images(
    recorder: Recorder, x: Tensor, labels: Tensor, weights: Any, reduction: int, ignored: int
) -> Any:
    if not x.numel():
        return NotImplemented
    call = aten.nll_loss2d_forward.default, x, labels, weights, Reduction.NONE.value, ignored
    losses, _ = recorder.record_as((recorder.unrecorded(*call)[0], None), *call)
    losses = widen(losses)
    total_weight = _weigh_labels(labels, weights, ignored, losses.dtype)[1].sum()
    return _reduce_losses(losses, total_weight, reduction).to(x.dtype), total_weight.to(x.dtype)


@decomposes(aten._ctc_loss.default, aten._ctc_loss.Tensor)
def _ctc_loss(recorder: Recorder, x: Tensor, *args: Any) -> Any:
    losses = recorder.unrecorded(x.new_empty, x.shape[1])
    return recorder.record_as(losses, _kernels.ctc_loss, x, *args), x.new_empty(0)


@decomposes(aten._ctc_loss_backward.default, aten._ctc_loss_backward.Tensor)
def _ctc_loss_backward(recorder: Recorder, gradient: Tensor, x: Tensor, *args: Any) -> Any:
    like = recorder.unrecorded(x.new_empty, x.shape)
    return recorder.record_as(like, _kernels.ctc_loss_backward, gradient, x, *args[:3], *args[5:])
