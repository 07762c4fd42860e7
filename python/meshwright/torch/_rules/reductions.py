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


@rule_for(aten.count_nonzero.default, aten.count_nonzero.dim_IntList, aten.nansum.default)
def _count(rule: OpRule, x: Slot, dims: Any, *_: Any, **__: Any) -> None:
    _add_reduction(rule, x, dims, None if rule.result.dtype == torch.bool else "sum")


@rule_for(aten.histc.default)
def _histogram(rule: OpRule, x: Slot, _: int, low: float, high: float) -> None:
    # Otherwise the data's own extremes bound the bins.
    for dim in range(x.rank if low != high else 0):
        rule.add(x[dim], kind="reduced")


@rule_for(aten.amax.default, aten.amin.default, aten.max.default, aten.min.default)
def _extreme(rule: OpRule, x: Slot, dims: Any = None, *_: Any) -> None:
    is_max = rule.target in (aten.amax.default, aten.max.default)
    _add_reduction(rule, x, dims, "max" if is_max else "min")


_ALL = (aten.all.default, aten.all.dim, aten.all.dims)


@rule_for(*_ALL, aten.any.default, aten.any.dim, aten.any.dims)
def _truth(rule: OpRule, x: Slot, dims: Any = None, *_: Any) -> None:
    # Unlike elsewhere, an empty list means no dimension.
    if dims != []:
        _add_reduction(rule, x, dims, "and" if rule.target in _ALL else "or")


@rule_for(
    aten.aminmax.default,
    aten.argmax.default,
    aten.argmin.default,
    aten.hash_tensor.default,
    aten.kthvalue.default,
    aten.linalg_vector_norm.default,
    aten.logsumexp.default,
    aten.max.dim,
    aten.median.default,
    aten.median.dim,
    aten.min.dim,
    aten.mode.default,
    aten.nanmedian.default,
    aten.nanmedian.dim,
    aten.norm.ScalarOpt_dim,
    aten.norm.ScalarOpt_dim_dtype,
    aten.prod.default,
    aten.prod.dim_int,
    aten.std.correction,
    aten.std_mean.correction,
    aten.var.correction,
    aten.var_mean.correction,
)
def _reduce_whole(rule: OpRule, x: Slot, *_: Any, **__: Any) -> None:
    _add_reduction(rule, x, rule.get_argument("dim"), None)


@rule_for(
    aten._log_softmax.default,
    aten._log_softmax_backward_data.default,
    aten._safe_softmax.default,
    aten._softmax.default,
    aten._softmax_backward_data.default,
    aten.cummax.default,
    aten.cummin.default,
    aten.cumprod.default,
    aten.cumsum.default,
    aten.glu.default,
    aten.glu_backward.default,
    aten.linalg_cross.default,
    aten.logcumsumexp.default,
    aten.sort.default,
    aten.sort.stable,
    aten.topk.default,
)
def _along(rule: OpRule, *_: Any, **__: Any) -> None:
    dim = rule.get_argument("dim")
    rule.add_broadcast(*rule.slots, but=rule.result.wrap(-1 if dim is None else dim))
