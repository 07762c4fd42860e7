"""Plans, and the file that holds them."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from .._checks import check_type, to_int64
from .._files import write_text
from ..sharding import Axis, Mesh, P, PartitionSpec, SubAxis
from . import _names

VERSION = 1
_VERSION_KEY = "meshwright_plans"

Shapes: TypeAlias = dict[str, tuple[int, ...]]
# The shape and the type of each tensor of a whole batch.
Inputs: TypeAlias = dict[str, tuple[tuple[int, ...], str]]


class OpLayout(NamedTuple):
    """How one op of a module makes its results."""

    op: str
    specs: list[PartitionSpec]
    # Whether an attention's keys travel round.
    is_ring: bool = False


# By the module's name.
Layouts: TypeAlias = dict[str, list[OpLayout]]


@dataclass(frozen=True)
class Job:
    """What has been planned."""

    model: str
    devices: int
    machine: str
    memory_limit: int
    batch: int
    sequence: int | None
    inputs: Inputs
    parameters: Shapes = field(repr=False)


@dataclass(frozen=True)
class Plan:
    """One way to run a job. `recipe` sums it up, and `figures` are the simulator's."""

    job: Job = field(repr=False)
    recipe: dict[str, Any]
    figures: dict[str, Any] = field(repr=False)
    mesh: Mesh = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    shardings: dict[str, PartitionSpec] = field(repr=False)
    outputs: list[str] = field(default_factory=list, repr=False)
    layouts: Layouts = field(default_factory=dict, repr=False)

    @property
    def simulated_step_s(self) -> float:
        return float(self.figures["simulated_step_s"])

    @property
    def mfu(self) -> float:
        return float(self.figures["mfu"])

    @property
    def peak_bytes(self) -> int:
        return int(self.figures["peak_bytes"])

    @property
    def batch_axes(self) -> tuple[str, ...]:
        """Those along which devices have different examples."""
        return tuple(axis for axis in ("dp", "ep") if axis in self.mesh.axis_names)

    def locate_batch(self, rank: int) -> tuple[int, int]:
        """Returns which part of each batch `rank` loads, and how many parts there are."""
        if not 0 <= rank < self.mesh.size:
            raise ValueError(f"the plan is for {self.mesh.size} devices, and has no rank {rank}")
        places = {}
        for name, size in reversed(self.mesh.shape.items()):
            rank, places[name] = divmod(rank, size)
        index, count = 0, 1
        for axis in self.batch_axes:
            index, count = (
                index * self.mesh.shape[axis] + places[axis],
                count * self.mesh.shape[axis],
            )
        return index, count

    def check(self, parameters: Shapes, devices: int) -> None:
        """Refuses another model, or another number of devices."""
        if devices != self.mesh.size:
            raise ValueError(f"the plan is for {self.mesh.size} devices, and there are {devices}")
        planned = self.job.parameters
        differences = {
            name: f"is {list(planned[name])} in the plan, and {list(parameters[name])} here"
            if name in planned and name in parameters
            else f"is only in the {'plan' if name in planned else 'model'}"
            for name in planned | parameters
            if planned.get(name) != parameters.get(name)
        }
        if lines := [f"'{name}' {text}" for name, text in _names.fold(differences).items()]:
            listed = lines[:5] + [f"and {len(lines) - 5} more"] * (len(lines) > 5)
            raise ValueError(
                "\n  ".join([f"the plan is for {self.job.model}, which differs:", *listed])
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file that has this plan alone."""
        save([self], path)


def _format_axis(axis: Axis) -> Any:
    if isinstance(axis, str):
        return axis
    return {"axis": axis.name, "pre_size": axis.pre_size, "size": axis.size}


def _read_axes(axes: Sequence[Any]) -> list[Axis]:
    if not isinstance(axes, list):
        raise TypeError(f"{json.dumps(axes)} is not a list of axes")
    return [a if isinstance(a, str) else SubAxis(a["axis"], a["pre_size"], a["size"]) for a in axes]


def _format_spec(spec: PartitionSpec) -> list[Any]:
    """A list of axes for each dimension, and then `{"sum": axes}` if one is pending."""
    dims = [list(map(_format_axis, spec.get_axes(dim))) for dim in range(len(spec))]
    pending = {spec.combiner: list(map(_format_axis, sorted(spec.unreduced, key=repr)))}
    return [*dims, *[pending] * bool(spec.unreduced)]


def _read_spec(entries: Sequence[Any]) -> PartitionSpec:
    pending = entries[-1] if entries and isinstance(entries[-1], dict) else None
    ((combiner, axes),) = (pending or {"sum": []}).items()
    dims = entries[:-1] if pending else entries
    return P(
        *(P.UNCONSTRAINED if dim is None else _read_axes(dim) for dim in dims),
        unreduced=_read_axes(axes),
        combiner=combiner,
    )


def _format_plan(plan: Plan) -> dict[str, Any]:
    layouts = {
        module: [[op + " ring" * is_ring, *map(_format_spec, specs)] for op, specs, is_ring in ops]
        for module, ops in _names.fold(plan.layouts).items()
    }
    for_torch = {"outputs": plan.outputs, "layouts": layouts}
    return {
        "recipe": plan.recipe,
        **plan.figures,
        "mesh": plan.mesh.shape,
        "options": {name.replace("_", "-"): value for name, value in plan.options.items()},
        "shardings": {name: _format_spec(spec) for name, spec in plan.shardings.items()},
        **{key: value for key, value in for_torch.items() if value},
    }


def _read_plan(job: Job, entries: dict[str, Any]) -> Plan:
    layouts = {
        module: [
            OpLayout(op.removesuffix(" ring"), list(map(_read_spec, specs)), op.endswith(" ring"))
            for op, *specs in ops
        ]
        for module, ops in entries.pop("layouts", {}).items()
    }
    options = {
        name.replace("-", "_"): v for name, v in entries.pop("options").items() if v is not None
    }
    check_type(outputs := entries.pop("outputs", []), list, "outputs")
    return Plan(
        job,
        recipe=dict(entries.pop("recipe")),
        mesh=Mesh(entries.pop("mesh")),
        options=options,
        shardings={name: _read_spec(spec) for name, spec in entries.pop("shardings").items()},
        outputs=outputs,
        layouts=_names.unfold(layouts),
        figures=entries,
    )


def to_document(plans: Sequence[Plan]) -> dict[str, Any]:
    job = {name: value for name, value in vars(plans[0].job).items() if value is not None}
    parameters = _names.fold(job.pop("parameters"))
    listed = list(map(_format_plan, plans))
    return {_VERSION_KEY: VERSION, "job": job, "parameters": parameters, "plans": listed}


def _format_json(value: Any, indent: str = "") -> str:
    """An entry of a long dictionary has one line, so that a person can find and compare them."""
    text, inner = json.dumps(value), indent + "  "
    if len(text) < 100:
        return text
    if isinstance(value, Mapping):
        lines = (f"{inner}{json.dumps(key)}: {_format_json(v, inner)}" for key, v in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and isinstance(value[0], Mapping):
        return "[\n" + ",\n".join(inner + _format_json(v, inner) for v in value) + f"\n{indent}]"
    return text


def save(plans: Sequence[Plan], path: str | os.PathLike[str]) -> None:
    """Writes the plans of one job, in their order."""
    if not plans or any(plan.job != plans[0].job for plan in plans):
        raise ValueError("a file holds one or more plans for the same job")
    write_text(path, _format_json(to_document(plans)) + "\n")


def _read_shape(extents: Any) -> tuple[int, ...]:
    return tuple(to_int64(extent, "an extent", 0) for extent in extents)


def _read_job(document: Mapping[str, Any]) -> Job:
    given: dict[str, Any] = {"sequence": None, **document["job"]}
    given["inputs"] = {
        n: (_read_shape(shape), str(kind)) for n, (shape, kind) in given["inputs"].items()
    }
    given["parameters"] = _names.unfold(
        {n: _read_shape(shape) for n, shape in document["parameters"].items()}
    )
    return Job(*(given[each.name] for each in fields(Job)))


def _read_document(document: Any) -> list[Plan]:
    if not isinstance(document, dict) or _VERSION_KEY not in document:
        raise ValueError("this is not a plan file; `mw-plan --json` writes one")
    if document[_VERSION_KEY] != VERSION:
        raise ValueError(
            f"the file has version {document[_VERSION_KEY]!r}, and this Meshwright reads {VERSION}"
        )
    place = "the file"
    try:
        job, plans = _read_job(document), []
        for index, entries in enumerate(document["plans"]):
            place = f"plans[{index}]"
            plans.append(_read_plan(job, entries))
    except KeyError as error:
        raise ValueError(f"{place} has no {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"{place} is damaged: {error}") from None
    if not plans:
        raise ValueError("the file has no plan")
    return plans


def _read_number(text: str) -> float:
    """Other programs write whole numbers as 2.0 or 8e10."""
    return int(number) if (number := float(text)).is_integer() else number


def load(path: str | os.PathLike[str]) -> list[Plan]:
    """Reads what `save` or `mw-plan --json` has written. The best plan comes first."""
    try:
        return _read_document(json.loads(Path(path).read_bytes(), parse_float=_read_number))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
