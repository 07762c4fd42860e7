"""Matrix products, convolutions and attention."""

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


ATTENTION = (
    aten._scaled_dot_product_cudnn_attention.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
)
_ATTENTION_BACKWARD = (
    aten._scaled_dot_product_cudnn_attention_backward.default,
    aten._scaled_dot_product_efficient_attention_backward.default,
    aten._scaled_dot_product_flash_attention_backward.default,
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default,
)


@rule_for(*ATTENTION, *_ATTENTION_BACKWARD)
def _attention(rule: OpRule, *_: Any, **__: Any) -> None:
    """The batch and the key heads split. The query heads of one key head stay together."""
    is_backward = rule.target in _ATTENTION_BACKWARD
    queries, keys = rule.operands[is_backward:][:2]
    (batch, heads, _, _), key_heads = queries.shape, keys.shape[1]
    # The others are the generator's state and the offsets of packed sequences.
    tensors = [slot for slot in rule.slots if slot.rank > 2]
    masks = [
        slot for slot in rule.operands[3:] if slot.rank == 3 and slot.shape[:2] != (batch, heads)
    ]
    if not masks:
        rule.add(*(slot[0] for slot in tensors if slot.shape[0] == batch))
        rule.add(*(slot[1] for slot in tensors if slot.shape[1] > 1), size=key_heads)
        grouped = [slot[1] for slot in tensors if slot.shape[1] == heads]
        rule.add(*grouped, kind="whole", size=heads // key_heads)
    rule.flops = (10.0 if is_backward else 4.0) * math.prod(queries.shape) * keys.shape[2]
