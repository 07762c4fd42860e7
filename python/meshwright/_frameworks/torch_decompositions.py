"""The backward ops that are taken apart before torch-mlir sees them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch._decomp import decomposition_table

aten = torch.ops.aten
Ints: TypeAlias = Sequence[int]
_MEAN = 1


def _to_pair(values: Ints) -> list[int]:
    return [*values, *values][:2]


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


class _Pooling:
    """The windows over the last two dimensions of `image`, one for each element of `grad`."""

    def __init__(self, image: Any, grad: Any, kernel: Ints, stride: Ints, padding: Ints) -> None:
        self.image, self.grad = image, grad
        self.kernel, self.stride, self.padding = map(_to_pair, (kernel, stride or kernel, padding))
        self.starts = [
            torch.arange(count, device=grad.device) * step - low
            for count, step, low in zip(grad.shape[-2:], self.stride, self.padding, strict=True)
        ]

    def spread(self, get_part: Callable[[int, int], Any], dilation: Ints = (1,)) -> Any:
        """Adds what each tap gives to the image. Unlike a scatter, this keeps all splits."""
        total = torch.zeros_like(self.image)
        steps = zip(self.kernel, _to_pair(dilation), strict=True)
        for taps in itertools.product(*(range(0, size * step, step) for size, step in steps)):
            part = get_part(*taps)
            for dim in (-2, -1):
                part = self._place(part, dim, taps[dim] - self.padding[dim])
            total = total + part
        return total

    def _place(self, part: Any, dim: int, offset: int) -> Any:
        """Puts element `i` along `dim` at `offset + i * stride`, if that is in the image."""
        stride, shape = self.stride[dim], list(part.shape)
        shape[dim] = self.image.shape[dim]
        first = max(-(offset // stride), 0)
        count = min(-((offset - shape[dim]) // stride), part.shape[dim]) - first
        zeros, start = part.new_zeros(shape), offset + first * stride
        if count <= 0:
            return zeros
        end = start + (count - 1) * stride + 1
        return zeros.slice_scatter(part.narrow(dim, first, count), dim, start, end, stride)


def _max_pool_backward(grad: Any, image: Any, *options: Any) -> Any:
    kernel, stride, padding, dilation, _, chosen = options
    pooling = _Pooling(image, grad, kernel, stride, padding)
    rows, columns = pooling.starts

    def get_part(row: int, column: int) -> Any:
        position = (rows[:, None] + row) * image.shape[-1] + columns + column
        return torch.where(chosen == position, grad, 0)

    return pooling.spread(get_part, dilation)


def _avg_pool_backward(grad: Any, image: Any, *options: Any) -> Any:
    kernel, stride, padding, _, counts_padding, divisor = options
    pooling = _Pooling(image, grad, kernel, stride, padding)

    def count(dim: int) -> Any:
        starts, margin = pooling.starts[dim], pooling.padding[dim] if counts_padding else 0
        ends = (starts + pooling.kernel[dim]).clamp(max=image.shape[dim] + margin)
        return ends - starts.clamp(min=-margin)

    share = grad / (divisor or count(-2)[:, None] * count(-1))
    return pooling.spread(lambda *_: share)


def _kernel_gradient(grad: Any, image: Any, kernel: Any, *plain: Any) -> Any:
    stride, padding, dilation, *_, groups = plain
    if groups == 1:
        return aten.convolution_backward(grad, image, kernel, None, *plain, [False, True, False])[1]
    # One product for each tap, which keeps the examples and the groups apart.
    padded = aten.constant_pad_nd(image, [pad for pad in padding[::-1] for _ in range(2)])
    padded, grad = (tensor.unflatten(1, (groups, -1)) for tensor in (padded, grad))
    products = []
    for tap in itertools.product(*map(range, kernel.shape[2:])):
        seen = padded
        for dim, (index, step, gap) in enumerate(zip(tap, stride, dilation, strict=True), 3):
            start = index * gap
            seen = aten.slice(seen, dim, start, start + (grad.shape[dim] - 1) * step + 1, step)
        products.append((grad.flatten(3) @ seen.flatten(3).mT).sum(0))
    return torch.stack(products, -1).reshape(kernel.shape)


def _convolution_backward(grad: Any, image: Any, kernel: Any, bias_sizes: Any, *rest: Any) -> Any:
    """torch-mlir has none for transposed ones, and a wrong one for a grouped one's kernel."""
    stride, padding, dilation, transposed, _, groups, wanted = rest
    rank = image.dim() - 2
    stride, padding, dilation = ([*given * rank][:rank] for given in (stride, padding, dilation))
    plain = stride, padding, dilation, False, [0] * rank, groups
    if transposed:
        # With padding of its output, the plain one may have more windows than there are inputs.
        to_image = aten.convolution(grad, kernel, None, *plain)
        pads = [
            pad
            for windows, extent in zip(to_image.shape[:1:-1], image.shape[:1:-1], strict=True)
            for pad in (0, windows - extent)
        ]
        to_image = aten.constant_pad_nd(to_image, [-pad for pad in pads])
        to_kernel = _kernel_gradient(aten.constant_pad_nd(image, pads), grad, kernel, *plain)
    elif groups > 1:
        # The last windows may leave the end of the image unseen.
        unseen = [
            (extent + 2 * pad - gap * (size - 1) - 1) % step
            for extent, size, step, pad, gap in zip(
                image.shape[2:], kernel.shape[2:], stride, padding, dilation, strict=True
            )
        ]
        to_image = aten.convolution(grad, kernel, None, *plain[:3], True, unseen, groups)
        to_kernel = _kernel_gradient(grad, image, kernel, *plain)
    else:
        return NotImplemented
    gradients = to_image, to_kernel, grad.sum([0, *range(2, grad.dim())])
    return tuple(value if keep else None for value, keep in zip(gradients, wanted, strict=True))


def get_backward_decompositions() -> dict[Any, Callable[..., Any]]:
    """For the tracer, since `run_decompositions` keeps some of these whatever it is told."""
    return {
        **{op: rule for op, rule in decomposition_table.items() if "_backward" in op.name()},
        aten.avg_pool2d_backward.default: _avg_pool_backward,
        aten.convolution_backward.default: _convolution_backward,
        aten.nll_loss_backward.default: _nll_loss_backward,
        aten.max_pool2d_with_indices_backward.default: _max_pool_backward,
    }
