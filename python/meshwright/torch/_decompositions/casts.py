"""Casts. A wide copy of a large tensor, such as the logits, need not exist if none reads it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from .base import VIEWS, aten, decomposes

if TYPE_CHECKING:
    from .._recorder import Recorder

_MOVES = (*VIEWS, aten.clone.default, aten.slice.Tensor, aten.slice_backward.default)


def find_narrow(recorder: Recorder, x: Tensor) -> Tensor:
    """Returns the same numbers in the half precision that they were cast from, or else `x`."""
    node = recorder.get_value(x).node
    call = recorder.find_call(x, aten._to_copy.default, *_MOVES)
    if not node or not call or x.dtype != torch.float32:
        return x
    source = call[0]
    if node.target not in _MOVES:
        is_half = source.dtype in (torch.bfloat16, torch.float16)
        return source if is_half and source.device == x.device else x
    narrow = find_narrow(recorder, source)
    return x if narrow is source else node.target(narrow, *call[1:], **node.kwargs)


@decomposes(aten._to_copy.default)
def _cast(recorder: Recorder, x: Tensor, **options: Any) -> Any:
    if options.get("dtype") in (None, x.dtype) or (narrow := find_narrow(recorder, x)) is x:
        return NotImplemented
    cast = recorder.unrecorded(aten._to_copy.default, x, **options)
    is_same = all(getattr(narrow, key) == getattr(cast, key) for key in ("dtype", "device"))
    is_placed = (narrow.stride(), narrow.storage_offset()) == (cast.stride(), 0)
    return recorder.rename(narrow) if is_same and is_placed else NotImplemented
