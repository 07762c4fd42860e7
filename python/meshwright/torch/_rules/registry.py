"""Finds the rule of a node: the user's, ours, or one made from DTensor's strategies."""

from collections.abc import Callable
from typing import Any

import torch

from ...rule import Rule
from .._graph import Node, replace_all
from .._kernels import Check, OutOfPlace
from .._places import refuse
from .._private import OpOverload
from .base import RULES, OpRule, Slot, rule_for
from .elementwise import add_pointwise
from .strategies import add_strategies


def register_rule(
    op: Any, rule: str | Callable[..., None], *, whole: str = "", contraction: bool = False
) -> None:
    """Says how an op of `torch.ops`, or a `torch.library.custom_op`, can be split.

    Args:
        op: The op. A backward pass that calls an op of its own needs a rule for that too.
        rule: An equation with a term for each tensor that the op takes and returns, such as
            `"...i,oi->...o"`. As in `einsum`, a result that lacks a letter is summed over it.
            Or a function that fills in a `meshwright.Rule`, which it gets before the op's
            arguments; there a tensor has a `shape`, and `tensor[dim]` names a dimension.
        whole: The letters of the equation that must not be split.
        contraction: The op multiplies and adds once for each combination of its letters.
    """

    def fill(built: OpRule, /, *args: Any, **kwargs: Any) -> None:
        if isinstance(rule, str):
            built.add_equation(rule, whole)
        else:
            rule(built, *args, **kwargs)
        if contraction:
            built.count_flops()

    overload = getattr(op, "_opoverload", op)
    if not isinstance(overload, OpOverload) and not hasattr(overload, "overloads"):
        raise TypeError(f"op must be from torch.ops or torch.library.custom_op, not {op!r}")
    rule_for(overload)(fill)


def _require_even_where_replicated(rule: Rule) -> None:
    """A device whose block is empty calls nothing, and so cannot make a whole result."""
    results = [
        {n for dim in dims for n in dim}
        for dims, shape in list(zip(rule.dims, rule.shapes, strict=True))[rule.num_operands :]
        if 0 not in shape
    ]
    for number, factor in enumerate(rule.factors):
        factor.even |= factor.kind == "parallel" and not all(number in used for used in results)


def _fill(rule: OpRule) -> None:
    target = rule.target.op if isinstance(rule.target, OutOfPlace) else rule.target
    if fill := RULES.get(target) or RULES.get(type(target)):
        fill(rule, *rule.args, **rule.kwargs)
    elif torch.Tag.pointwise in getattr(target, "tags", ()):
        add_pointwise(rule)
    # Each device makes all of a tensor that comes from nothing, and keeps its own part.
    elif rule.operands and not isinstance(target, Check):
        rule.is_known = isinstance(rule.target, OpOverload) and add_strategies(rule)
    _require_even_where_replicated(rule)


def find_rule(node: Node, known: dict[Any, OpRule]) -> OpRule:
    """`known` keeps the rules of earlier calls, since a model's layers repeat theirs."""
    rule = OpRule(node)
    arguments = replace_all(Slot, lambda slot: (slot.shape, slot.dtype), (rule.args, rule.kwargs))
    key = node.target, repr(arguments), tuple(rule.shapes)
    if key not in known:
        try:
            _fill(rule)
        except (IndexError, TypeError, ValueError) as error:
            message = f"the rule of '{node.name}' does not fit its call: {error}"
            raise refuse(message, node.place.line) from error
        known[key] = rule
    return known[key]
