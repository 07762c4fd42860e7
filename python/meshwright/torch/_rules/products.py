"""Matrix products and convolutions."""

import math
import string
from collections.abc import Sequence
from typing import Any

from ...rule import Dim
from .. import _kernels
from .._kernels import list_parameters
from .base import OpRule, Slot, aten, call, rule_for

_EQUATIONS = {
    aten.mm.default: "mk,kn->mn",
    aten.bmm.default: "bmk,bkn->bmn",
    aten.mv.default: "mk,k->m",
    aten.dot.default: "k,k->",
    aten.vdot.default: "k,k->",
    _kernels.linear: "...k,kn->...n",
    _kernels.linear_weight_gradient: "...m,...n->mn",
    _kernels.batched_matmul: "...mk,...kn->...mn",
}


@rule_for(*_EQUATIONS)
def _product(rule: OpRule, *_: Slot) -> None:
    rule.add_equation(_EQUATIONS[rule.target])
    rule.count_flops()


@rule_for(aten.addr.default)
def _outer(rule: OpRule, x: Slot, *vectors: Slot, **_: Any) -> None:
    for dim, vector in zip((-2, -1), vectors, strict=True):
        own = [x[dim]] if x.rank >= -dim and x.shape[dim] != 1 else []
        rule.add(vector[0], rule.result[dim], *own)


@rule_for(aten._trilinear.default)
def _trilinear(rule: OpRule, *args: Any) -> None:
    """After the three operands come the letters that each lacks, and those that the result does."""
    count = args[0].rank + len(args[3])
    terms = (
        "".join(letter for n, letter in enumerate(string.ascii_letters[:count]) if n not in lacked)
        for lacked in ([dim % count for dim in dims] for dims in args[3:7])
    )
    rule.add_equation("{},{},{}->{}".format(*terms))
    rule.count_flops()


@rule_for(_kernels.grouped_mm)
def _grouped_product(rule: OpRule, lhs: Slot, rhs: Slot, _: Slot) -> None:
    """The groups stay whole, and so does the dimension that they divide."""
    equation, divided = {
        (2, 2): ("mk,kn,g->gmn", "k"),
        (2, 3): ("mk,gkn,g->mn", "m"),
        (3, 2): ("gmk,kn,g->mn", "n"),
    }[lhs.rank, rhs.rank]
    rule.add_equation(equation, whole=f"g{divided}")
    rule.flops = 2.0 * math.prod(lhs.shape[-2:]) * rhs.shape[-1]


def _count_convolution(rule: OpRule, x: Slot, weight: Slot, y: Slot, transposed: bool) -> None:
    positions = math.prod((x if transposed else y).shape[2:])
    rule.flops += 2.0 * x.shape[0] * positions * math.prod(weight.shape)


def _add_groups(rule: OpRule, x: Slot, *dims: Dim) -> None:
    """Each device convolves some of the groups."""
    groups, position = rule.get_argument("groups"), list_parameters(rule.target).index("groups")
    rule.add_major(*dims, size=groups)
    rule.localize = lambda shard: call(
        rule.target,
        *rule.args[:position],
        groups * shard.get_shape(x)[1] // x.shape[1],
        *rule.args[position + 1 :],
    )


@rule_for(aten.convolution.default)
def _convolution(rule: OpRule, x: Slot, weight: Slot, bias: Slot | None, *options: Any) -> None:
    y, transposed, groups = rule.result, options[3], options[5]
    biases = [bias[0]] if bias else []
    rule.add(x[0], y[0])
    if groups > 1:
        _add_groups(rule, x, x[1], weight[0], y[1], *biases)
    else:
        rule.add(weight[transposed], y[1], *biases)
        if not bias:
            rule.add(weight[not transposed], x[1], kind="reduced")
    _count_convolution(rule, x, weight, y, transposed)


@rule_for(aten.convolution_backward.default)
def _convolution_backward(rule: OpRule, dy: Slot, x: Slot, weight: Slot, *options: Any) -> None:
    transposed, groups = options[4], options[6]
    xs: Sequence[Slot] = [x, *([rule.outputs[0]] if 0 in rule.outputs else [])]
    weights: Sequence[Slot] = [weight, *([rule.outputs[1]] if 1 in rule.outputs else [])]
    rule.add(dy[0], *(slot[0] for slot in xs), kind="reduced")
    if groups > 1:
        _add_groups(rule, x, dy[1], *(slot[1] for slot in xs), *(slot[0] for slot in weights))
    else:
        rule.add(dy[1], *(slot[transposed] for slot in weights), kind="reduced")
        rule.add(*(slot[1] for slot in xs), *(slot[not transposed] for slot in weights))
    for _ in rule.results:
        _count_convolution(rule, x, weight, dy, transposed)
