"""Ops that read or write at computed positions."""

from collections.abc import Sequence
from typing import Any

from .. import _kernels
from .base import LocalCall, OpRule, Shard, Slot, aten, call, rule_for


@rule_for(aten.embedding.default)
def _embedding(rule: OpRule, table: Slot, indices: Slot, *_: Any) -> None:
    rule.add_leading(indices.rank, indices, rule.result)
    rule.add(table[0], kind="indexed")
    rule.add(table[1], rule.result[-1])

    def localize(shard: Shard) -> LocalCall | None:
        if not shard.is_split(table, 0):
            return None
        return call(
            _kernels.embed_block, table, indices, shard.get_offset(table, 0), table.shape[0]
        )

    rule.localize = localize


@rule_for(aten.embedding_dense_backward.default)
def _embedding_backward(
    rule: OpRule, gradient: Slot, indices: Slot, _: int, padding: int, by_frequency: bool
) -> None:
    table = rule.result
    rule.add(gradient[-1], table[1])
    if by_frequency:
        return
    for dim in range(indices.rank):
        rule.add(gradient[dim], indices[dim], kind="reduced")
    rule.add(table[0])
    rule.set_linear(gradient)

    def localize(shard: Shard) -> LocalCall | None:
        if not shard.is_split(table, 0):
            return None
        block = shard.get_offset(table, 0), shard.get_shape(table)[0]
        return call(_kernels.embed_block_backward, gradient, indices, *block, padding)

    rule.localize = localize


@rule_for(aten.gather.default, aten.scatter, aten.scatter_add.default, aten.scatter_reduce.two)
def _along_positions(rule: OpRule, x: Slot, dim: int, *_: Any, **__: Any) -> None:
    """The other dimensions split where the index covers all of them."""
    if any(slot.rank != x.rank for slot in rule.slots):
        return
    for other in range(x.rank):
        if other not in x.wrap(dim) and all(s.shape[other] == x.shape[other] for s in rule.slots):
            rule.add(*(slot[other] for slot in rule.slots))
    if x.rank and rule.target is aten.gather.default:
        rule.add(rule.operands[1][dim], rule.result[dim])


@rule_for(
    aten.index_add.default,
    aten.index_copy.default,
    aten.index_fill.int_Scalar,
    aten.index_fill.int_Tensor,
    aten.index_reduce.default,
)
def _update_slices(rule: OpRule, x: Slot, dim: int, index: Slot, *_: Any, **__: Any) -> None:
    rule.add_broadcast(*(slot for slot in rule.slots if slot != index), but=x.wrap(dim))


@rule_for(_kernels.select_sum)
def _select_sum(rule: OpRule, _: Any, dim: int, index: Slot, values: Slot) -> None:
    rule.add_broadcast(values, rule.result, but=rule.result.wrap(dim))
    if values.rank and index.rank:
        rule.add(index[0], values[dim], kind="reduced")
    rule.pass_shape(0)


@rule_for(aten.take.default)
def _take(rule: OpRule, _: Slot, index: Slot) -> None:
    rule.add_broadcast(index, rule.result)


@rule_for(aten.bucketize.Tensor, aten.isin.Tensor_Tensor, aten.isin.Tensor_Scalar)
def _look_up(rule: OpRule, x: Slot, *_: Any, **__: Any) -> None:
    rule.add_broadcast(x, rule.result)


@rule_for(aten.searchsorted.Tensor)
def _search(rule: OpRule, table: Slot, x: Slot, **_: Any) -> None:
    rule.add_leading(table.rank - 1, *rule.slots)
    for dim in range(max(table.rank - 1, 0), x.rank):
        rule.add(x[dim], rule.result[dim])


@rule_for(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def _embedding_bag(rule: OpRule, *_: Any) -> None:
    """Only by columns, since the offsets count from the start of all indices."""
    rule.add(*(slot[1] for slot in rule.slots if slot.rank == 2))


@rule_for(
    aten._embedding_bag_backward.default, aten._embedding_bag_per_sample_weights_backward.default
)
def _embedding_bag_backward(rule: OpRule, *_: Any) -> None:
    rule.add(*(slot[1] for slot in rule.slots if slot.rank == 2), kind="reduced")


@rule_for(aten.index_select.default)
def _index_select(rule: OpRule, x: Slot, dim: int, indices: Slot) -> None:
    rule.add_broadcast(x, rule.result, but=x.wrap(dim))
    if x.rank and indices.rank:
        rule.add(indices[0], rule.result[dim])


def _add_indexing(
    rule: OpRule, tables: Sequence[Slot], indices: Sequence[Slot | None], picked: Slot, sums: bool
) -> None:
    """`picked` has the shape of `tables[0][indices]`, or broadcasts to it.

    The dimensions of the indices split only if `picked` is the result, or `sums` into it.
    """
    given = {dim: index for dim, index in enumerate(indices) if index}
    if any(index.dtype.itemsize == 1 for index in given.values()):
        return
    count = max(index.rank for index in given.values())
    first = min(given) if max(given) - min(given) < len(given) else 0
    rest = [dim for dim in range(tables[0].rank) if dim not in given]
    labels: list[int | None] = [*rest[:first], *[None] * count, *rest[first:]]
    for position, dim in enumerate(labels):
        back = position - len(labels)
        own = [picked[back]] if picked.rank >= -back and picked.shape[back] > 1 else []
        if dim is not None:
            rule.add(*(table[dim] for table in tables), *own)
        elif sums or picked in rule.results:
            back = position - first - count
            dims = [i[back] for i in given.values() if i.rank >= -back and i.shape[back] > 1]
            if dims:
                rule.add(*dims, *own, kind="reduced" if sums else "parallel")


@rule_for(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(rule: OpRule, x: Slot, indices: Sequence[Slot | None]) -> None:
    _add_indexing(rule, [x], indices, rule.result, sums=False)


@rule_for(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(
    rule: OpRule, x: Slot, indices: Sequence[Slot | None], values: Slot, _: bool
) -> None:
    _add_indexing(rule, [x, rule.result], indices, values, sums=False)


@rule_for(_kernels.index_sum)
def _index_sum(rule: OpRule, _: Any, indices: Sequence[Slot | None], values: Slot) -> None:
    _add_indexing(rule, [rule.result], indices, values, sums=True)
    rule.pass_shape(0)


@rule_for(
    aten.masked_scatter.default,
    aten.masked_scatter_backward.default,
    aten.nonzero.default,
    aten.nonzero_static.default,
    _kernels.restride,
)
def _whole(rule: OpRule, *_: Any, **__: Any) -> None:
    """Where an element goes depends on all those before it."""
