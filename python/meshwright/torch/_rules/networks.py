"""Normalisation, pooling and losses."""

from collections.abc import Sequence
from typing import Any

from .. import _kernels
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


# By the number of dimensions at the end that they work on.
_WINDOWS = {
    aten._adaptive_avg_pool2d.default: 2,
    aten._adaptive_avg_pool2d_backward.default: 2,
    aten.avg_pool2d.default: 2,
    aten.avg_pool2d_backward.default: 2,
    aten.max_pool2d_with_indices.default: 2,
    aten.max_pool2d_with_indices_backward.default: 2,
    aten.reflection_pad2d.default: 2,
    aten.reflection_pad2d_backward.default: 2,
    aten.replication_pad2d.default: 2,
    aten.replication_pad2d_backward.default: 2,
    aten.upsample_bicubic2d.default: 2,
    aten.upsample_bilinear2d.default: 2,
    aten.upsample_nearest2d.default: 2,
}


@rule_for(*_WINDOWS)
def _window(rule: OpRule, x: Slot, *_: Any) -> None:
    rule.add_leading(x.rank - _WINDOWS[rule.target], *rule.slots)


@rule_for(
    aten.upsample_bicubic2d_backward.default,
    aten.upsample_bilinear2d_backward.default,
    aten.upsample_nearest2d_backward.default,
)
def _resize_backward(rule: OpRule, *_: Any) -> None:
    rule.add_leading(2, *rule.slots)
    rule.pass_shape(2)


@rule_for(_kernels.sum_exp)
def _sum_exp(rule: OpRule, *_: Slot) -> None:
    rule.add_equation("nc,n->n")


@rule_for(_kernels.pick)
def _pick(rule: OpRule, logits: Slot, labels: Slot) -> None:
    rule.add_leading(1, *rule.slots)
    rule.add(logits[1], kind="indexed")
    rule.localize = lambda shard: call(
        rule.target, logits, labels, shard.get_offset(logits, 1), logits.shape[1]
    )


@rule_for(_kernels.cross_entropy_backward)
def _cross_entropy_backward(rule: OpRule, logits: Slot, *rows: Slot) -> None:
    rule.add_equation("nc,n,n,n,n->nc")
    rule.localize = lambda shard: call(rule.target, logits, *rows, shard.get_offset(logits, 1))


@rule_for(aten.nll_loss_backward.default)
def _nll_loss_backward(rule: OpRule, gradient: Slot, x: Slot, labels: Slot, *_: Any) -> None:
    if x.rank == 2:
        rule.add_leading(1, x, labels, rule.result, *[gradient] * gradient.rank)
