"""Writes a training step as MLIR, kernel by kernel, as a framework's front end would.

Tensors have named dimensions, and the names give each `mw.opaque` its rule and its sharding.
Nothing here knows how long anything takes.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

# The mesh axes that split each named dimension.
Split: TypeAlias = Mapping[str, tuple[str, ...]]
# A letter for each dimension, and the type of the elements.
Form: TypeAlias = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    dims: str
    element: str
    split: Split
    # The dimensions over which it is a sum that devices have yet to complete.
    summed: str = ""
    # ZeRO may split it further than `split` says.
    is_stored: bool = False

    @property
    def form(self) -> Form:
        return self.dims, self.element


def _join_names(tensors: Iterable[Tensor]) -> str:
    return ", ".join(tensor.name for tensor in tensors)


class Program:
    """A function whose body is the loop over micro-batches."""

    def __init__(self, mesh: Mapping[str, int], sizes: Mapping[str, int]) -> None:
        self._mesh, self._sizes = mesh, sizes
        self._arguments: list[str] = []
        self._lines: list[str] = []
        self._resharded: dict[tuple[Tensor, str], Tensor] = {}
        # What the loop carries: before and after a trip, and the argument that it lies like.
        self._totals: list[tuple[Tensor, Tensor, Tensor | None]] = []

    def _format_types(self, *tensors: Tensor) -> str:
        return ", ".join(
            f"tensor<{''.join(f'{self._sizes[dim]}x' for dim in tensor.dims)}{tensor.element}>"
            for tensor in tensors
        )

    def _format_sharding(self, tensor: Tensor) -> str:
        def find_axes(dims: str) -> list[str]:
            return [x for dim in dims for x in tensor.split.get(dim, ()) if self._mesh[x] > 1]

        def format_axes(axes: Iterable[str]) -> str:
            return "{" + ", ".join(map(json.dumps, axes)) + "}"

        text = f"[{', '.join(format_axes(find_axes(dim)) for dim in tensor.dims)}]"
        if pending := find_axes(tensor.summed):
            text += f", unreduced={format_axes(axis for axis in self._mesh if axis in pending)}"
        return f"#mw.sharding<@mesh, {text}>"

    def add_argument(self, form: Form, split: Split, *, is_parameter: bool = False) -> Tensor:
        tensor = Tensor(f"%arg{len(self._arguments)}", *form, split, is_stored=is_parameter)
        self._arguments.append(
            f"{tensor.name}: {self._format_types(tensor)} "
            f"{{{'mw.param, ' * is_parameter}mw.sharding = {self._format_sharding(tensor)}}}"
        )
        return tensor

    def _reshard(self, tensor: Tensor, split: Split) -> Tensor:
        """A recipe fixes what each kernel reads, and leaves propagation no cheaper way."""
        moved = replace(tensor, name=f"%v{len(self._lines)}", split=split, summed="")
        sharding = self._format_sharding(moved)
        if sharding == self._format_sharding(tensor) and not tensor.is_stored:
            return tensor
        if (tensor, sharding) not in self._resharded:
            self._resharded[tensor, sharding] = moved
            self._lines.append(
                f"{moved.name} = mw.reshard {tensor.name} {sharding.removeprefix('#mw.sharding')}"
                f" : {self._format_types(tensor)}"
            )
        return self._resharded[tensor, sharding]

    def add_op(
        self,
        head: str,
        inputs: Sequence[Tensor],
        outputs: Sequence[Form],
        split: Split,
        attributes: Iterable[str] = (),
        summed: str = "",
    ) -> list[Tensor]:
        """`head` has `%0` and so on for the inputs.

        An output is a sum over those dimensions of `summed` that it lacks. An op that is given
        such sums over the same dimensions works on their terms.
        """
        inputs = [
            x if x.summed == summed != "" and x.dims == outputs[0][0] else self._reshard(x, split)
            for x in inputs
        ]
        head = re.sub(r"%(\d+)", lambda number: inputs[int(number[1])].name, head)
        name = f"%v{len(self._lines)}"
        results = [
            Tensor(f"{name}#{n}", dims, element, split, "".join(x for x in summed if x not in dims))
            for n, (dims, element) in enumerate(outputs)
        ]
        sharding = f"mw.sharding = [{', '.join(map(self._format_sharding, results))}]"
        self._lines.append(
            f"{name}:{len(results)} = {head} {{{', '.join([*attributes, sharding])}}}"
            f" : ({self._format_types(*inputs)}) -> ({self._format_types(*results)})"
        )
        return results

    def add_kernel(
        self,
        name: str,
        inputs: Sequence[Tensor],
        outputs: Sequence[Form],
        split: Split,
        kind: Literal["map", "product", "lookup", "view", "addition"] = "map",
    ) -> list[Tensor]:
        sides = [tensor.dims for tensor in inputs], [dims for dims, _ in outputs]
        factors = dict.fromkeys("".join(sides[0] + sides[1]))
        summed = "".join(dim for dim in factors if any(dim not in dims for dims in sides[1]))
        words = dict.fromkeys(summed, " indexed" if kind == "lookup" else " reduced")
        stated = ", ".join(
            f"{dim} = {self._sizes[dim]}{words.get(dim, '') if dim in split else ' whole'}"
            for dim in factors
        )
        operands, results = (", ".join(f"[{', '.join(dims)}]" for dims in side) for side in sides)
        rule = f"({operands}) -> ({results}) {{{stated}}}"
        attributes = ["view"] * (kind == "view")
        if kind == "product":
            attributes.append(f"flops = {2 * math.prod(self._sizes[dim] for dim in factors)}.0")
        if kind == "addition" and inputs[0].summed == inputs[1].summed != "":
            rule, summed = f"{rule} linear [0, 1]", inputs[0].summed
        numbers = ", ".join(f"%{n}" for n in range(len(inputs)))
        head = f'mw.opaque "{name}"({numbers}) rule <{rule}>'
        return self.add_op(head, inputs, outputs, split, attributes, summed)

    def add_barrier(self, tensor: Tensor, *others: Tensor, ends_stage: bool = False) -> Tensor:
        """Returns `tensor` for uses that share nothing with its own, and wait for `others`."""
        name, inputs = f"%v{len(self._lines)}", (tensor, *others)
        entries = ", ".join([self._format_sharding(tensor), *["unit"] * len(others)])
        sharding = (
            "" if tensor.is_stored else f"{{{'mw.cut, ' * ends_stage}mw.sharding = [{entries}]}}"
        )
        self._lines.append(
            f"{name}:{len(inputs)} = mw.barrier {_join_names(inputs)} {sharding}"
            f" : {self._format_types(*inputs)}"
        )
        return replace(tensor, name=f"{name}#0")

    def add_to_total(self, term: Tensor, element: str, like: Tensor | None = None) -> None:
        """The function returns the sum of `term` over the micro-batches, in `element`."""
        total = replace(term, name=f"%total{len(self._totals)}", element=element)
        added = replace(total, name=f"%v{len(self._lines)}")
        identity = "affine_map<({0}) -> ({0})>".format(", ".join(term.dims))
        cast = f"%wide = arith.extf %term : {term.element} to {element}" * (element != term.element)
        self._lines.append(f"""{added.name} = linalg.generic {{
  indexing_maps = [{identity}, {identity}],
  iterator_types = {json.dumps(["parallel"] * len(term.dims))}}}
  ins({term.name} : {self._format_types(term)}) outs({total.name} : {self._format_types(total)}) {{
^bb0(%term: {term.element}, %old: {element}):
  {cast}
  %new = arith.addf %old, {"%wide" if cast else "%term"} : {element}
  linalg.yield %new : {element}
}} -> {self._format_types(total)}""")
        self._totals.append((total, added, like))

    def format(self, microbatches: int) -> str:
        totals, added, likes = zip(*self._totals, strict=True)
        types = self._format_types(*totals)
        results = ", ".join(
            self._format_types(total)
            + (f" {{mw.like = {like.name.removeprefix('%arg')}}}" if like else "")
            for total, like in zip(totals, likes, strict=True)
        )
        carried = ", ".join(f"{total.name} = {total.name}_0" for total in totals)
        axes = ", ".join(f'"{name}"={size}' for name, size in self._mesh.items())
        return "\n".join(
            [
                f"mw.mesh @mesh = <[{axes}]>",
                f"func.func @main({', '.join(self._arguments)}) -> ({results})",
                "    attributes {mw.step = {eager = true}} {",
                "%zero = arith.constant 0 : index",
                "%one = arith.constant 1 : index",
                f"%count = arith.constant {microbatches} : index",
                *(
                    f"{x.name}_0 = arith.constant dense<0.0> : {self._format_types(x)}"
                    for x in totals
                ),
                f"%sums:{len(totals)} = scf.for %trip = %zero to %count step %one",
                f"    iter_args({carried}) -> ({types}) {{",
                *self._lines,
                f"scf.yield {_join_names(added)} : {types}",
                "} {mw.microbatches}",
                f"return {', '.join(f'%sums#{n}' for n in range(len(totals)))} : {types}",
                "}",
            ]
        )


class Tape:
    """Builds the backward pass from what the forward pass has recorded, in reverse."""

    def __init__(self, program: Program, sum_type: str) -> None:
        self._program, self._sum_type = program, sum_type
        self._entries: list[Callable[[], None]] = []
        self._cotangents: dict[Tensor, Tensor] = {}
        # The argument that each weight is, and how many of its uses have no gradient yet.
        self._arguments: dict[Tensor, Tensor] = {}
        self._uses: Counter[Tensor] = Counter()

    def add_weight(self, form: Form, split: Split) -> Tensor:
        argument = self._program.add_argument(form, split, is_parameter=True)
        weight = self._program.add_barrier(argument)
        self._arguments[weight] = argument
        return weight

    def record(self, backward: Callable[[], None], weights: Iterable[Tensor] = ()) -> None:
        """`backward` will add to the cotangent of each of `weights`."""
        self._uses.update(weights)
        self._entries.append(backward)

    def take(self, tensor: Tensor) -> Tensor:
        return self._cotangents.pop(tensor)

    def add(self, tensor: Tensor, term: Tensor) -> None:
        if earlier := self._cotangents.get(tensor):
            split = term.split if tensor in self._arguments else tensor.split
            (term,) = self._program.add_kernel(
                "add", [earlier, term], [term.form], split, "addition"
            )
        self._cotangents[tensor] = term
        if tensor in self._arguments:
            self._uses[tensor] -= 1
            if self._uses[tensor] == 0:
                self._program.add_to_total(term, self._sum_type, self._arguments[tensor])

    def play(self, length: int = 0) -> None:
        while len(self._entries) > length:
            self._entries.pop()()

    def checkpoint(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """Calls `function` now, and again in the backward pass."""
        length, uses = len(self._entries), self._uses.copy()
        output = function(*inputs)
        del self._entries[length:]
        self._uses = uses

        def backward() -> None:
            cotangent = self.take(output)
            copies = [self._program.add_barrier(tensor, cotangent) for tensor in inputs]
            self._cotangents[function(*copies)] = cotangent
            self.play(length)
            for tensor, copy in zip(inputs, copies, strict=True):
                self.add(tensor, self.take(copy))

        self.record(backward)
        return output
