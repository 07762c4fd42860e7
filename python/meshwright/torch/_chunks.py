"""Fused weights. A device's block of a dimension of chunks is its block of each chunk, joined.

To the planner, such a dimension has its elements in another order, in which blocks are
consecutive. Most ops cannot tell, as long as all their tensors agree on the order. So the mark
spreads from the weight through the ops' factors, as far as those that take the chunks apart.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import torch

from . import _attention, _kernels
from ._graph import Node, Place, Value
from ._rules import OpRule, Shard, Slot, find_rule
from ._rules.base import LocalCall, call, rule_for
from ._rules.shapes import add_reshape, list_dims
from ._step import Step, boundary, make_node

aten = torch.ops.aten
Chunks: TypeAlias = tuple[int, tuple[int, ...]]

# Their kernels are told where a shard starts.
_POSITIONAL = (
    aten.embedding.default,
    aten.embedding_dense_backward.default,
    aten.tril.default,
    aten.triu.default,
    _attention.attend,
    _attention.attend_backward,
    _kernels.cross_entropy_backward,
    _kernels.pick,
)
_SLICES = {aten.slice.Tensor: 2, aten.slice_backward.default: 3}


def reorder(block: Any, extent: int, chunks: Chunks, *, join: bool) -> Any:
    """Puts a block of `extent` into the planner's order, or with `join` back into PyTorch's."""
    dim, sizes = chunks
    units = [size // math.gcd(*sizes) for size in sizes]
    count, rest = divmod(extent, sum(units))
    if rest or count < 2:
        return block
    if join:
        parts = block.unflatten(dim, (count, sum(units))).split(units, dim + 1)
        return torch.cat([parts[n].flatten(dim, dim + 1) for n in range(len(units))], dim)
    parts = block.split([count * unit for unit in units], dim)
    pieces = [parts[n].unflatten(dim, (count, unit)) for n, unit in enumerate(units)]
    return torch.cat(pieces, dim + 1).flatten(dim, dim + 1)


def _add_chunk_factor(rule: OpRule, dims: list[tuple[int, int]], count: int, kind: Any) -> None:
    rule.add(*dims, size=count, kind=kind, even=True)
    for tensor, dim in dims:
        rule.add((tensor, dim), size=rule.shapes[tensor][dim] // count, kind="whole")


def _part_chunks(rule: OpRule, tensor: int, chunks: Chunks) -> bool:
    """Lets an op that takes whole chunks apart, or joins them, work on blocks of them."""
    dim, sizes = chunks
    edges = [0, *itertools.accumulate(sizes)]
    is_joined = tensor >= rule.num_operands
    target, args = rule.target, list(rule.args)
    pieces = [slot for slot in rule.slots if slot.index != tensor]
    if target in _SLICES and is_joined == (target is aten.slice_backward.default):
        start, end, step = slice(*args[_SLICES[target] :]).indices(edges[-1])
        fits = step == 1 and (start, end) in itertools.pairwise(edges)
    else:
        splits = (
            (aten.cat.default,) if is_joined else (aten.split.Tensor, aten.split_with_sizes.default)
        )
        fits = target in splits and tuple(slot.shape[dim] for slot in pieces) == sizes
    if not fits:
        return False
    _add_chunk_factor(rule, [slot[dim] for slot in rule.slots], math.gcd(*sizes), "parallel")

    def localize(shard: Shard) -> LocalCall | None:
        if target is aten.cat.default:
            return None
        if target not in _SLICES:
            extents = [shard.get_shape(slot)[dim] for slot in pieces]
            return call(aten.split_with_sizes.default, args[0], extents, dim)
        blocks = edges[-1] // shard.shapes[tensor][dim]
        shape = [shard.get_shape(rule.result)] * is_joined
        return call(target, args[0], *shape, dim, start // blocks, end // blocks, 1)

    rule.localize = localize
    return True


def _reshape_chunks(rule: OpRule, tensor: int, chunks: Chunks) -> bool:
    """The same for a view that gives equal chunks a dimension of their own."""
    dim, sizes = chunks
    fused, other = list_dims(rule.slots[tensor]), list_dims(rule.slots[1 - tensor])
    if len(set(sizes)) > 1 or [e for _, e in other[: dim + 1]] != [
        *rule.shapes[tensor][:dim],
        len(sizes),
    ]:
        return False
    fused[dim] = fused[dim][0], sizes[0]
    rule.factors, rule.dims = [], [[[] for _ in shape] for shape in rule.shapes]
    add_reshape(rule, fused, other[:dim] + other[dim + 1 :])
    rule.add(fused[dim][0], size=len(sizes), kind="whole")
    return True


def _pass_chunks(rule: OpRule, tensor: int, chunks: Chunks) -> list[tuple[int, int]]:
    """Changes the rule to suit a tensor with chunks. Returns the dimensions that have them too."""
    dim, sizes = chunks
    factors = rule.dims[tensor][dim]
    if not factors:
        _part_chunks(rule, tensor, chunks)
        return []
    if rule.target is aten.view.default and _reshape_chunks(rule, tensor, chunks):
        return []
    factor = rule.factors[factors[0]]
    dims = [(t, d) for t, own in enumerate(rule.dims) for d, n in enumerate(own) if factors[0] in n]
    if rule.target in _POSITIONAL or any(len(rule.dims[t][d]) > 1 for t, d in dims):
        for number in factors:
            rule.factors[number].kind = "whole"
        return []
    kind, factor.kind = factor.kind, "whole"
    for t, d in dims:
        rule.dims[t][d] = []
    _add_chunk_factor(rule, dims, math.gcd(*sizes), kind)
    return dims


def spread_chunks(step: Step, marked: Mapping[Value, Chunks]) -> None:
    """Fills in `step.chunks`, and changes the rules of the ops on those values."""
    touching: dict[Value, list[tuple[Node, int]]] = {}
    for node in step.nodes:
        for tensor, value in enumerate((*node.operands, *node.results.values())):
            touching.setdefault(value, []).append((node, tensor))
    step.chunks.update(marked)
    pending, changed = list(marked), set()
    settled: set[tuple[Node, int]] = set()

    def mark(value: Value, chunks: Chunks) -> None:
        if value not in step.chunks:
            step.chunks[value] = chunks
            pending.append(value)
        elif step.chunks[value] != chunks:
            raise ValueError("two weights meet whose chunks differ; give them the same")

    while pending:
        chunks = step.chunks[value := pending.pop()]
        for node, tensor in touching.get(value, ()):
            values = [*node.operands, *node.results.values()]
            if node.target is boundary:
                mark(values[tensor - len(node.results)], chunks)
            elif (node, tensor) not in settled:
                if node not in changed:
                    changed.add(node)
                    step.rules[node] = find_rule(node, {})
                for other, dim in _pass_chunks(step.rules[node], tensor, chunks):
                    settled.add((node, other))
                    mark(values[other], (dim, chunks[1]))


def _gate(x: torch.Tensor, _: int) -> torch.Tensor:
    """Needs a dimension whole, so that its two sides may order that differently."""
    return x


@rule_for(_gate)
def _add_gate(rule: OpRule, _: Slot, dim: int) -> None:
    rule.add_broadcast(*rule.slots, but=[dim])
    rule.view = True


def _make_gate(value: Value, dim: int, place: Place, is_backward: bool) -> Node:
    node = make_node(_gate, [value], place, is_backward)
    node.args += (dim,)
    return node


def store_plainly(step: Step, marked: Mapping[Value, Chunks]) -> dict[Value, Chunks]:
    """Keeps the chunks away from arguments and results, which a `DTensor` must describe.

    Returns the values to mark in their place.
    """
    inner: dict[Value, Chunks] = {}
    nodes: list[Node] = []
    gated: dict[Value, Value] = {}
    for node in step.nodes:
        for value in node.operands if node.target is not boundary else ():
            if value in marked and value in step.arguments and value not in gated:
                nodes.append(_make_gate(value, marked[value][0], node.place, node.is_backward))
                gated[value] = nodes[-1].results[None]
                inner[gated[value]] = marked[value]
        if node.target is not boundary:
            node.replace_operands(lambda value: gated.get(value, value))
        nodes.append(node)
    for index, value in enumerate(step.results):
        if value in marked and value.node:
            nodes.append(_make_gate(value, marked[value][0], value.node.place, is_backward=True))
            step.results[index] = nodes[-1].results[None]
            inner[value] = marked[value]
    step.nodes = nodes
    step.add_rules(node for node in nodes if node.target is _gate)
    return inner
