"""Losses. Their sums and means are taken apart, so these are for each example's loss."""

from typing import Any

from .. import _kernels
from .._decompositions.losses import BY_ELEMENT, BY_ROW, Reduction
from .base import OpRule, Slot, aten, call, rule_for


@rule_for(*BY_ELEMENT, *filter(None, BY_ELEMENT.values()))
def _by_element(rule: OpRule, *_: Any) -> None:
    if rule.get_argument("reduction") == Reduction.NONE:
        rule.add_broadcast(*rule.slots)


@rule_for(*BY_ROW, *BY_ROW.values())
def _by_row(rule: OpRule, *_: Any) -> None:
    if rule.get_argument("reduction") == Reduction.NONE and rule.get_argument("self").rank == 2:
        weights = rule.get_argument("weight")
        rule.add_leading(1, *(slot for slot in rule.slots if slot != weights))


@rule_for(
    aten.nll_loss_backward.default,
    aten.nll_loss_forward.default,
    aten.nll_loss2d_backward.default,
    aten.nll_loss2d_forward.default,
)
def _likelihood(rule: OpRule, *_: Any) -> None:
    """The backward op is told the total weight, and so works on a part of a mean too."""
    x, labels, weights = map(rule.get_argument, ("self", "target", "weight"))
    if x.rank > 1 and rule.result.rank:
        for dim in range(labels.rank):
            slots = (slot for slot in rule.slots if slot.rank and slot != weights)
            rule.add(*(slot[dim + 1 if dim and slot.rank == x.rank else dim] for slot in slots))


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


@rule_for(_kernels.ctc_loss, _kernels.ctc_loss_backward)
def _ctc_loss(rule: OpRule, *_: Any) -> None:
    """Time comes before the batch. It splits if each example has a row of targets, and if the
    lengths are tensors."""
    if [slot.rank for slot in rule.operands[-4:]] == [3, 2, 1, 1]:
        rule.add(*(slot[1 if slot.rank == 3 else 0] for slot in rule.slots))
