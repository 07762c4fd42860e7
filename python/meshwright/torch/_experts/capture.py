"""Records the expert blocks of `transformers` as ops on routed rows."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ...errors import warn
from .. import _private
from .._graph import find_needed, replace_all
from .._private import FunctionalTensor
from . import kernels

if TYPE_CHECKING:
    from .._recorder import Recorder

# Those that compute the same from the same weights. A block outside a model has none.
_IMPLEMENTATIONS = ("auto", "batched_mm", "eager", "grouped_mm", None)


@dataclass(frozen=True)
class _Routing:
    """Records the ops on the rows of one call of a block."""

    recorder: Recorder
    mask: Tensor
    # The part of the mask that is true.
    density: float
    dtype: torch.dtype

    def record(self, kernel: Callable[..., Any], *args: Any, like: Any) -> Any:
        """`like` has for each result a tensor of its type, or else the width of its rows."""
        recorder, results = self.recorder, like if isinstance(like, tuple) else (like,)
        args = replace_all(FunctionalTensor, _private.unwrap_functional, args)
        empty = partial(recorder.unrecorded, torch.empty, device=self.mask.device)
        types = [
            (self.mask.shape, self.dtype) if isinstance(r, int) else (r.shape, r.dtype)
            for r in results
        ]
        with _private.without_modes():
            fakes = tuple(empty(shape, dtype=dtype) for shape, dtype in types)
            recorder.record_as(fakes if isinstance(like, tuple) else fakes[0], kernel, *args)
        for fake, width in zip(fakes, results, strict=True):
            if isinstance(width, int):
                recorder.get_value(fake).routed_width = max(math.ceil(width * self.density), 1)
        made = tuple(map(FunctionalTensor.to_functional, fakes))
        return made if isinstance(like, tuple) else made[0]


class _Dispatch(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, routing: _Routing, x: Tensor) -> Any:
        context.routing, context.x = routing, x.detach()
        return routing.record(kernels.dispatch, x, routing.mask, like=x.shape[1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return None, context.routing.record(kernels.combine, gradient, None, like=context.x)


class _Multiply(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, routing: _Routing, rows: Tensor, matrices: Tensor, bias: Any, transposes: bool
    ) -> Any:
        context.routing, context.transposes = routing, transposes
        context.save_for_backward(rows, matrices, bias)
        width = matrices.shape[1 if transposes else 2]
        return routing.record(kernels.multiply, matrices, rows, bias, transposes, like=width)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        """What nothing needs is removed from the graph later."""
        (rows, matrices, bias), record = context.saved_tensors, context.routing.record
        transposes = context.transposes
        width = matrices.shape[2 if transposes else 1]
        factors = (gradient, rows) if transposes else (rows, gradient)
        return (
            None,
            record(kernels.multiply, matrices, gradient, None, not transposes, like=width),
            record(kernels.sum_outer_products, *factors, like=matrices),
            None if bias is None else record(kernels.sum_by_expert, gradient, like=bias),
            None,
        )


class _Activate(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, routing: _Routing, rows: Tensor, function: Any, widths: tuple[int, int]
    ) -> Any:
        kernel = kernels.Activation(function)
        context.record = partial(routing.record, kernel, like=widths[0])
        context.save_for_backward(rows)
        return routing.record(kernel, rows, like=widths[1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return None, context.record(*context.saved_tensors, gradient), None, None


class _Combine(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, routing: _Routing, rows: Tensor, weights: Tensor, width: int) -> Any:
        context.routing = routing
        context.save_for_backward(rows, weights)
        like = rows.new_empty(len(rows), width)
        return routing.record(kernels.combine, rows, weights, like=like)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        rows, weights = context.saved_tensors
        like = gradient.shape[1], weights
        record = context.routing.record
        return None, *record(kernels.combine_backward, gradient, rows, weights, like=like), None


def _stands_alone(recorder: Recorder, function: Callable[[Tensor], Tensor], rows: Tensor) -> bool:
    """Whether `function` reads no weight or buffer, writes nothing, and draws no random number."""
    with torch.no_grad():
        result = recorder.get_value(_private.unwrap_functional(function(rows)))
    nodes = find_needed([result], lambda _: False)
    is_pure = all(node.salt is None and all(v.node for v in node.operands) for node in nodes)
    return is_pure and not _private.get_version(rows)


def _run_block(
    recorder: Recorder,
    otherwise: Any,
    block: Any,
    hidden_states: Tensor,
    top_k_index: Tensor,
    top_k_weights: Tensor,
) -> Any:
    x, ids, weights = hidden_states, top_k_index, top_k_weights
    first = "gate_up_proj" if block.has_gate else "up_proj"
    up, down = getattr(block, first), block.down_proj
    transposes, count = not block.is_transposed, len(up)
    inner, outer = (1, 2) if transposes else (2, 1)
    widths = up.shape[inner], down.shape[outer]
    function = block._apply_gate if block.has_gate else block.act_fn
    probe = torch.empty(1, widths[0], dtype=up.dtype, device=x.device)
    if getattr(block, "has_post_expert_norm", False) or not _stands_alone(
        recorder, function, probe
    ):
        warn(
            f"the experts of {type(block).__name__} have a norm, or an activation with state, "
            "so every device takes all their tokens"
        )
        return otherwise(block, x, ids, weights)

    dtype = up.dtype
    if torch.is_autocast_enabled(x.device.type) and dtype != torch.float64:
        dtype = torch.get_autocast_dtype(x.device.type)
    biases = [
        getattr(block, f"{name}_bias").to(dtype) if block.has_bias else None
        for name in (first, "down_proj")
    ]
    # An expert that a token chooses twice works once, and counts with the sum of the weights.
    mask = ids.new_zeros(len(ids), count, dtype=torch.bool).scatter(1, ids.long(), True)
    weights = weights.new_zeros(mask.shape).scatter_add(1, ids.long(), weights)
    routing = _Routing(recorder, mask, min(ids.shape[1] / count, 1), dtype)
    rows = _Dispatch.apply(routing, x.to(dtype))
    rows = _Multiply.apply(routing, rows, up.to(dtype), biases[0], transposes)
    rows = _Activate.apply(routing, rows, function, widths)
    rows = _Multiply.apply(routing, rows, down.to(dtype), biases[1], transposes)
    return _Combine.apply(routing, rows, weights, down.shape[inner]).to(x.dtype)


@contextlib.contextmanager
def routing_experts(recorder: Recorder) -> Iterator[None]:
    """Stands in for the library's ways to run experts, in the table that it has for that."""
    library = sys.modules.get("transformers.integrations.moe")
    table = getattr(library, "ALL_EXPERTS_FUNCTIONS", {})
    before = dict(table)
    names = _IMPLEMENTATIONS if before else ()
    table.update({name: partial(_run_block, recorder, before["grouped_mm"]) for name in names})
    try:
        yield
    finally:
        for name in names:
            del table[name]
            if table.get(name) is not before.get(name):
                table[name] = before[name]
