"""Ops that work element by element, and those that make a tensor from nothing."""

from typing import Any

from .._kernels import list_parameters
from .base import OpRule, Slot, aten, call, rule_for


# Those that PyTorch does not tag as pointwise.
@rule_for(
    aten._conj_physical.default,
    aten._prelu_kernel.default,
    aten._prelu_kernel_backward.default,
    aten._standard_gamma.default,
    aten._standard_gamma_grad.default,
    aten.bernoulli.default,
    aten.bernoulli.p,
    aten.bernoulli.Tensor,
    aten.binomial.default,
    aten.cauchy.default,
    aten.complex.default,
    aten.copy.default,
    aten.elu_backward.default,
    aten.exponential.default,
    aten.fill,
    aten.floor_divide,
    aten.gelu_backward.default,
    aten.geometric.default,
    aten.hardshrink_backward.default,
    aten.hardsigmoid_backward.default,
    aten.hardswish.default,
    aten.hardswish_backward.default,
    aten.hardtanh_backward.default,
    aten.leaky_relu_backward.default,
    aten.log_normal.default,
    aten.masked_fill,
    aten.mish_backward.default,
    aten.native_dropout.default,
    aten.normal.float_Tensor,
    aten.normal.Tensor_float,
    aten.normal.Tensor_Tensor,
    aten.normal_functional.default,
    aten.poisson.default,
    aten.polar.default,
    aten.rand_like.default,
    aten.randint_like.default,
    aten.randint_like.low_dtype,
    aten.randn_like.default,
    aten.random,
    aten.rrelu_with_noise_backward.default,
    aten.rrelu_with_noise_functional.default,
    aten.rsub,
    aten.softplus_backward.default,
    aten.softshrink_backward.default,
    aten.uniform.default,
    aten.zero.default,
)
def add_pointwise(rule: OpRule, /, *_: Any, **__: Any) -> None:
    rule.add_broadcast(*rule.slots)
    rule.fuses = True


@rule_for(aten.log_sigmoid_forward.default, aten.log_sigmoid_backward.default)
def _log_sigmoid(rule: OpRule, x: Slot, *_: Any) -> None:
    """On a GPU, the tensor that one hands to the other is empty."""
    rule.add_broadcast(*(slot for slot in rule.slots if slot.shape == x.shape))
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
    aten.normal.float_float,
    aten.ones.default,
    aten.rand.default,
    aten.randint.default,
    aten.randint.low,
    aten.randn.default,
    aten.zeros.default,
)
def _fill(rule: OpRule, *_: Any, **__: Any) -> None:
    add_pointwise(rule)
    rule.pass_shape(list_parameters(rule.target).index("size"))


@rule_for(aten.tril.default, aten.triu.default)
def _triangle(rule: OpRule, x: Slot, diagonal: int) -> None:
    add_pointwise(rule)
    rule.localize = lambda shard: call(
        rule.target, x, diagonal + shard.get_offset(x, -2) - shard.get_offset(x, -1)
    )
