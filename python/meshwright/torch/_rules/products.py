"""Matrix products and convolutions."""

import math
from collections.abc import Sequence
from typing import Any

from .. import _kernels
from .base import OpRule, Slot, aten, rule_for

_EQUATIONS = {
    aten.mm.default: "mk,kn->mn",
    aten.bmm.default: "bmk,bkn->bmn",
    aten.mv.default: "mk,k->m",
    aten.dot.default: "k,k->",
    _kernels.linear: "...k,kn->...n",
    _kernels.linear_weight_gradient: "...m,...n->mn",
    _kernels.batched_matmul: "...mk,...kn->...mn",
}


@rule_for(*_EQUATIONS)
def _product(rule: OpRule, *_: Slot) -> None:
    rule.add_equation(_EQUATIONS[rule.target])
    rule.count_flops()


def _count_convolution(rule: OpRule, x: Slot, weight: Slot, y: Slot, transposed: bool) -> None:
    positions = math.prod((x if transposed else y).shape[2:])
    rule.flops += 2.0 * x.shape[0] * positions * math.prod(weight.shape)


@rule_for(aten.convolution.default)
def _convolution(rule: OpRule, x: Slot, weight: Slot, bias: Slot | None, *options: Any) -> None:
    y, transposed, groups = rule.result, options[3], options[5]
    rule.add(x[0], y[0])
    if groups == 1:
        rule.add(weight[transposed], y[1], *([bias[0]] if bias else []))
        if not bias:
            rule.add(weight[not transposed], x[1], kind="reduced")
    _count_convolution(rule, x, weight, y, transposed)


@rule_for(aten.convolution_backward.default)
def _convolution_backward(rule: OpRule, dy: Slot, x: Slot, weight: Slot, *options: Any) -> None:
    transposed, groups = options[4], options[6]
    xs: Sequence[Slot] = [x, *([rule.outputs[0]] if 0 in rule.outputs else [])]
    weights: Sequence[Slot] = [weight, *([rule.outputs[1]] if 1 in rule.outputs else [])]
    rule.add(dy[0], *(slot[0] for slot in xs), kind="reduced")
    if groups == 1:
        rule.add(dy[1], *(slot[transposed] for slot in weights), kind="reduced")
        rule.add(*(slot[1] for slot in xs), *(slot[not transposed] for slot in weights))
    for _ in rule.results:
        _count_convolution(rule, x, weight, dy, transposed)
