"""Fused attention, in the form that `mw.attention` has."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import _attention
from .._graph import replace_all
from .._kernels import list_parameters
from .base import DECOMPOSITIONS, aten

if TYPE_CHECKING:
    from .._recorder import Recorder


def _narrow_mask(recorder: Recorder, mask: Tensor, heads: torch.Size) -> tuple[Tensor, str]:
    """Returns the mask with only the dimensions along which it differs, and their letters."""
    while call := recorder.find_call(mask, aten.expand.default):
        mask = call[0]
    batch, all_heads, *lengths = (1,) * (4 - mask.dim()) + tuple(mask.shape)
    sizes = dict(
        zip("bhgqk", (batch, *(heads if all_heads > 1 else (1, 1)), *lengths), strict=True)
    )
    dims = "".join(
        dim for dim, size in sizes.items() if size > 1 or (dim in "hg" and all_heads > 1)
    )
    return mask.reshape([sizes[dim] for dim in dims]), dims


def _forward(kernel: str, recorder: Recorder, *args: Any, **kwargs: Any) -> Any:
    op = _attention.KERNELS[kernel][0]
    named = dict(zip(list_parameters(op), args, strict=False)) | kwargs
    query, key, value = args[:3]
    # The kernels draw by a call's shape, so a piece could not repeat the numbers of another.
    if named["dropout_p"] or named.get("return_debug_mask") or 0 in (*query.shape, *key.shape):
        return NotImplemented
    _, _, *others = recorder.unrecorded(op, *args, **kwargs)

    query = query.unflatten(1, (key.shape[1], -1))
    mask, dims = named.get("attn_mask", named.get("attn_bias")), ""
    if mask is not None:
        mask, dims = _narrow_mask(recorder, mask, query.shape[1:3])
    settings = _attention.Settings(kernel, named["is_causal"], named.get("scale"), dims)
    results = recorder.record(_attention.attend, query, key, value, mask, tuple(settings))
    output = results[0].flatten(1, 2)
    recorder.attentions[recorder.get_value(output)] = query, key, value, mask, *results, settings
    others = replace_all(
        Tensor, lambda unused: query.new_zeros(unused.shape, dtype=unused.dtype), others
    )
    return output, _attention.format_log_sums(kernel, *results[1:]), *others


def _backward(kernel: str, recorder: Recorder, cotangent: Tensor, *args: Any, **_: Any) -> Any:
    op = _attention.KERNELS[kernel][1]
    named = dict(zip(list_parameters(op)[1:], args, strict=False))
    saved = recorder.attentions.get(recorder.get_value(named["out"]))
    is_trained = named.get("grad_input_mask", [True] * 3)
    if not saved or any(is_trained[3:]):
        return NotImplemented
    *tensors, settings = saved
    cotangent = cotangent.unflatten(1, tensors[0].shape[1:3])
    of_query, *others = recorder.record(
        _attention.attend_backward, *tensors, cotangent, tuple(settings)
    )
    return of_query.flatten(1, 2), *others, *[None] * len(is_trained[3:])


for _kernel, _ops in _attention.KERNELS.items():
    DECOMPOSITIONS[_ops[0]] = partial(_forward, _kernel)
    DECOMPOSITIONS[_ops[1]] = partial(_backward, _kernel)
