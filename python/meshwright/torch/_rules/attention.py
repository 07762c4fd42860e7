"""Fused attention."""

import math
from typing import Any

from .base import OpRule, aten, rule_for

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
