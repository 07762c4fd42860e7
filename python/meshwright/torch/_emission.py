"""Writes a step as MLIR: a `mw.opaque` for each node, whose payload is the node's number."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import torch

from ..sharding import Axis, Mesh, PartitionSpec
from ._graph import Node, Place, Value
from ._kernels import linear
from ._places import refuse
from ._rules import OpRule, attention
from ._step import Loop, Step, add_up, boundary

_TYPES = {
    torch.bool: "i1",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
}


def _quote(text: str) -> str:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda m: b"\\%02X" % m[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'


def _format_element(value: Value) -> str:
    """Only a type's size and kind matter to a plan."""
    dtype, bits = value.dtype, value.dtype.itemsize * 8
    if dtype.is_complex:
        return f"complex<f{bits // 2}>"
    return _TYPES.get(dtype, f"f{bits}" if dtype.is_floating_point and bits > 8 else f"i{bits}")


# The types that a loop may carry, by their names in MLIR.
DTYPES: dict[str | None, torch.dtype] = {
    _format_element(Value((), dtype, ())): dtype
    for dtype in (
        *(torch.bfloat16, torch.float16, torch.float32, torch.float64),
        *(torch.complex64, torch.complex128, torch.int32, torch.int64),
        *(torch.bool, torch.int8, torch.int16, torch.float8_e4m3fn, torch.float8_e5m2),
    )
}


def _format_type(value: Value) -> str:
    element = _format_element(value)
    if value.routed_width:
        element = f"vector<{value.routed_width}x{element}>"
    return f"tensor<{''.join(f'{extent}x' for extent in value.shape)}{element}>"


def _format_axes(axes: Iterable[Axis]) -> str:
    return ", ".join(
        _quote(axis)
        if isinstance(axis, str)
        else f"{_quote(axis.name)}:({axis.pre_size}){axis.size}"
        for axis in axes
    )


def _format_sharding(spec: PartitionSpec, rank: int, closed_on: Mesh | None = None) -> str:
    dims = (
        "{?}"
        if dim < len(spec) and spec[dim] is spec.UNCONSTRAINED
        else f"{{{_format_axes(spec.get_axes(dim))}}}"
        for dim in range(rank)
    )
    used = {axis for dim in range(rank) for axis in spec.get_axes(dim)} if closed_on else ()
    unused = [axis for axis in closed_on.axis_names if axis not in used] if closed_on else []
    pending = f", replicated={{{_format_axes(unused)}}}" if unused else ""
    if spec.unreduced:
        combiner = "" if spec.combiner == "sum" else spec.combiner
        pending += f", unreduced={combiner}{{{_format_axes(sorted(spec.unreduced, key=repr))}}}"
    return f"#mw.sharding<@mesh, [{', '.join(dims)}]{pending}>"


def _format_place(place: Place) -> str:
    line = f"{_quote(place.line.file)}:{place.line.line}:0" if place.line else "unknown"
    return f"loc(fused<{_quote(place.module)}>[{line}])" if place.module else f"loc({line})"


def _format_attributes(entries: Iterable[str | None]) -> str:
    return "{" + ", ".join(filter(None, entries)) + "}"


def _count_tokens(step: Step) -> int:
    """In the program, a model's buffers of integers look like its inputs."""
    ids = (v for v in step.capture.forward.inputs.values() if v.dtype in (torch.int32, torch.int64))
    return max((math.prod(value.shape) for value in ids if len(value.shape) == 2), default=0)


