"""Where a tensor has its examples, and what an op does on a part of them."""

import copy
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from .._rules import OpRule, Shard, Slot
from .._rules.base import call, rule_for


class Cut(NamedTuple):
    """Where a tensor has its examples: `dim` is some blocks, and a micro-batch has a part of each.

    At first each rank has a block, so that no row has to move. A reshape may multiply them.
    """

    dim: int
    blocks: int


def take(x: torch.Tensor, trip: torch.Tensor, dim: int, blocks: int, count: int) -> torch.Tensor:
    return x.unflatten(dim, (blocks, count, -1)).select(dim + 1, int(trip)).flatten(dim, dim + 1)


@rule_for(take)
def _add_take(rule: OpRule, x: Slot, trip: Slot, dim: int, blocks: int, count: int) -> None:
    rows = x.shape[dim] // blocks // count
    rule.add_broadcast(x, rule.result, but=[dim])
    rule.add(x[dim], rule.result[dim], size=blocks, even=True)
    rule.add(x[dim], size=count, kind="whole")
    rule.add(x[dim], rule.result[dim], size=rows, kind="whole")
    rule.localize = lambda shard: call(
        take, x, trip, dim, shard.get_shape(rule.result)[dim] // rows, count
    )


def shrink(shape: tuple[int, ...], cut: Cut | None, count: int) -> tuple[int, ...]:
    return tuple(n // count if cut and dim == cut.dim else n for dim, n in enumerate(shape))


@dataclass(frozen=True)
class Split:
    """One micro-batch's call: its rule, and where each of its tensors is cut."""

    rule: OpRule
    cuts: list[Cut | None]
    is_summed: bool = False


def find_factor(rule: OpRule, tensor: int, cut: Cut) -> tuple[int, int] | None:
    """Returns the factor into which the cut falls, and that factor's number of blocks."""
    blocks = cut.blocks
    for number in rule.dims[tensor][cut.dim]:
        if blocks % (size := rule.factors[number].size):
            return number, blocks
        blocks //= size
    return None


def split_rule(rule: OpRule, number: int, blocks: int, count: int) -> Split | None:
    """Fails unless the factor can be cut, and all its parts make the same call."""
    factor = rule.factors[number]
    is_summed = factor.kind == "reduced" and rule.combiner == "sum"
    is_minor = any(number in own[1:] for dims in rule.dims for own in dims)
    is_divisible = factor.size % (blocks * count) == 0 and (rule.view or not is_minor)
    if not is_divisible or not (is_summed or factor.kind == "parallel"):
        return None

    def find_cut(dims: list[list[int]]) -> Cut | None:
        for dim, own in enumerate(dims):
            if number in own:
                majors = (rule.factors[n].size for n in own[: own.index(number)])
                return Cut(dim, math.prod(majors) * blocks)
        return None

    cuts, part = list(map(find_cut, rule.dims)), copy.copy(rule)
    part.shapes = [shrink(shape, cut, count) for shape, cut in zip(rule.shapes, cuts, strict=True)]
    part.factors = [replace(f, size=f.size // count) if f is factor else f for f in rule.factors]
    part.flops = rule.flops / count

    def localize(index: int) -> object:
        offsets = [
            tuple(index * n if cut and dim == cut.dim else 0 for dim, n in enumerate(shape))
            for shape, cut in zip(part.shapes, cuts, strict=True)
        ]
        return rule.localize(Shard(part.shapes, offsets))

    return Split(part, cuts, is_summed) if localize(0) == localize(1) else None
