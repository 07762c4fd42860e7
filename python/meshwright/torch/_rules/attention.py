"""Fused attention. It is planned as `mw.attention`, whose loops its rule's factors stand for."""

import math
from collections.abc import Sequence
from typing import Any

from ..._device_program import Axes, Instruction
from .._attention import KERNELS, Position, Settings, attend, attend_backward
from .._graph import Node
from .._grid import Spans, count_devices, get_block, get_index, list_group
from .._kernels import list_parameters
from .base import OpRule, Shard, Slot, call, rule_for

# Queries, keys, heads of keys, heads of a group, the batch, and the features of keys and of values.
LOOPS = "qkhgbde"
_QUERY, _KEY, _VALUE, _OUTPUT, _ROWS = "bhgqd", "bhkd", "bhke", "bhgqe", "bhgq"


def _list_terms(rule: OpRule) -> list[str]:
    """The loops of each operand and result."""
    terms = [_QUERY, _KEY, _VALUE, Settings(*rule.args[-1]).mask_dims][: 4 - (rule.args[3] is None)]
    if rule.target is attend:
        return [*terms, _OUTPUT, _ROWS, _ROWS]
    return [*terms, _OUTPUT, _ROWS, _ROWS, _OUTPUT, _QUERY, _KEY, _VALUE]


def _list_loops(rule: OpRule) -> list[str]:
    """The loop of each factor."""
    places = zip(_QUERY + _VALUE, rule.dims[0] + rule.dims[2], strict=True)
    loops = {number: loop for loop, factors in places for number in factors}
    return [loops[number] for number in range(len(rule.factors))]


@rule_for(attend, attend_backward)
def _attention(rule: OpRule, query: Slot, key: Slot, value: Slot, *_: Any) -> None:
    terms, is_backward = _list_terms(rule), rule.target is attend_backward
    for loop in LOOPS:
        dims = [(n, term.index(loop)) for n, term in enumerate(terms) if loop in term]
        is_summed = is_backward and loop in "qg"
        rule.add(*dims, kind="whole" if loop in "kde" else "reduced" if is_summed else "parallel")
    rule.flops = (10.0 if is_backward else 4.0) * math.prod(query.shape) * key.shape[2]
    rule.localize = lambda shard: call(
        rule.target, *rule.args, tuple(Position(shard.get_offset(query, 3)))
    )


def is_attention(rule: OpRule) -> bool:
    """Fused weights may have kept a loop whole, which only the rule of an opaque op can say."""
    return rule.target in (attend, attend_backward) and all(
        (factor.kind == "whole") == (loop in "kde")
        for factor, loop in zip(rule.factors, _list_loops(rule), strict=True)
    )


def format_op(rule: OpRule, names: Sequence[str], attributes: Sequence[str | None]) -> str:
    """The op up to its types."""
    count = 3 + (rule.args[3] is not None)
    maps = ", ".join(
        f"affine_map<({', '.join(LOOPS)}) -> ({', '.join(term)})>"
        for term in _list_terms(rule)[: count + 2]
    )
    words = ["mw.attention" + "_backward" * (rule.target is attend_backward), ", ".join(names[:3])]
    if count > 3:
        words.append(f"with({names[3]})")
    if rule.target is attend_backward:
        words.append(f"from({', '.join(names[count:-1])}) by {names[-1]}")
    if Settings(*rule.args[-1]).is_causal:
        words.append("ahead 0")
    entries = filter(None, [f"indexing_maps = [{maps}]", *attributes])
    return f"{' '.join(words)} {{{', '.join(entries)}}}"


def read_split(rule: OpRule, instruction: Instruction) -> Sequence[Axes]:
    """The axes of each factor of any op's rule. Attention has them by its loops."""
    split = instruction.axes.get("split")
    if not split or instruction.name == "opaque":
        return split or [()] * len(rule.factors)
    axes = dict(zip(LOOPS, split, strict=True))
    return [axes["q" if instruction.ring and loop == "k" else loop] for loop in _list_loops(rule)]


def locate_step(
    rule: OpRule, instruction: Instruction, split: Sequence[Spans], position: int
) -> tuple[Shard, Position]:
    """The blocks that a device has in a step of a ring. Results so far are like the results."""
    step, spans = instruction.ring, dict(zip(_list_loops(rule), split, strict=True))
    assert step
    ring = spans["q"]
    size, index = count_devices(ring), get_index(position, ring)
    owner = (index - step.number) % size
    blocks = []
    for number, (term, shape) in enumerate(zip(_list_terms(rule), rule.shapes, strict=True)):
        own = spans | {"k": () if number == 3 and rule.args[3] is not None else ring}
        where = {"k": list_group(position, ring)[owner]}
        blocks.append(
            [
                get_block(where.get(loop, position), own.get(loop, ()), extent)
                for loop, extent in zip(term, shape, strict=True)
            ]
        )
    offsets, shapes = ([tuple(block[n] for block in dims) for dims in blocks] for n in (0, 1))
    at = Position(offsets[0][3] - offsets[1][2], offsets[1][2])
    if step.is_striped:
        at = Position(0 if owner <= index else -1, owner, size)
    return Shard(shapes, offsets), at._replace(is_step=True, is_final=not step.widens)


@rule_for(*(op for pair in KERNELS.values() for op in pair))
def _kernel(rule: OpRule, *_: Any, **__: Any) -> None:
    """With dropout or a trained bias, only the batch and the key heads split."""
    is_backward = any(rule.target is backward for _, backward in KERNELS.values())
    queries, keys = rule.operands[is_backward:][:2]
    (batch, heads), key_heads = queries.shape[:2], keys.shape[1]
    # The others are the generator's state and the offsets of packed sequences.
    tensors = [slot for slot in rule.slots if slot.rank > 2]
    masks = [
        slot for slot in rule.operands[3:] if slot.rank == 3 and slot.shape[:2] != (batch, heads)
    ]
    if not masks:
        rule.add(*(slot[0] for slot in tensors if slot.shape[0] == batch))
        rule.add(*(slot[1] for slot in tensors if slot.shape[1] > 1), size=key_heads)
        grouped = [slot[1] for slot in tensors if slot.shape[1] == heads]
        rule.add(*grouped, kind="whole", size=heads // key_heads)
    rule.flops = (10.0 if is_backward else 4.0) * math.prod(queries.shape) * keys.shape[2]


def find_drawing_kernel(node: Node) -> Node | None:
    """For a kernel's backward op with dropout, the call whose random numbers it draws again."""
    if not any(node.target is backward for _, backward in KERNELS.values()):
        return None
    named = dict(zip(list_parameters(node.target), node.args, strict=False))
    forward: Node | None = named["philox_seed"].node if named["dropout_p"] else None
    return forward
