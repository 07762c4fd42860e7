"""Spells an op with others of PyTorch's where it could not be split as it stands.

Each function gets the recorder and the op's arguments, and may return `NotImplemented`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import torch
from torch import Tensor

from . import _kernels, _private
from ._graph import get_order, invert
from ._private import OpOverload

if TYPE_CHECKING:
    from ._recorder import Recorder

aten = torch.ops.aten
Decomposition: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Decomposition)

DECOMPOSITIONS: dict[OpOverload, Decomposition] = {}

_VIEWS = (aten.view.default, aten._unsafe_view.default)
_NONE, _MEAN, _SUM = range(3)


def _decomposes(*ops: OpOverload) -> Callable[[F], F]:
    def register(function: F) -> F:
        DECOMPOSITIONS.update(dict.fromkeys(ops, function))
        return function

    return register


def _use_pytorchs(*ops: OpOverload) -> None:
    for op, function in _private.get_decompositions(ops).items():
        DECOMPOSITIONS[op] = lambda _, *args, call=function, **kwargs: call(*args, **kwargs)


_use_pytorchs(aten.native_batch_norm_backward.default)


# Views that change nothing. The graph is smaller without them, and the products below see
# through them.


@_decomposes(*_VIEWS)
def _view(recorder: "Recorder", x: Tensor, shape: Sequence[int]) -> Any:
    shape = recorder.unrecorded(aten.reshape, x, shape).shape
    if shape == x.shape:
        return recorder.rename(x)
    if (call := recorder.find_call(x, *_VIEWS)) and call[0].shape == shape:
        return recorder.rename(call[0])
    # A shard's strides may not allow a view where the whole tensor's do.
    return recorder.record_as(recorder.unrecorded(aten.reshape, x, shape), _VIEWS[0], x, [*shape])


@_decomposes(aten.expand.default)
def _expand(recorder: "Recorder", x: Tensor, shape: Sequence[int], **_: Any) -> Any:
    return recorder.rename(x) if tuple(shape) == x.shape else NotImplemented


@_decomposes(aten.permute.default)
def _permute(recorder: "Recorder", x: Tensor, order: Sequence[int]) -> Any:
    return recorder.rename(x) if list(order) == list(range(x.dim())) else NotImplemented


@_decomposes(aten.t.default)
def _t(recorder: "Recorder", x: Tensor) -> Any:
    call = recorder.find_call(x, aten.t.default)
    return recorder.rename(call[0]) if call else NotImplemented


@_decomposes(aten.slice.Tensor)
def _slice(recorder: "Recorder", x: Tensor, dim: int, *bounds: int | None) -> Any:
    is_all = range(x.shape[dim])[slice(*bounds)] == range(x.shape[dim])
    return recorder.rename(x) if is_all else NotImplemented


@_decomposes(aten.cat.default)
def _cat(recorder: "Recorder", tensors: Sequence[Tensor], dim: int) -> Any:
    """An empty cache is a tensor of the shape [0], whatever the rank of the others."""
    rest = [x for x in tensors if x.shape != (0,)]
    if len(rest) in (0, len(tensors)):
        return NotImplemented
    return aten.cat(rest, dim).to(recorder.unrecorded(aten.cat, tensors, dim).dtype)


# Products. PyTorch merges leading dimensions to call them, and of a merged dimension only the
# major part can be split: not both the batch and the sequence, or the batch and the heads.


def _unflatten(recorder: "Recorder", x: Tensor) -> Tensor | None:
    """Returns the tensor whose leading dimensions were merged into the first of `x`."""
    if (call := recorder.find_call(x, aten.transpose.int)) and {call[1] % 3, call[2] % 3} == {1, 2}:
        source = _unflatten(recorder, call[0]) if x.dim() == 3 else None
        return None if source is None else source.transpose(-1, -2)
    call, kept = recorder.find_call(x, *_VIEWS), x.dim() - 1
    if not call or call[0].dim() <= x.dim() or call[0].shape[-kept:] != x.shape[1:]:
        return None
    return call[0]


def _unflatten_both(recorder: "Recorder", lhs: Tensor, rhs: Tensor) -> list[Tensor] | None:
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


@_decomposes(aten.mm.default)
def _mm(recorder: "Recorder", lhs: Tensor, rhs: Tensor) -> Any:
    if (source := _unflatten(recorder, lhs)) is not None:
        return recorder.record(_kernels.linear, source, rhs).flatten(0, -2)
    call = recorder.find_call(lhs, aten.t.default)
    if call and (sources := _unflatten_both(recorder, call[0], rhs)):
        return recorder.record(_kernels.linear_weight_gradient, *sources)
    return NotImplemented


@_decomposes(aten.bmm.default)
def _bmm(recorder: "Recorder", lhs: Tensor, rhs: Tensor) -> Any:
    if sources := _unflatten_both(recorder, lhs, rhs):
        return recorder.record(_kernels.batched_matmul, *sources).flatten(0, -3)
    return NotImplemented


@_decomposes(aten.addmm.default, aten.baddbmm.default)
def _add_product(
    recorder: "Recorder", bias: Tensor, lhs: Tensor, rhs: Tensor, beta: Any = 1, alpha: Any = 1
) -> Any:
    """The bias must count once, however the sum is split."""
    product = aten.mm(lhs, rhs) if lhs.dim() == 2 else aten.bmm(lhs, rhs)
    source = _unflatten(recorder, product) if bias.dim() < product.dim() else None
    result = product if source is None else source
    if alpha != 1:
        result = result * alpha
    if beta != 0:
        result = torch.add(result, bias, alpha=beta)
    return result.reshape(product.shape)


@_decomposes(aten.sum.dim_IntList)
def _sum(recorder: "Recorder", x: Tensor, dims: Any, keep: bool, **kwargs: Any) -> Any:
    """The gradient of a bias."""
    source = _unflatten(recorder, x) if x.dim() == 2 and dims == [0] else None
    if source is None:
        return NotImplemented
    total = aten.sum(source, list(range(source.dim() - 1)), **kwargs)
    return total.view(1, -1) if keep else total


# Means. A shard does not know how many terms the whole has.


def _widen(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


@_decomposes(aten.mean.default, aten.mean.dim)
def _mean(
    _: "Recorder", x: Tensor, dims: Any = None, keep: bool = False, dtype: Any = None
) -> Tensor:
    dtype = dtype or x.dtype
    total = aten.sum(x, dims or [], keep, dtype=torch.promote_types(dtype, torch.float32))
    count = math.prod(x.shape[dim] for dim in dims) if dims and x.dim() else x.numel()
    return (total / count).to(dtype)


def normalize_batch(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns the result, and the batch's mean, variance and inverse deviation."""
    dims, shape = [0, *range(2, x.dim())], [-1, *[1] * (x.dim() - 2)]
    wide = _widen(x)
    mean = wide.mean(dims)
    centred = wide - mean.view(shape)
    variance = (centred * centred).mean(dims)
    inverse = (variance + eps).rsqrt()
    result = centred * (inverse if weight is None else inverse * weight).view(shape)
    if bias is not None:
        result = result + bias.view(shape)
    return result.to(x.dtype), mean, variance, inverse


