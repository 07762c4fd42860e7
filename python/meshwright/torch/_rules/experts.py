"""Ops on routed rows. They split by tokens and by experts; one expert's matrix stays whole."""

import math
from typing import Any

from .._experts import kernels
from .base import OpRule, Slot, rule_for

_EQUATIONS = {
    kernels.dispatch: "th,te->te",
    kernels.combine_backward: "th,te,te->te,te",
    kernels.sum_by_expert: "te->eo",
}


def _add_factors(rule: OpRule, equation: str) -> None:
    """`t` are the tokens and `e` the experts. Features stay whole."""
    rule.add_equation(equation, whole="hio")


def _count_flops(rule: OpRule, routed: Slot, width: int) -> None:
    """Each element of the rows is multiplied by `width` weights."""
    rule.flops = 2.0 * math.prod(routed.shape) * routed.routed_width * width


@rule_for(*_EQUATIONS)
def _move(rule: OpRule, *_: Any) -> None:
    _add_factors(rule, _EQUATIONS[rule.target])


@rule_for(kernels.Activation)
def _activation(rule: OpRule, *routed: Slot) -> None:
    _add_factors(rule, ",".join(["te"] * len(routed)) + "->te")


@rule_for(kernels.combine)
def _combine(rule: OpRule, _: Slot, weights: Slot | None) -> None:
    _add_factors(rule, "te,te->th" if weights else "te->th")


@rule_for(kernels.multiply)
def _multiply(
    rule: OpRule, matrices: Slot, rows: Slot, bias: Slot | None, transposes: bool
) -> None:
    _add_factors(rule, "eio,te,eo->te" if bias else "eio,te->te")
    _count_flops(rule, rows, matrices.shape[1 if transposes else 2])


@rule_for(kernels.sum_outer_products)
def _sum_outer_products(rule: OpRule, lhs: Slot, _: Slot) -> None:
    _add_factors(rule, "te,te->eio")
    _count_flops(rule, lhs, rule.result.shape[2])
