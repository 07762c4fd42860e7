"""What a rule for one of PyTorch's ops is written with."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch

from ...rule import Dim, Kind, Rule
from .._graph import Node, Value, find_all, replace_all
from .._kernels import list_parameters

aten = torch.ops.aten
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Slot:
    """An operand or a result of the op that a rule is for. `slot[dim]` is a dimension of it."""

    index: int
    shape: tuple[int, ...]
    dtype: torch.dtype
    routed_width: int = 0

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, dim: int) -> Dim:
        return self.index, range(self.rank)[dim]

    def wrap(self, dims: int | Sequence[int] | None) -> list[int]:
        """Counts dimensions from the front. As for PyTorch's reductions, none means all."""
        listed = [dims] if isinstance(dims, int) else dims or range(self.rank)
        return [dim % self.rank for dim in listed] if self.rank else []


@dataclass(frozen=True)
class Shard:
    """The part of each of an op's tensors that one device has, without padding."""

    shapes: Sequence[tuple[int, ...]]
    offsets: Sequence[tuple[int, ...]]

    def get_shape(self, slot: Slot) -> list[int]:
        return list(self.shapes[slot.index])

    def get_offset(self, slot: Slot, dim: int) -> int:
        return self.offsets[slot.index][dim]

    def is_split(self, slot: Slot, dim: int) -> bool:
        return self.shapes[slot.index][dim] != slot.shape[dim]


LocalCall: TypeAlias = tuple[Callable[..., Any], Sequence[Any], dict[str, Any]]


def call(target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> LocalCall:
    return target, args, kwargs


class OpRule(Rule):
    """The rule of one call, with its cost, and with what a device calls in its place."""

    def __init__(self, node: Node) -> None:
        numbers = itertools.count()

        def make_slot(value: Value) -> Slot:
            return Slot(next(numbers), value.shape, value.dtype, value.routed_width)

        self.target = node.target
        self.args, self.kwargs = replace_all(Value, make_slot, (node.args, node.kwargs))
        self.operands: list[Slot] = list(find_all(Slot, (self.args, *self.kwargs.values())))
        # By their positions in what the op returns, which may leave some out.
        self.outputs = {position or 0: make_slot(value) for position, value in node.results.items()}
        self.results = list(self.outputs.values())
        super().__init__([s.shape for s in self.operands], [s.shape for s in self.results])
        self.is_known = True
        self.flops = 0.0
        self.view = self.fuses = False
        self.takes_empty_blocks = any(slot.routed_width for slot in self.slots)
        # Returns what a device calls, or None for the op as it stands. It is not called for a
        # shard without elements, unless the op takes such.
        self.localize: Callable[[Shard], LocalCall | None] = lambda _: None

    @property
    def result(self) -> Slot:
        return self.results[0]

    @property
    def slots(self) -> list[Slot]:
        return self.operands + self.results

    def add_broadcast(self, *slots: Slot, but: Collection[int] = ()) -> None:
        """Aligns `slots` at their last dimensions, and splits all of those of the longest."""
        rank = max(slot.rank for slot in slots)
        for dim in range(-rank, 0):
            dims = [s[dim] for s in slots if s.rank >= -dim and s.shape[dim] != 1]
            if dims and dim + rank not in but:
                self.add(*dims)

    def add_leading(self, count: int, *slots: Slot) -> None:
        """Splits the first `count` dimensions of `slots` alike."""
        for dim in range(count):
            self.add(*(slot[dim] for slot in slots))

    def add_major(self, *dims: Dim, size: int, kind: Kind = "parallel") -> None:
        """Splits `dims` alike into `size` groups, each of which stays whole."""
        self.add(*dims, size=size, kind=kind)
        for tensor, dim in dims if size > 1 else ():
            self.add((tensor, dim), size=self.shapes[tensor][dim] // size, kind="whole")

    def get_argument(self, name: str) -> Any:
        """By its name in the op's schema. Returns None if there is none, or it is left out."""
        named = dict(zip(list_parameters(self.target), self.args, strict=False))
        return (named | self.kwargs).get(name)

    def set_linear(self, *slots: Slot) -> None:
        """Sums of floats alone pass: other types round, wrap or saturate."""
        if all(slot.dtype.is_floating_point for slot in (*slots, *self.results)):
            self.linear = [slot.index for slot in slots]

    def count_flops(self) -> None:
        """For a contraction with a factor for each of its loops."""
        self.flops = 2.0 * math.prod(factor.size for factor in self.factors)

    def pass_shape(self, position: int, slot: Slot | None = None) -> None:
        """The argument at `position` is the shape of `slot`, or else of the result."""
        args, shaped = self.args, slot or self.result
        self.localize = lambda shard: call(
            self.target,
            *args[:position],
            shard.get_shape(shaped),
            *args[position + 1 :],
            **self.kwargs,
        )


# Each gets the rule to fill in, and the op's arguments with a slot for each tensor.
RULES: dict[Any, Callable[..., None]] = {}


def rule_for(*targets: Any) -> Callable[[F], F]:
    """A name such as `aten.sum` stands for all its overloads."""

    def register(function: F) -> F:
        for target in targets:
            names = target.overloads() if hasattr(target, "overloads") else None
            overloads = [getattr(target, name) for name in names] if names else [target]
            RULES.update(dict.fromkeys(overloads, function))
        return function

    return register
