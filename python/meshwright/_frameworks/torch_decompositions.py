"""The backward ops that are taken apart before torch-mlir sees them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table

aten = torch.ops.aten
_MEAN = 1


def _nll_loss_backward(
    grad: Any, scores: Any, target: Any, weight: Any, reduction: int, ignored: int, total: Any
) -> Any:
    """PyTorch's own writes through a flat scatter, whose rows could not stay split."""
    grad = grad / total if reduction == _MEAN else grad
    grad, target = -grad.unsqueeze(-1), target.unsqueeze(-1)
    is_target = (torch.arange(scores.shape[-1], device=scores.device) == target) & (
        target != ignored
    )
    return torch.where(is_target, grad if weight is None else grad * weight, 0)


def _max_pool_backward(
    grad: Any,
    image: Any,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool,
    chosen: Any,
) -> Any:
    """Adds each tap of the window in place, so that the batch and the channels stay split."""
    kernel, stride, padding, dilation = (
        [*pair, *pair][:2] for pair in (kernel, stride or kernel, padding, dilation)
    )
    *outer, height, width = image.shape
    starts = [torch.arange(n) * step for n, step in zip(grad.shape[-2:], stride, strict=True)]
    spans = [(n - 1) * step + 1 for n, step in zip(grad.shape[-2:], stride, strict=True)]
    spread = grad.new_zeros(*outer, spans[0], grad.shape[-1]), grad.new_zeros(*outer, *spans)
    total = torch.zeros_like(image)
    for top in range(-padding[0], kernel[0] * dilation[0] - padding[0], dilation[0]):
        for left in range(-padding[1], kernel[1] * dilation[1] - padding[1], dilation[1]):
            part = torch.where(
                chosen == (starts[0][:, None] + top) * width + starts[1] + left, grad, 0
            )
            part = torch.slice_scatter(spread[0], part, -2, step=stride[0])
            part = torch.slice_scatter(spread[1], part, -1, step=stride[1])
            # What falls on the padding is cut off.
            cut = part[
                ..., max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)
            ]
            if cut.numel():
                low = max(top, 0), max(left, 0)
                high = height - low[0] - cut.shape[-2], width - low[1] - cut.shape[-1]
                total = total + torch.nn.functional.pad(cut, (low[1], high[1], low[0], high[0]))
    return total


def get_backward_decompositions() -> dict[Any, Callable[..., Any]]:
    """For the tracer, since `run_decompositions` keeps some of these whatever it is told."""
    return {
        **{op: rule for op, rule in decomposition_table.items() if "_backward" in op.name()},
        aten.nll_loss_backward.default: _nll_loss_backward,
        aten.max_pool2d_with_indices_backward.default: _max_pool_backward,
    }
