"""Finds the dimensions of a model's outputs along which the ranks have their own examples."""

from collections.abc import Mapping

from ..sharding import Axis, PartitionSpec
from ._graph import Value
from ._step import Step


def find_output_specs(step: Step, inputs: Mapping[Value, PartitionSpec]) -> list[PartitionSpec]:
    """Follows the inputs' split dimensions through the rules. Where an op without one hides them,
    a result's first dimension of the same extent is taken for theirs."""
    extents: dict[tuple[Axis, ...], set[int]] = {}
    marks: dict[Value, dict[tuple[Axis, ...], int | None]] = {}
    for value, spec in inputs.items():
        marks[value] = {
            axes: dim for dim in range(len(value.shape)) if (axes := spec.get_axes(dim))
        }
        for axes, dim in marks[value].items():
            extents.setdefault(axes, set()).add(value.shape[dim or 0])

    for node in step.capture.nodes:
        if node.is_backward or not (rule := step.rules.get(node)):
            continue
        for value, dims in zip(node.results.values(), rule.dims[rule.num_operands :], strict=True):
            own = marks[value] = {}
            majors = {factors[0]: dim for dim, factors in enumerate(dims) if factors}
            for operand, read in zip(node.operands, rule.dims, strict=False):
                for axes, dim in marks.get(operand, {}).items():
                    factors = [] if dim is None else read[dim]
                    is_summed = (
                        factors and factors[0] not in majors and rule.factors[factors[0]].is_reduced
                    )
                    if not is_summed and own.get(axes) is None:
                        own[axes] = majors.get(factors[0]) if factors else None

    specs = []
    for value in step.capture.forward.results.values():
        entries: list[tuple[Axis, ...]] = [()] * len(value.shape)
        for axes, dim in marks.get(value, {}).items():
            if dim is None:
                alike = (
                    d for d, n in enumerate(value.shape) if n in extents[axes] and not entries[d]
                )
                dim = next(alike, None)
            if dim is not None and set(axes).isdisjoint(sum(entries, ())):
                entries[dim] = axes
        specs.append(PartitionSpec(*entries))
    return specs
