"""Forward ops that torch-mlir lowers to other values than PyTorch's, or only in part.

A rule that returns `NotImplemented` leaves its op as it is.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table, get_decompositions
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

aten = torch.ops.aten
_UNSIGNED = (torch.uint8, torch.uint16, torch.uint32)


def _pick(is_better: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """torch-mlir's maximum, minimum and clamps drop NaN."""

    def rule(first: Any, second: Any) -> Any:
        dtype = torch.result_type(first, second)
        if not dtype.is_floating_point:
            return NotImplemented
        first, second = first.to(dtype), second.to(dtype)
        return torch.where(is_better(second, first) | (second != second), second, first)

    return rule


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    for bound, pick in ((min, torch.maximum), (max, torch.minimum)):
        if torch.is_tensor(bound):
            x = pick(x, bound)
        elif bound is not None:
            x = pick(x, x.new_full((), bound, dtype=torch.result_type(x, bound)))
    return x


def _gelu(x: Any, approximate: str = "none") -> Any:
    """torch-mlir ignores `approximate`."""
    if approximate == "none":
        return NotImplemented
    return decomposition_table[aten.gelu.default](x, approximate)


def _index_put(x: Any, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Any:
    """torch-mlir drops the updates at negative indices, and gives masks a dynamic shape."""
    if any(index is not None and index.dtype == torch.bool for index in indices):
        *skipped, mask = indices
        if values.dim() > 0 or any(index is not None for index in skipped):
            return NotImplemented
        mask = mask.reshape(*mask.shape, *[1] * (x.dim() - len(skipped) - mask.dim()))
        return torch.where(mask, x + values if accumulate else values, x)
    wrapped = [
        index if index is None else torch.where(index < 0, index + extent, index).long()
        for index, extent in zip(indices, x.shape, strict=False)
    ]
    # The same op under another name, so that this rule does not apply again.
    return aten._unsafe_index_put(x, wrapped, values, accumulate)


def _roll(x: Any, shifts: Sequence[int], dims: Sequence[int] = ()) -> Any:
    """torch-mlir does not wrap a shift that is longer than its dimension."""
    if not dims:
        return _roll(x.reshape(-1), shifts, [0]).reshape(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        if kept := -shift % max(x.shape[dim], 1):
            x = torch.cat([x.narrow(dim, kept, x.shape[dim] - kept), x.narrow(dim, 0, kept)], dim)
    return x.clone()


def _pad(x: Any, pads: Sequence[int], value: Any = 0) -> Any:
    """torch-mlir cannot cut."""
    if min(pads, default=0) >= 0:
        return NotImplemented
    x = aten.constant_pad_nd(x, [max(pad, 0) for pad in pads], value)
    for count, (low, high) in enumerate(zip(pads[::2], pads[1::2], strict=True), 1):
        x = x.narrow(-count, -min(low, 0), x.shape[-count] + min(low, 0) + min(high, 0))
    return x


def _logcumsumexp(x: Any, dim: int) -> Any:
    """torch-mlir's exponentials overflow. After round k, each element has taken in 2^k."""
    distance, extent = 1, x.shape[dim] if x.dim() else 1
    while distance < extent:
        head, tail = x.split([distance, extent - distance], dim)
        x = torch.cat([head, torch.logaddexp(x.narrow(dim, 0, extent - distance), tail)], dim)
        distance *= 2
    return x.clone()


def _add_batch(pool: Any) -> Callable[..., Any]:
    def rule(image: Any, *options: Any, **named: Any) -> Any:
        if image.dim() == 4:
            return NotImplemented
        return pytree.tree_map(lambda part: part[0], pool(image[None], *options, **named))

    return rule


def _convolution(x: Any, kernel: Any, bias: Any, *options: Any) -> Any:
    """torch-mlir lowers few that are transposed and grouped, so those become plain ones."""
    stride, padding, dilation, transposed, extra, groups = options
    if not transposed or groups == 1:
        return NotImplemented
    dims = range(2, x.dim())
    pads: list[int] = []
    spacings = map(itertools.cycle, (stride, padding, dilation, extra))
    for dim, step, cut, gap, more in zip(dims, *spacings, strict=False):
        if step > 1:
            shape = list(x.shape)
            shape[dim] = (shape[dim] - 1) * step + 1
            x = x.new_zeros(shape).slice_scatter(x, dim, step=step)
        margin = gap * (kernel.shape[dim] - 1) - cut
        pads[:0] = margin, margin + more
    kernel = kernel.flip(*dims).unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    plain = [1] * len(dims), [0] * len(dims), dilation, False, [0] * len(dims), groups
    return aten.convolution(aten.constant_pad_nd(x, pads), kernel, bias, *plain)


def _power(x: Any, exponent: Any) -> Any:
    """torch-mlir has none of integers."""
    if x.is_floating_point() or not isinstance(exponent, int) or exponent < 0:
        return NotImplemented
    if exponent == 0:
        return torch.ones_like(x, dtype=torch.result_type(x, exponent))
    root = _power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def _sort(x: Any, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    """Ours is always stable."""
    return aten.sort.default(x, dim, descending)


def get_corrections() -> dict[Any, Callable[..., Any]]:
    return {
        # torch-mlir's exponentials overflow in these.
        **get_decompositions([aten.logaddexp, aten.logaddexp2]),
        aten.avg_pool2d.default: _add_batch(aten.avg_pool2d),
        aten.clamp.default: _clamp,
        aten.clamp.Tensor: _clamp,
        aten.constant_pad_nd.default: _pad,
        aten.convolution.default: _convolution,
        # It takes `x == x` to be true.
        aten.eq.Tensor: lambda x, y: ~(x != y) if x.is_floating_point() else NotImplemented,
        aten.gelu.default: _gelu,
        aten.hardtanh.default: lambda x, low=-1, high=1: _clamp(x, low, high).to(x.dtype),
        aten.index_put.default: _index_put,
        aten.isfinite.default: lambda x: x.abs() < torch.inf,
        aten.logcumsumexp.default: _logcumsumexp,
        aten.max_pool2d_with_indices.default: _add_batch(aten.max_pool2d_with_indices),
        aten.maximum.default: _pick(torch.gt),
        aten.minimum.default: _pick(torch.lt),
        aten.pow.Tensor_Scalar: _power,
        # It stops the run at a zero.
        aten.reciprocal.default: lambda x: x.new_ones(()) / x,
        aten.roll.default: _roll,
        aten.sort.stable: _sort,
    }


def get_early_corrections() -> dict[Any, Callable[..., Any]]:
    """For the tracer, as `run_decompositions` keeps these. torch-mlir rounds their scales."""
    names = "upsample_nearest", "_upsample_nearest_exact"
    return dict(
        get_decompositions(
            [getattr(aten, f"{name}{rank}d") for name in names for rank in (1, 2, 3)]
        )
    )


def _is_unsigned(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.dtype in _UNSIGNED)


def _describe(tensor: Any) -> Any:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


def _widen(op: Any) -> Callable[..., Any]:
    def rule(*args: Any, **kwargs: Any) -> Any:
        if not any(map(_is_unsigned, pytree.tree_leaves((args, kwargs)))):
            return NotImplemented
        with _disable_current_modes():
            meta = pytree.tree_map_only(torch.Tensor, _describe, (args, kwargs))
            narrow = op(*meta[0], **meta[1])
        args, kwargs = pytree.tree_map_only(_is_unsigned, torch.Tensor.long, (args, kwargs))
        return pytree.tree_map(lambda wide, like: wide.to(like.dtype), op(*args, **kwargs), narrow)

    return rule


def get_widenings(graph: Any) -> dict[Any, Callable[..., Any]]:
    """torch-mlir takes unsigned integers for signed ones, so ops on them compute in int64."""
    return {
        node.target: _widen(node.target)
        for node in graph.nodes
        if getattr(node.target, "namespace", None) == "aten"
        and not node.target.is_view
        and node.target != aten._assert_tensor_metadata.default
        and any(_is_unsigned(source.meta.get("val")) for source in node.all_input_nodes)
    }
