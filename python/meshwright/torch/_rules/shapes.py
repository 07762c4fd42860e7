"""Views, and other ops that only move elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .. import _kernels
from .base import OpRule, Slot, aten, call, rule_for


def add_reshape(rule: OpRule, *sides: Sequence[tuple[tuple[int, int], int]]) -> None:
    """Gives factors to two lists of dimensions, with their extents, that hold the same elements."""
    left: list[list[Any]] = [[[dim, size] for dim, size in side if size > 1] for side in sides]
    source, result = left
    while source and result:
        heads = source[0], result[0]
        common = math.gcd(heads[0][1], heads[1][1])
        rule.add(heads[0][0], heads[1][0], size=common)
        for head in heads:
            head[1] //= common
        if all(head[1] > 1 for head in heads):
            _skip_unaligned(rule, source, result)
        source, result = ([entry for entry in side if entry[1] > 1] for side in (source, result))


def _skip_unaligned(rule: OpRule, *sides: list[Any]) -> None:
    """Keeps whole the dimensions up to where both sides have covered as many elements again."""
    covered, counts = [1, 1], [0, 0]
    while 0 in counts or covered[0] != covered[1]:
        side = covered.index(min(covered))
        entry = sides[side][counts[side]]
        rule.add(entry[0], kind="whole", size=entry[1])
        covered[side], entry[1] = covered[side] * entry[1], 1
        counts[side] += 1


def list_dims(slot: Slot) -> list[tuple[tuple[int, int], int]]:
    return [(slot[dim], size) for dim, size in enumerate(slot.shape)]


def _set_view(rule: OpRule, x: Slot) -> None:
    rule.view = True
    rule.set_linear(x)


@rule_for(aten.view.default, aten.unsqueeze.default, aten.squeeze)
def _reshape(rule: OpRule, x: Slot, *_: Any) -> None:
    if 0 not in x.shape:
        add_reshape(rule, list_dims(x), list_dims(rule.result))
    _set_view(rule, x)
    rule.localize = lambda shard: call(aten.reshape.default, x, shard.get_shape(rule.result))


@rule_for(aten.permute.default)
def _permute(rule: OpRule, x: Slot, order: Sequence[int]) -> None:
    for dim, source in enumerate(order if x.rank else ()):
        rule.add(x[source], rule.result[dim])
    _set_view(rule, x)


@rule_for(aten.t.default, aten.transpose.int)
def _transpose(rule: OpRule, x: Slot, first: int = 0, second: int = -1) -> None:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    _permute(rule, x, order)


@rule_for(aten.expand.default)
def _expand(rule: OpRule, x: Slot, *_: Any, **__: Any) -> None:
    rule.add_broadcast(x, rule.result)
    _set_view(rule, x)
    rule.pass_shape(1)


@rule_for(
    aten.slice.Tensor,
    aten.split.Tensor,
    aten.split_with_sizes.default,
    aten.unsafe_split.Tensor,
    aten.unsafe_split_with_sizes.default,
)
def _slice(rule: OpRule, x: Slot, *args: Any) -> None:
    dim = args[0] if rule.target is aten.slice.Tensor else args[1]
    rule.add_broadcast(*rule.slots, but=x.wrap(dim))
    _set_view(rule, x)


def _add_all_but(
    rule: OpRule, dims: int | Sequence[int], longer: Sequence[Slot], shorter: Sequence[Slot]
) -> None:
    """`shorter` begin with the dimensions of `longer` other than `dims`."""
    kept = [index for index in range(longer[0].rank) if index not in longer[0].wrap(dims)]
    for position, index in enumerate(kept):
        rule.add(*(slot[index] for slot in longer), *(slot[position] for slot in shorter))


@rule_for(aten.select.int, aten.unbind.int)
def _select(rule: OpRule, x: Slot, dim: int, *_: Any) -> None:
    _add_all_but(rule, dim, [x], rule.results)
    _set_view(rule, x)


@rule_for(aten.slice_backward.default)
def _slice_backward(rule: OpRule, gradient: Slot, _: Any, dim: int, *__: Any) -> None:
    rule.add_broadcast(*rule.slots, but=gradient.wrap(dim))
    rule.set_linear(gradient)
    rule.pass_shape(1)


@rule_for(aten.select_backward.default)
def _select_backward(rule: OpRule, gradient: Slot, _: Any, dim: int, *__: Any) -> None:
    _add_all_but(rule, dim, [rule.result], [gradient])
    rule.set_linear(gradient)
    rule.pass_shape(1)


@rule_for(aten.slice_scatter.default)
def _slice_scatter(rule: OpRule, x: Slot, source: Slot, dim: int, *_: Any) -> None:
    rule.add_broadcast(*rule.slots, but=x.wrap(dim))
    rule.set_linear(x, source)


@rule_for(aten.select_scatter.default)
def _select_scatter(rule: OpRule, x: Slot, source: Slot, dim: int, _: int) -> None:
    _add_all_but(rule, dim, [x, rule.result], [source])
    rule.set_linear(x, source)


@rule_for(aten.diagonal.default)
def _diagonal(rule: OpRule, x: Slot, _: int, *dims: int) -> None:
    _add_all_but(rule, dims, [x], rule.results)
    _set_view(rule, x)


@rule_for(aten.diag_embed.default, aten.diagonal_backward.default)
def _embed_diagonal(rule: OpRule, x: Slot, *args: Any) -> None:
    _add_all_but(rule, args[-2:], rule.results, [x])
    rule.set_linear(x)
    if rule.target is aten.diagonal_backward.default:
        rule.pass_shape(1)


@rule_for(aten.diagonal_scatter.default)
def _diagonal_scatter(rule: OpRule, x: Slot, source: Slot, _: int, *dims: int) -> None:
    _add_all_but(rule, dims, [x, rule.result], [source])
    rule.set_linear(x, source)


@rule_for(aten.unfold.default, aten.unfold_backward.default)
def _unfold(rule: OpRule, *args: Any) -> None:
    x, windows = sorted(rule.slots, key=lambda slot: slot.rank)
    for dim in sorted(set(range(x.rank)).difference(x.wrap(args[-3]))):
        rule.add(x[dim], windows[dim])
    if rule.target is aten.unfold.default:
        _set_view(rule, x)
    else:
        rule.pass_shape(1)


@rule_for(aten.view_as_real.default)
def _view_as_real(rule: OpRule, x: Slot) -> None:
    rule.add_leading(x.rank, *rule.slots)
    rule.view = True


@rule_for(aten.view_as_complex.default)
def _view_as_complex(rule: OpRule, x: Slot) -> None:
    rule.add_leading(x.rank - 1, *rule.slots)
    rule.fuses = True
    rule.localize = lambda _: call(_kernels.join_complex, x)


@rule_for(aten.view.dtype)
def _reinterpret(rule: OpRule, x: Slot, dtype: torch.dtype) -> None:
    for dim, extents in enumerate(zip(x.shape, rule.result.shape, strict=True)):
        rule.add_major(x[dim], rule.result[dim], size=min(extents))
    rule.view = x.shape == rule.result.shape
    if not rule.view:
        rule.localize = lambda _: call(_kernels.reinterpret, x, dtype)


@rule_for(aten.cat.default)
def _cat(rule: OpRule, tensors: Sequence[Slot], dim: int) -> None:
    rule.add_broadcast(*rule.slots, but=rule.result.wrap(dim))
    rule.set_linear(*tensors)


@rule_for(aten.stack.default)
def _stack(rule: OpRule, tensors: Sequence[Slot], dim: int) -> None:
    _add_all_but(rule, dim, [rule.result], tensors)
    rule.set_linear(*tensors)


@rule_for(aten.flip.default, aten.roll.default, aten.rot90.default)
def _reorder(rule: OpRule, x: Slot, *args: Any) -> None:
    rule.add_broadcast(x, rule.result, but=x.wrap(args[-1]))
    rule.set_linear(x)


@rule_for(aten.constant_pad_nd.default)
def _pad(rule: OpRule, x: Slot, widths: Sequence[int], _: Any) -> None:
    padded = [x.rank - 1 - index // 2 for index, width in enumerate(widths) if width]
    rule.add_broadcast(x, rule.result, but=padded)
