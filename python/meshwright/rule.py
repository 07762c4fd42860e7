"""How an op that Meshwright does not know can be split."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["parallel", "reduced", "indexed", "whole"]
# A tensor's number, counting operands and then results, and one of its dimensions.
Dim: TypeAlias = tuple[int, int]


@dataclass
class Factor:
    """One direction in which an op's work divides."""

    size: int
    kind: Kind = "parallel"
    even: bool = False

    @property
    def is_reduced(self) -> bool:
        return self.kind in ("reduced", "indexed")


class Rule:
    """Says which dimensions of an op's tensors are split together. It prints as a `#mw.rule`.

    A new rule splits nothing. `linear` lists the operands whose sums the op passes on, and
    `combiner` joins the results that a split leaves unreduced.
    """

    def __init__(self, operands: Sequence[Sequence[int]], results: Sequence[Sequence[int]]) -> None:
        self.shapes = [tuple(shape) for shape in (*operands, *results)]
        self.num_operands = len(operands)
        self.factors: list[Factor] = []
        self.dims: list[list[list[int]]] = [[[] for _ in shape] for shape in self.shapes]
        self.linear: Sequence[int] = ()
        self.combiner = "sum"

    def add(
        self, *dims: Dim, kind: Kind = "parallel", size: int | None = None, even: bool = False
    ) -> None:
        """Adds a factor that `dims` share. A dimension that has one gets this as a minor one."""
        if size is None:
            extents = {self.shapes[tensor][dim] for tensor, dim in dims}
            if len(extents) != 1:
                raise ValueError(f"one factor cannot have the sizes {sorted(extents)}")
            size = extents.pop()
        # There is nothing to split, and without it the rest of a dimension may split unevenly.
        if size == 1:
            return
        for tensor, dim in dims:
            self.dims[tensor][dim].append(len(self.factors))
        self.factors.append(Factor(size, kind if size else "whole", even))

    def add_equation(self, equation: str, whole: str = "") -> None:
        """Adds a factor for each letter of an equation such as `"...i,oi->...o"`.

        As in `einsum`, a result that lacks a letter is summed over it, and a dimension of size
        one is broadcast. The letters in `whole` are never split.
        """
        terms = equation.replace(" ", "").replace("->", ",").removeprefix(",").split(",")
        if len(terms) != len(self.shapes):
            raise ValueError(
                f"'{equation}' has {len(terms)} tensors, and the op {len(self.shapes)}"
            )
        places: dict[str | int, list[Dim]] = {}
        for tensor, (term, shape) in enumerate(zip(terms, self.shapes, strict=True)):
            before, dots, after = term.partition("...")
            count = len(shape) - len(before) - len(after)
            if count < 0 or (count and not dots):
                raise ValueError(f"'{term}' in '{equation}' does not fit the shape {shape}")
            labels: list[str | int] = [*before, *range(-count, 0), *after]
            for dim, label in enumerate(labels):
                if shape[dim] != 1 and str(label) not in set(whole):
                    places.setdefault(label, []).append((tensor, dim))
        for dims in places.values():
            tensors = {tensor for tensor, _ in dims}
            if len(tensors) < len(dims):
                continue
            is_kept = tensors.issuperset(range(self.num_operands, len(self.shapes)))
            is_read = min(tensors) < self.num_operands
            self.add(*dims, kind="reduced" if is_read and not is_kept else "parallel")

    def __str__(self) -> str:
        tensors = [
            "[" + ", ".join(" * ".join(f"f{n}" for n in dim) or "*" for dim in dims) + "]"
            for dims in self.dims
        ]
        operands, results = tensors[: self.num_operands], tensors[self.num_operands :]
        factors = (
            f"f{n} = {factor.size}"
            + f" {factor.kind}" * (factor.kind != "parallel")
            + " even" * factor.even
            for n, factor in enumerate(self.factors)
        )
        return (
            f"#mw.rule<({', '.join(operands)}) -> ({', '.join(results)}) {{{', '.join(factors)}}}"
            + f" linear {list(self.linear)}" * bool(self.linear)
            + f" by {self.combiner}" * (self.combiner != "sum")
            + ">"
        )