class Emitter:
    """`specs` constrain values of the step. Other arguments get theirs from `compile`.

    `rings` are the attentions whose keys are to travel round. Stages end after `cuts`.
    """

    def __init__(
        self,
        step: Step,
        specs: Mapping[Value, PartitionSpec],
        rings: Collection[Node] = (),
        cuts: Collection[Value] = (),
    ) -> None:
        self._step, self._specs, self._rings, self._cuts = step, specs, rings, cuts
        self._names = {value: f"%a{number}" for number, value in enumerate(step.arguments)}
        self._aliases: dict[OpRule | Place, tuple[str, str]] = {}

    def _get_alias(self, subject: OpRule | Place) -> str:
        if subject not in self._aliases:
            text = _format_place(subject) if isinstance(subject, Place) else str(subject)
            self._aliases[subject] = f"#n{len(self._aliases)}", text
        return self._aliases[subject][0]

    def _format_annotation(self, values: Sequence[Value]) -> str | None:
        if not any(value in self._specs for value in values):
            return None
        entries = (
            _format_sharding(self._specs[value], len(value.shape))
            if value in self._specs
            else "unit"
            for value in values
        )
        return f"mw.sharding = [{', '.join(entries)}]"

    def _format_addition(self, total: Value, term: Value) -> str:
        """In the form that the core knows as the sum of a gradient's terms."""
        dims = ", ".join(f"d{dim}" for dim in range(len(total.shape)))
        maps = ", ".join([f"affine_map<({dims}) -> ({dims})>"] * 2)
        loops = ", ".join(['"parallel"'] * len(total.shape))
        narrow, wide = _format_element(term), _format_element(total)
        cast = f"%wide = arith.extf %term : {narrow} to {wide}\n" if narrow != wide else ""
        add = "complex.add" if total.dtype.is_complex else "arith.add" + "if"[wide[0] == "f"]
        return (
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{loops}]}}"
            f" ins({self._names[term]} : {_format_type(term)})"
            f" outs({self._names[total]} : {_format_type(total)}) {{\n"
            f"^bb0(%term: {narrow}, %total: {wide}):\n"
            f"{cast}%sum = {add} %total, {'%wide' if cast else '%term'} : {wide}\n"
            f"linalg.yield %sum : {wide}\n}} -> {_format_type(total)}"
        )

    def _open_loop(self, loop: Loop) -> Iterator[str]:
        for name, bound in {"zero": 0, "one": 1, "count": loop.count}.items():
            yield f"  %{name} = arith.constant {bound} : index"
        starts = []
        for number, carried in enumerate(loop.carried):
            self._names |= {carried.value: f"%c{number}", carried.result: f"%loop#{number}"}
            starts.append(
                f"%c{number} = {self._names[carried.start] if carried.start else f'%s{number}'}"
            )
            if not carried.start:
                dtype = carried.value.dtype
                zero = (
                    "(0.0, 0.0)" if dtype.is_complex else "0.0" if dtype.is_floating_point else "0"
                )
                yield f"  %s{number} = arith.constant dense<{zero}> : {_format_type(carried.value)}"
        types = ", ".join(_format_type(carried.value) for carried in loop.carried)
        yield (
            f"  %loop:{len(starts)} = scf.for %trip = %zero to %count step %one"
            f" iter_args({', '.join(starts)}) -> ({types}) {{"
        )

    def _close_loop(self, loop: Loop) -> str:
        names = ", ".join(self._names[carried.next] for carried in loop.carried)
        types = ", ".join(_format_type(carried.next) for carried in loop.carried)
        place = self._get_alias(Place("the loop over micro-batches"))
        return f"  scf.yield {names} : {types} loc({place}) }} {{mw.microbatches}} loc({place})"

    def _format_body(self) -> Iterator[str]:
        loop = self._step.loop
        for number, node in enumerate(self._step.nodes):
            if loop and node is loop.first:
                yield from self._open_loop(loop)
            names = [self._names[value] for value in node.operands]
            if spec := self._find_matrix_spec(node):
                sharding = _format_sharding(spec, 2).removeprefix("#mw.sharding")
                pin = f"{names[1]} {sharding} : {_format_type(node.operands[1])}"
                place = self._get_alias(node.place)
                yield f"  %m{number} = mw.sharding_constraint {pin} loc({place})"
                names[1] = f"%m{number}"
            yield self._format_node(number, node, ", ".join(names))
            for value in filter(self._cuts.__contains__, node.results.values()):
                pin = f"mw.barrier {self._names[value]} {{mw.cut}} : {_format_type(value)}"
                self._names[value] = f"%cut{number}"
                yield f"  %cut{number} = {pin} loc({self._get_alias(node.place)})"
            if loop and node is loop.last:
                yield self._close_loop(loop)

    def _find_matrix_spec(self, node: Node) -> PartitionSpec | None:
        """What a product's given split means for its matrix.

        The result's spec alone would let the weight stay as it is stored, and the tokens move.
        """
        spec = self._specs.get(node.results[None]) if node.target is linear else None
        if spec is None or len(spec) < len(node.results[None].shape) or len(spec.unreduced) > 1:
            return None
        return PartitionSpec(tuple(spec.unreduced), spec[len(spec) - 1])

    def _format_node(self, number: int, node: Node, names: str) -> str:
        operands, results = node.operands, list(node.results.values())
        if not results:
            raise refuse(f"cannot import '{node.name}': it returns no tensor", node.place.line)
        types = ", ".join(map(_format_type, operands))
        self._names.update({value: f"%v{number}#{n}" for n, value in enumerate(results)})
        annotation = self._format_annotation(results)
        signature = f"({types}) -> ({', '.join(map(_format_type, results))})"
        if node.target is add_up:
            op = self._format_addition(*operands)
        elif node.target is boundary:
            op = f"mw.barrier {names} {_format_attributes([annotation])} : {types}"
        elif attention.is_attention(rule := self._step.rules[node]):
            entries = [f"payload = {number}", "ring" * (node in self._rings), annotation]
            op = f"{attention.format_op(rule, names.split(', '), entries)} : {signature}"
        else:
            attributes = _format_attributes(
                [
                    f"payload = {number}",
                    f"flops = {rule.flops:.17e}" if rule.flops else None,
                    "view" if rule.view else "fuses" if rule.fuses else None,
                    annotation,
                ]
            )
            stated = f"rule {self._get_alias(rule)}" if rule.is_known else ""
            op = f"mw.opaque {_quote(node.name)}({names}) {stated} {attributes} : {signature}"
        return f"  %v{number}:{len(results)} = {op} loc({self._get_alias(node.place)})"

    def _format_argument(self, name: str, value: Value, mesh: Mesh | None) -> str:
        attributes = [
            f"mw.name = {_quote(name)}",
            "mw.param" * (name in self._step.capture.parameters),
        ]
        if value in self._specs:
            sharding = _format_sharding(self._specs[value], len(value.shape), mesh)
            attributes.append(f"mw.sharding = {sharding}")
        typed = f"{self._names[value]}: {_format_type(value)}"
        return f"{typed} {_format_attributes(attributes)} loc({_quote(name)})"

    def _format_results(self, specs: Sequence[PartitionSpec | None]) -> str:
        capture = self._step.capture
        forward, backward = capture.forward, capture.backward
        numbers = {name: number for number, name in enumerate(capture.argument_names)}
        twins = [
            *[None] * len(forward.results),
            *map(numbers.get, forward.updates),
            *[None] * len(forward.checks),
            *map(numbers.get, (*backward.results, *backward.updates)),
            *[None] * len(backward.checks),
        ]
        return ", ".join(
            f"{_format_type(value)} "
            + _format_attributes(
                [
                    f"mw.name = {_quote(name)}",
                    None if twin is None else f"mw.like = {twin}",
                    None
                    if spec is None
                    else f"mw.sharding = {_format_sharding(spec, len(value.shape))}",
                ]
            )
            for value, name, twin, spec in zip(
                self._step.results, capture.describe_results(), twins, specs, strict=True
            )
        )

    def emit(self, mesh: Mesh | None, results: Sequence[PartitionSpec | None]) -> str:
        step = self._step
        body = list(self._format_body())
        named = zip(step.capture.argument_names, step.arguments, strict=True)
        arguments = ", ".join(self._format_argument(*each, mesh) for each in named)
        returned = ", ".join(self._names[value] for value in step.results)
        types = ", ".join(map(_format_type, step.results))
        axes = (
            ", ".join(f"{_quote(name)}={size}" for name, size in mesh.shape.items()) if mesh else ""
        )
        return "\n".join(
            [
                *(f"{alias} = {text}" for alias, text in self._aliases.values()),
                f"mw.mesh @mesh = <[{axes}]>" if mesh else "",
                f"func.func @main({arguments}) -> ({self._format_results(results)})",
                '    attributes {mw.imported = "meshwright.torch.compile",',
                f"    mw.step = {{eager = true, tokens = {_count_tokens(step)}.0}}}} {{",
                *body,
                f"  return {returned} : {types} loc(unknown)" if returned else "  return",
                "} loc(unknown)",
            ]
        )
