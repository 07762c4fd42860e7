"""Ops that work element by element, and those that make a tensor from nothing."""

from typing import Any

from .base import OpRule, Slot, aten, call, rule_for


@rule_for(
    aten.bernoulli.default,
    aten.bernoulli.p,
    aten.bernoulli.Tensor,
    aten.copy.default,
    aten.elu_backward.default,
    aten.exponential.default,
    aten.fill,
    aten.floor_divide,
    aten.gelu_backward.default,
    aten.hardsigmoid_backward.default,
    aten.hardswish.default,
    aten.hardswish_backward.default,
    aten.hardtanh_backward.default,
    aten.leaky_relu_backward.default,
    aten.masked_fill,
    aten.mish_backward.default,
    aten.native_dropout.default,
    aten.normal_functional.default,
    aten.polar.default,
    aten.rand_like.default,
    aten.randn_like.default,
    aten.softplus_backward.default,
    aten.uniform.default,
    aten.zero.default,
)
def add_pointwise(rule: OpRule, /, *_: Any, **__: Any) -> None:
    rule.add_broadcast(*rule.slots)
    rule.fuses = True


@rule_for(aten.add.Tensor, aten.sub.Tensor)
def _add(rule: OpRule, lhs: Any, rhs: Any, **_: Any) -> None:
    add_pointwise(rule)
    if isinstance(lhs, Slot) and isinstance(rhs, Slot):
        rule.set_linear(lhs, rhs)


@rule_for(
    aten._to_copy.default,
    aten.clone.default,
    aten.div.Scalar,
    aten.div.Tensor,
    aten.mul.Scalar,
    aten.mul.Tensor,
    aten.native_dropout_backward.default,
    aten.neg.default,
)
def _scale(rule: OpRule, x: Any, *_: Any, **__: Any) -> None:
    add_pointwise(rule)
    # Terms that are each divided by zero would give NaN where their sum gives an infinity.
    is_safe = rule.target is not aten.div.Tensor or len(rule.operands) == 1
    if isinstance(x, Slot) and is_safe:
        rule.set_linear(x)


@rule_for(
    aten.empty.memory_format,
    aten.full.default,
    aten.ones.default,
    aten.rand.default,
    aten.randn.default,
    aten.zeros.default,
)
def _fill(rule: OpRule, *_: Any, **__: Any) -> None:
    add_pointwise(rule)
    rule.pass_shape(0)


@rule_for(aten.scalar_tensor.default, aten.arange, aten.linspace, aten.eye)
def _whole(rule: OpRule, *_: Any, **__: Any) -> None:
    """Each device makes all of it, and keeps its own part."""


@rule_for(aten.tril.default, aten.triu.default)
def _triangle(rule: OpRule, x: Slot, diagonal: int) -> None:
    add_pointwise(rule)
    rule.localize = lambda shard: call(
        rule.target, x, diagonal + shard.get_offset(x, -2) - shard.get_offset(x, -1)
    )
