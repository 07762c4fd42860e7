"""Means. A shard does not know how many terms the whole has."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .base import aten, decomposes, use_pytorchs, widen

if TYPE_CHECKING:
    from .._recorder import Recorder


use_pytorchs(aten.native_batch_norm_backward.default)


@decomposes(aten.mean.default, aten.mean.dim)
def _mean(
    _: Recorder, x: Tensor, dims: Any = None, keep: bool = False, dtype: Any = None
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
    wide = widen(x)
    mean = wide.mean(dims)
    centred = wide - mean.view(shape)
    variance = (centred * centred).mean(dims)
    inverse = (variance + eps).rsqrt()
    result = centred * (inverse if weight is None else inverse * weight).view(shape)
    if bias is not None:
        result = result + bias.view(shape)
    return result.to(x.dtype), mean, variance, inverse