@_decomposes(aten.convolution_backward.default)
def _convolution_backward(recorder: "Recorder", gradient: Tensor, *args: Any) -> Any:
    """The bias's gradient is no sum over the input's channels, as the other two can be."""
    *args, (of_input, of_weight, of_bias) = args
    if not of_bias:
        return NotImplemented
    others = None, None
    if of_input or of_weight:
        others = aten.convolution_backward(gradient, *args, [of_input, of_weight, False])[:2]
    return *others, gradient.sum([0, *range(2, gradient.dim())])


# The loss. With the softmax taken apart, no device needs a whole row of logits.


def _find_logits(recorder: "Recorder", log_probabilities: Tensor) -> Tensor | None:
    call = recorder.find_call(log_probabilities, aten._log_softmax.default)
    return call[0] if call and call[0].dim() == 2 and call[1] in (1, -1) else None


def _weigh_labels(
    labels: Tensor, weights: Tensor | None, ignored: int, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Returns the labels with a harmless one for each that is ignored, and the weight of each."""
    counts = labels != ignored
    labels = torch.where(counts, labels.long(), 0)
    return labels, counts.to(dtype) if weights is None else weights[labels] * counts


def _get_softmax_terms(recorder: "Recorder", logits: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each row's largest logit and sum of exponentials, which both passes share."""
    if (value := recorder.get_value(logits)) not in recorder.softmax_terms:
        largest = _widen(logits.amax(1))
        recorder.softmax_terms[value] = largest, recorder.record(_kernels.sum_exp, logits, largest)
    return recorder.softmax_terms[value]


def _reduce_losses(losses: Tensor, total_weight: Tensor, reduction: int) -> Tensor:
    if reduction == _NONE:
        return losses
    return losses.sum() / total_weight if reduction == _MEAN else losses.sum()


@_decomposes(aten.nll_loss_forward.default)
def _nll_loss(
    recorder: "Recorder", x: Tensor, labels: Tensor, weights: Any, reduction: int, ignored: int
) -> Any:
    if x.dim() != 2 or not x.numel():
        return NotImplemented
    wide = torch.promote_types(x.dtype, torch.float32)
    counts = labels != ignored
    labels, weights = _weigh_labels(labels, weights, ignored, wide)
    if (logits := _find_logits(recorder, x)) is None:
        losses = -recorder.record(_kernels.pick, x, labels)
    else:
        largest, total = _get_softmax_terms(recorder, logits)
        losses = total.log() - (recorder.record(_kernels.pick, logits, labels) - largest)
    total_weight = weights.sum()
    loss = _reduce_losses(torch.where(counts, losses * weights, 0), total_weight, reduction)
    return loss.to(x.dtype), total_weight.to(x.dtype)


@_decomposes(aten._log_softmax_backward_data.default)
def _log_softmax_backward(
    recorder: "Recorder", gradient: Tensor, output: Tensor, _: int, dtype: torch.dtype
) -> Any:
    call = recorder.find_call(gradient, aten.nll_loss_backward.default)
    logits = _find_logits(recorder, output)
    if not call or logits is None or not logits.numel():
        return NotImplemented
    scale, _, labels, weights, reduction, ignored, total_weight = call
    largest, total = _get_softmax_terms(recorder, logits)
    counts = labels != ignored
    labels, weights = _weigh_labels(labels, weights, ignored, total.dtype)
    scale = _widen(scale) / total_weight if reduction == _MEAN else scale
    scale = torch.where(counts, scale * weights, 0)
    return recorder.record(
        _kernels.cross_entropy_backward, logits, labels, largest, total, scale
    ).to(dtype)


# Ops that read nothing of an operand but its type, so that it need not be gathered or kept.


_FACTORIES = {
    aten.new_empty.default: aten.empty.memory_format,
    aten.new_full.default: aten.full.default,
    aten.new_ones.default: aten.ones.default,
    aten.new_zeros.default: aten.zeros.default,
}


def _make_new(op: OpOverload, _: "Recorder", x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return op(*args, dtype=kwargs.get("dtype") or x.dtype, device=kwargs.get("device") or x.device)


DECOMPOSITIONS.update({new: partial(_make_new, op) for new, op in _FACTORIES.items()})


_LIKE = {
    aten.empty_like.default: aten.new_empty,
    aten.full_like.default: aten.new_full,
    aten.ones_like.default: aten.new_ones,
    aten.zeros_like.default: aten.new_zeros,
}


def _make_like(
    op: OpOverload, recorder: "Recorder", x: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    like = recorder.unrecorded(op, x, *args, **kwargs)
    order = get_order(like)
    made = _LIKE[op](
        x, [x.shape[dim] for dim in order], *args, dtype=like.dtype, device=like.device
    )
    return made.permute(invert(order))


DECOMPOSITIONS.update({op: partial(_make_like, op) for op in _LIKE})


@_decomposes(aten.new_empty_strided.default)
def _new_empty_strided(_: "Recorder", x: Tensor, shape: Any, strides: Any, **kwargs: Any) -> Tensor:
    order = sorted(range(len(shape)), key=lambda dim: -strides[dim])
    return x.new_empty([shape[dim] for dim in order], **kwargs).permute(invert(order))


@_decomposes(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(recorder: "Recorder", x: Tensor, indices: Any, values: Tensor, adds: bool) -> Any:
    """Onto zeros, each device can add its own part of the values."""
    is_sum = adds and x.is_floating_point() and recorder.find_call(x, aten.zeros.default)
    if not is_sum:
        return NotImplemented
    return recorder.record(_kernels.index_sum, list(x.shape), indices, values)


# Ops that fake tensors cannot run as they come, or that read more than their operands' elements.


@_decomposes(aten.index.Tensor)
def _index(_: "Recorder", x: Tensor, indices: Sequence[Tensor | None]) -> Any:
    """Finding the positions in a mask is an op of its own, whose shape depends on the data."""
    expanded: list[Tensor | None] = []
    for index in indices:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        expanded += index.nonzero().unbind(1) if index is not None and is_mask else [index]
    if all(new is old for new, old in zip(expanded, indices, strict=False)):
        return NotImplemented
    return aten.index(x, expanded)


@_decomposes(aten.as_strided.default)
def _as_strided(recorder: "Recorder", x: Tensor, shape: Any, strides: Any, offset: Any) -> Any:
    base = recorder.get_base(x)
    offset = x.storage_offset() if offset is None else offset
    view = recorder.unrecorded(aten.as_strided, x, shape, strides, offset)
    op = aten.as_strided.default
    return recorder.record_as(
        view, _kernels.restride, base, base.stride(), op, shape, strides, offset
    )


@_decomposes(aten.as_strided_scatter.default)
def _as_strided_scatter(recorder: "Recorder", x: Tensor, *args: Any) -> Any:
    return recorder.record(_kernels.restride, x, x.stride(), aten.as_strided_scatter.default, *args)


@_decomposes(aten.native_dropout.default)
def _dropout(_: "Recorder", x: Tensor, probability: float, train: bool | None) -> Any:
    if probability > 0 and train is not False:
        return NotImplemented
    return x.clone(), torch.ones_like(x, dtype=torch.bool)
