"""Rules from DTensor's strategies. Each of those for one mesh axis is one factor."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed.tensor import Partial, Replicate

from ...rule import Dim, Kind
from .. import _private
from .._graph import find_all, replace_all
from .base import OpRule, Slot


def _make_meta(slot: Slot, shape: Sequence[int]) -> torch.Tensor:
    return torch.empty(shape, dtype=slot.dtype, device="meta")


def _runs_on_shards(rule: OpRule, dims: list[Dim]) -> bool:
    """DTensor corrects the sizes among some ops' arguments, which a strategy does not show."""
    shapes = [list(shape) for shape in rule.shapes]
    for tensor, dim in dims:
        shapes[tensor][dim] -= 1
    args, kwargs = replace_all(
        Slot, lambda slot: _make_meta(slot, shapes[slot.index]), (rule.args, rule.kwargs)
    )
    try:
        returned = rule.target(*args, **kwargs)
    except (RuntimeError, IndexError, ValueError):
        return False
    return [list(t.shape) for t in find_all(torch.Tensor, [returned])] == shapes[
        rule.num_operands :
    ]


def _is_sum(placement: Any) -> bool:
    return type(placement) is Partial and placement.reduce_op == "sum"


def _add_strategy(rule: OpRule, placements: list[Any]) -> None:
    """`placements` has one for each operand, and then for each result."""
    dims = [(n, p.dim) for n, p in enumerate(placements) if hasattr(p, "dim")]
    operands, results = placements[: rule.num_operands], placements[rule.num_operands :]
    if (
        not all(hasattr(p, "dim") or isinstance(p, Replicate) for p in operands)
        or not all(hasattr(p, "dim") or _is_sum(p) for p in results)
        or not any(hasattr(p, "dim") for p in operands)
        or any(dim >= len(rule.shapes[n]) or rule.dims[n][dim] for n, dim in dims)
        or len({rule.shapes[n][dim] for n, dim in dims}) != 1
        or rule.shapes[dims[0][0]][dims[0][1]] < 2
        or any(
            _is_sum(p) and s.dtype == torch.bool for p, s in zip(results, rule.results, strict=True)
        )
        or not _runs_on_shards(rule, dims)
    ):
        return
    kind: Kind = "reduced" if any(map(_is_sum, results)) else "parallel"
    rule.add(*dims, kind=kind)


def add_strategies(rule: OpRule) -> bool:
    """Returns whether DTensor knows the op."""

    def describe(slot: Slot) -> Any:
        return _private.TensorMeta(
            torch.Size(slot.shape), _make_meta(slot, slot.shape).stride(), slot.dtype
        )

    list_strategies = _private.get_strategies(rule.target)
    if not list_strategies:
        return False
    try:
        strategies = list_strategies(
            rule.target, *replace_all(Slot, describe, (rule.args, rule.kwargs))
        )
    # They refuse the calls that they cannot split in all manner of ways.
    except Exception:
        return False
    for strategy in strategies:
        count = len(strategy) - rule.num_operands
        if count > max(rule.outputs):
            _add_strategy(rule, [*strategy[count:], *(strategy[n] for n in rule.outputs)])
    return True
