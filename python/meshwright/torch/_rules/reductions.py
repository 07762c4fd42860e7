"""Reductions, scans and sorts."""

from typing import Any

import torch

from .base import OpRule, Slot, aten, rule_for


def _add_reduction(rule: OpRule, x: Slot, dims: Any, combiner: str | None) -> None:
    """Without a combiner, the dimensions that are reduced stay whole."""
    reduced = x.wrap(dims)
    kept = [dim for dim in range(x.rank) if dim not in reduced]
    for position, dim in enumerate(kept):
        rule.add(x[dim], *(y[dim if y.rank == x.rank else position] for y in rule.results))
    if combiner:
        rule.combiner = combiner
        for dim in reduced:
            rule.add(x[dim], kind="reduced")


@rule_for(aten.sum.default, aten.sum.dim_IntList)
def _sum(rule: OpRule, x: Slot, dims: Any = None, *_: Any, **__: Any) -> None:
    _add_reduction(rule, x, dims, None if rule.result.dtype == torch.bool else "sum")
    rule.set_linear(x)


@rule_for(aten.amax.default, aten.amin.default, aten.max.default, aten.min.default)
def _extreme(rule: OpRule, x: Slot, dims: Any = None, *_: Any) -> None:
    is_max = rule.target in (aten.amax.default, aten.max.default)
    _add_reduction(rule, x, dims, "max" if is_max else "min")


@rule_for(
    aten.all.default, aten.all.dim, aten.all.dims, aten.any.default, aten.any.dim, aten.any.dims
)
def _truth(rule: OpRule, x: Slot, dims: Any = None, *_: Any) -> None:
    # Unlike elsewhere, an empty list means no dimension.
    if dims != []:
        _add_reduction(rule, x, dims, "and" if rule.target.overloadpacket is aten.all else "or")


@rule_for(
    aten.argmax.default,
    aten.argmin.default,
    aten.logsumexp.default,
    aten.max.dim,
    aten.min.dim,
    aten.prod.default,
    aten.prod.dim_int,
    aten.std.correction,
    aten.var.correction,
    aten.var_mean.correction,
)
def _reduce_whole(rule: OpRule, x: Slot, dims: Any = None, *_: Any, **__: Any) -> None:
    _add_reduction(rule, x, dims, None)


@rule_for(aten.linalg_vector_norm.default)
def _norm(rule: OpRule, x: Slot, _: Any, dims: Any, *__: Any, **___: Any) -> None:
    _add_reduction(rule, x, dims, None)


# Ops whose tensors all have one rank, by the position of the dimension that they work along.
_ALONG = {
    aten._log_softmax.default: 1,
    aten._log_softmax_backward_data.default: 2,
    aten._safe_softmax.default: 1,
    aten._softmax.default: 1,
    aten._softmax_backward_data.default: 2,
    aten.cummax.default: 1,
    aten.cummin.default: 1,
    aten.cumprod.default: 1,
    aten.cumsum.default: 1,
    aten.logcumsumexp.default: 1,
    aten.sort.default: 1,
    aten.topk.default: 2,
}


@rule_for(*_ALONG, aten.sort.stable)
def _along(rule: OpRule, *args: Any, dim: int = -1, **_: Any) -> None:
    along = args[_ALONG[rule.target]] if rule.target in _ALONG else dim
    rule.add_broadcast(*rule.slots, but=rule.result.wrap(along))
