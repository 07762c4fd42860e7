"""Layer, group, batch and weight normalisation."""

from collections.abc import Sequence
from typing import Any

from .base import OpRule, Slot, aten, call, rule_for


@rule_for(aten.native_layer_norm.default, aten._fused_rms_norm.default)
def _layer_norm(rule: OpRule, x: Slot, normalized: Sequence[int], *_: Any) -> None:
    rule.add_leading(x.rank - len(normalized), x, *rule.results)


@rule_for(aten.native_layer_norm_backward.default, aten._fused_rms_norm_backward.default)
def _layer_norm_backward(
    rule: OpRule, _: Slot, x: Slot, normalized: Sequence[int], *__: Any
) -> None:
    """The input's gradient is split where those of the weight and the bias are summed."""
    rows = [slot for slot in rule.slots if slot.rank == x.rank]
    for dim in range(x.rank - len(normalized)):
        rule.add(*(slot[dim] for slot in rows), kind="reduced")


@rule_for(aten.native_group_norm.default, aten.native_group_norm_backward.default)
def _group_norm(rule: OpRule, *args: Any) -> None:
    x = rule.operands[0]
    rule.add(*(slot[0] for slot in rule.slots if slot.rank > 1), kind="reduced")
    position = 3 if rule.target is aten.native_group_norm.default else 5
    rule.localize = lambda shard: call(
        rule.target, *args[:position], shard.get_shape(x)[0], *args[position + 1 :]
    )


@rule_for(aten.native_batch_norm.default, aten._native_batch_norm_legit_no_training.default)
def _batch_norm(rule: OpRule, x: Slot, *_: Any) -> None:
    """In evaluation; in training it is taken apart."""
    rule.add_broadcast(x, rule.result, but=[1])
    rule.add(x[1], rule.result[1], *(s[0] for s in rule.slots if s.shape == x.shape[1:2]))


@rule_for(aten._weight_norm_interface.default, aten._weight_norm_interface_backward.default)
def _weight_norm(rule: OpRule, *_: Any) -> None:
    """Each slice along `dim` has a norm of its own."""
    dim, rank = rule.get_argument("dim"), rule.result.rank
    if all(slot.rank == rank for slot in rule.slots):
        rule.add(*(slot[dim] for slot in rule.slots))
