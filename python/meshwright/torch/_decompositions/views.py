"""Views. The graph is smaller without those that change nothing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .. import _kernels
from .._graph import replace_all
from .._private import OpOverload
from .base import DECOMPOSITIONS, VIEWS, aten, decomposes

if TYPE_CHECKING:
    from .._recorder import Recorder


@decomposes(*VIEWS)
def _view(recorder: Recorder, x: Tensor, shape: Sequence[int]) -> Any:
    shape = recorder.unrecorded(aten.reshape, x, shape).shape
    if shape == x.shape:
        return recorder.rename(x)
    if (call := recorder.find_call(x, *VIEWS)) and call[0].shape == shape:
        return recorder.rename(call[0])
    # A shard's strides may not allow a view where the whole tensor's do.
    return recorder.record_as(recorder.unrecorded(aten.reshape, x, shape), VIEWS[0], x, [*shape])


@decomposes(aten.expand.default)
def _expand(recorder: Recorder, x: Tensor, shape: Sequence[int], **_: Any) -> Any:
    return recorder.rename(x) if tuple(shape) == x.shape else NotImplemented


@decomposes(aten.repeat.default)
def _repeat(_: Recorder, x: Tensor, counts: Sequence[int]) -> Any:
    """The copies get a dimension of their own, so that the one that they repeat can be split."""
    pairs = list(zip(counts, [*[1] * (len(counts) - x.dim()), *x.shape], strict=True))
    apart = [n for count, extent in pairs for n in (1, extent)[count == 1 :]]
    spread = [n for count, extent in pairs for n in (count, extent)[count == 1 :]]
    copies = aten.clone(x.reshape(apart).expand(spread), memory_format=torch.contiguous_format)
    return copies.view([count * extent for count, extent in pairs])


@decomposes(aten.permute.default)
def _permute(recorder: Recorder, x: Tensor, order: Sequence[int]) -> Any:
    return recorder.rename(x) if list(order) == list(range(x.dim())) else NotImplemented


@decomposes(aten.t.default)
def _t(recorder: Recorder, x: Tensor) -> Any:
    call = recorder.find_call(x, aten.t.default)
    return recorder.rename(call[0]) if call else NotImplemented


@decomposes(aten.slice.Tensor)
def _slice(recorder: Recorder, x: Tensor, dim: int, *bounds: int | None) -> Any:
    is_all = range(x.shape[dim])[slice(*bounds)] == range(x.shape[dim])
    return recorder.rename(x) if is_all else NotImplemented


@decomposes(aten.cat.default)
def _cat(recorder: Recorder, tensors: Sequence[Tensor], dim: int) -> Any:
    """An empty cache is a tensor of the shape [0], whatever the rank of the others."""
    rest = [x for x in tensors if x.shape != (0,)]
    if len(rest) in (0, len(tensors)):
        return NotImplemented
    return aten.cat(rest, dim).to(recorder.unrecorded(aten.cat, tensors, dim).dtype)


@decomposes(aten.as_strided.default)
def _as_strided(recorder: Recorder, x: Tensor, shape: Any, strides: Any, offset: Any) -> Any:
    base = recorder.get_base(x)
    offset = x.storage_offset() if offset is None else offset
    view = recorder.unrecorded(aten.as_strided, x, shape, strides, offset)
    op = aten.as_strided.default
    return recorder.record_as(
        view, _kernels.restride, base, base.stride(), op, shape, strides, offset
    )


@decomposes(aten.as_strided_scatter.default)
def _as_strided_scatter(recorder: Recorder, x: Tensor, *args: Any) -> Any:
    return recorder.record(_kernels.restride, x, x.stride(), aten.as_strided_scatter.default, *args)


@decomposes(aten._conj.default)
def _conjugate(recorder: Recorder, x: Tensor) -> Any:
    """A collective cannot send a view that is only marked as conjugated."""
    return recorder.record_as(recorder.unrecorded(aten._conj, x), aten._conj_physical.default, x)


@decomposes(aten._neg_view.default)
def _negate(recorder: Recorder, x: Tensor) -> Any:
    return recorder.record_as(recorder.unrecorded(aten._neg_view, x), aten.neg.default, x)


def _copy_view(view: OpOverload, _: Recorder, *args: Any, **kwargs: Any) -> Any:
    copy = partial(aten.clone, memory_format=torch.contiguous_format)
    return replace_all(Tensor, copy, view(*args, **kwargs))


# Those that PyTorch also has as copies.
_COPIED = [
    *("alias", "as_strided", "diagonal", "expand", "narrow", "permute", "select", "slice", "split"),
    *("split_with_sizes", "squeeze", "t", "transpose", "unbind", "unfold", "unsqueeze", "view"),
]

DECOMPOSITIONS.update(
    (getattr(copies, overload), partial(_copy_view, getattr(views, overload)))
    for views, copies in ((getattr(aten, name), getattr(aten, f"{name}_copy")) for name in _COPIED)
    for overload in set(views.overloads()) & set(copies.overloads())
)
