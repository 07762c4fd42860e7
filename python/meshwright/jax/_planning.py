"""From a call of a JAX function to the StableHLO of one device."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType

from .. import compiler
from .._frameworks.arguments import Argument, assign
from ..program import Program
from ..sharding import Mesh, PartitionSpec
from ..signature import Port
from ._lowered import Lowered, shard
from ._mlir import ForeignModule, find_location, format_mesh, is_ordered, refuse
from ._tracing import convert_spec, convert_specs, get_names, pair_donations, pair_trees, run_under

# Options of `meshwright.compile` and of `jax.jit` that have no meaning here, and what to do.
_REFUSED = {
    "grad": "pass jax.value_and_grad(function)",
    "chunks": "keep the parts of a fused weight in a dimension of their own",
    "legalize": "XLA packs its collectives itself",
    "schedule": "XLA schedules its collectives itself",
    "overlap": "XLA schedules its collectives itself",
    "stages": "XLA runs one program on all devices; meshwright.jax.compile has pipelines",
    "device": "pass a mesh",
    "backend": "pass a mesh",
}


class UnplannableError(ValueError):
    """JAX can run the call, but no one plan describes it."""


@dataclass(frozen=True, eq=False)
class Plan:
    # Takes the tracers that the function has closed over, and then its arguments.
    jaxpr: Any
    program: Program
    # JAX's, which is abstract if only the caller knows the devices.
    mesh: Any
    callbacks: Sequence[Any]

    @cached_property
    def stablehlo(self) -> str:
        code = self.program._compiled.partitioned.code
        return compiler.run_passes(code, "mw-export-stablehlo", locations=True)

    def __repr__(self) -> str:
        return f"Plan({self.program.mesh})"


def _is_explicit(mesh: Any) -> bool:
    return mesh is not None and AxisType.Explicit in mesh.axis_types


def _make_auto(mesh: Any) -> Any:
    return mesh.update(axis_types=(AxisType.Auto,) * len(mesh.axis_names))


def _place(mesh: Mesh, devices: Sequence[Any]) -> Any:
    """Returns JAX's mesh for ours, or an abstract one if there are too few devices."""
    kinds = (AxisType.Auto,) * len(mesh.axis_names)
    if len(devices) < mesh.size:
        return jax.sharding.AbstractMesh(mesh.axis_sizes, mesh.axis_names, kinds)
    grid = np.array(devices)[list(mesh.device_ids or range(mesh.size))].reshape(mesh.axis_sizes)
    return jax.sharding.Mesh(grid, mesh.axis_names, kinds)


def _fit(port: Port, rank: int) -> PartitionSpec:
    """The finest layout within the port's that a `jax.Array` of `rank` can have.

    That has equal blocks along whole axes. The port of a key has further dimensions.
    """
    spec, sizes = port.sharding.spec, port.sharding.mesh.shape
    dims = []
    for dim, extent in enumerate(port.shape[:rank]):
        axes: list[str] = []
        for axis in spec.get_axes(dim):
            if not isinstance(axis, str) or (extent or 0) % math.prod(
                sizes[each] for each in (*axes, axis)
            ):
                break
            axes.append(axis)
        dims.append(axes)
    return PartitionSpec(*dims, unreduced=spec.unreduced)


def _find_misfits(ports: Sequence[Port], values: Sequence[Any]) -> dict[int, PartitionSpec]:
    fitted = (_fit(port, value.ndim) for port, value in zip(ports, values, strict=True))
    return {index: spec for index, spec in enumerate(fitted) if spec != ports[index].sharding.spec}


class Planner:
    """Makes a function's plans, and keeps them."""

    def __init__(
        self,
        function: Callable[..., Any],
        keywords: Mapping[str, Any],
        mesh: Any,
        shardings: Mapping[str, Any] | None,
        options: Mapping[str, Any],
    ) -> None:
        for name in _REFUSED.keys() & options.keys():
            raise TypeError(f"meshwright.jax.jit does not take '{name}'; {_REFUSED[name]}")
        if not isinstance(mesh, Mesh | jax.sharding.Mesh | jax.sharding.AbstractMesh | None):
            raise TypeError(f"mesh must be a mesh of Meshwright or of JAX, not {mesh!r}")
        self._jitted = jax.jit(function, keep_unused=True, **keywords)
        self._mesh = mesh
        self._shardings = convert_specs(shardings)
        self._options = options
        self._annotations = jax.tree.leaves(
            [shardings, keywords.get("in_shardings"), keywords.get("out_shardings")]
        )
        self._plans: dict[Any, list[Plan]] = {}

    def clear(self) -> None:
        self._jitted.clear_cache()
        self._plans.clear()

    def _find_mesh(self, leaves: Sequence[Any], layouts: Sequence[Any]) -> Any:
        if isinstance(self._mesh, Mesh):
            return _place(self._mesh, jax.devices())
        named = [each for each in (*layouts, *self._annotations) if hasattr(each, "mesh")]
        meshes = [self._mesh, *(each.mesh for each in named), jax.sharding.get_abstract_mesh()]
        meshes += [leaf.aval.sharding.mesh for leaf in leaves if isinstance(leaf, jax.core.Tracer)]
        return next((mesh for mesh in meshes if getattr(mesh, "axis_names", ())), None)

    def plan(self, args: Any, kwargs: Any, layouts: Sequence[Any]) -> tuple[Plan, list[Any], Any]:
        """Returns the plan, its inputs, and the tree of its results.

        `layouts` has the sharding of each leaf of the arguments, if that is known.
        """
        if jax.sharding.get_abstract_mesh().manual_axes:
            raise UnplannableError("it is called inside a shard_map")
        leaves, tree = jax.tree.flatten((args, kwargs))
        mesh = self._find_mesh(leaves, layouts)
        # With explicit axes JAX's types hold every sharding, which would leave nothing to choose.
        ambient = jax.sharding.get_abstract_mesh()
        has_say = self._mesh is not None or self._shardings or self._options["auto"]
        is_typed = _is_explicit(ambient) or (_is_explicit(mesh) and not has_say)
        scope = mesh and (mesh.abstract_mesh if is_typed else _make_auto(mesh.abstract_mesh))

        def describe(leaf: Any) -> Any:
            if not isinstance(leaf, jax.Array | jax.ShapeDtypeStruct):
                return leaf
            aval = jax.typeof(leaf)
            typed = aval.sharding if is_typed and _is_explicit(aval.sharding.mesh) else None
            return jax.ShapeDtypeStruct(
                aval.shape, aval.dtype, sharding=typed, weak_type=aval.weak_type
            )

        shapes = tree.unflatten(map(describe, leaves))
        traced = run_under(scope, lambda: self._jitted.trace(*shapes[0], **shapes[1]))
        positions = _find_dynamic(tree, self._jitted._jit_info)
        inputs = [*traced._consts, *(leaves[index] for index in positions)]
        held = {
            index: convert_spec(layout)
            for index, layout in enumerate(
                (layouts[each] for each in positions), len(traced._consts)
            )
            if isinstance(layout, jax.NamedSharding) and layout.mesh.shape == mesh.shape
        }
        arguments = _list_arguments(traced)
        named = assign(arguments, self._shardings)

        # What one step returns comes back as the next one's arguments, and fits its plan.
        plans = self._plans.setdefault(traced.jaxpr, [])
        for plan in plans:
            ports = plan.program.arguments
            if (mesh is None or plan.mesh == mesh) and all(
                index in named or ports[index].sharding.spec == spec for index, spec in held.items()
            ):
                return plan, inputs, traced.out_tree
        plans.append(self._make_plan(traced, arguments, mesh, held | named))
        return plans[-1], inputs, traced.out_tree

    def _make_plan(
        self, traced: Any, arguments: Sequence[Argument], mesh: Any, specs: dict[int, Any]
    ) -> Plan:
        is_placed = isinstance(mesh, jax.sharding.Mesh)
        platform = mesh.devices.flat[0].platform if is_placed else jax.default_backend()
        stage = traced.lower(lowering_platforms=(platform,))
        module = ForeignModule.copy(stage.compiler_ir())
        for op in module.find(is_ordered):
            raise refuse("ordered effects are not supported", find_location(op.location))
        # Ours replaces the module's, which would change what its collectives mean.
        if len(meshes := module.list_meshes() | ({format_mesh(mesh.shape)} if mesh else set())) > 1:
            raise UnplannableError(f"it has several meshes, {' and '.join(sorted(meshes))}")
        lowered = Lowered(
            "meshwright.jax.jit",
            module,
            arguments,
            len(traced.jaxpr.out_avals),
            _pair_results(traced),
            importer="mw-import-stablehlo",
        )

        options = {**self._options, "legalize": False, "schedule": False}
        ours, devices = mesh and Mesh(mesh.shape), jax.devices()
        if mesh and not module.has_mesh():
            module.declare_mesh(mesh.shape)
        elif not mesh and module.has_mesh():
            devices = list(stage._lowering._device_list or ())
        elif not mesh and (options["auto"] or "devices" in options):
            options.setdefault("devices", len(devices))
        elif not mesh and not specs:
            ours = Mesh(device=1)

        result_specs: dict[int, PartitionSpec] = {}
        while True:
            program = shard(lowered, ours, specs, options, result_specs=result_specs)
            misfits = _find_misfits(program.arguments, traced.jaxpr.in_avals)
            unfit_results = _find_misfits(program.results, traced.jaxpr.out_avals)
            if not misfits and not unfit_results:
                break
            specs, result_specs = specs | misfits, result_specs | unfit_results
            ours = program.mesh
            options.pop("devices", None)
        callbacks = stage._lowering.compile_args["host_callbacks"]
        return Plan(traced.jaxpr, program, mesh or _place(program.mesh, devices), callbacks)


def _find_dynamic(tree: Any, jit_info: Any) -> list[int]:
    """The positions of the leaves that are not part of a static argument."""
    numbers, (positional, named) = itertools.count(), tree.children()
    # Rebuilding the arguments around numbers would run their constructors.
    args, values = (
        [list(itertools.islice(numbers, child.num_leaves)) for child in node.children()]
        for node in (positional, named)
    )
    kwargs = dict(zip(named.node_data()[1], values, strict=True))
    static = {index + len(args) if index < 0 else index for index in jit_info.static_argnums}
    positions: list[int] = jax.tree.leaves(
        (
            [arg for index, arg in enumerate(args) if index not in static],
            {name: arg for name, arg in kwargs.items() if name not in jit_info.static_argnames},
        )
    )
    return positions


def _list_arguments(traced: Any) -> list[Argument]:
    names = [f"<closure {index}>" for index in range(len(traced._consts))] + get_names(traced)
    for name, aval in zip(names, traced.jaxpr.in_avals, strict=True):
        if not isinstance(aval, jax.core.ShapedArray):
            raise TypeError(f"'{name}' must be an array, not {aval}")
    return list(map(Argument, names, (aval.shape for aval in traced.jaxpr.in_avals)))


def _pair_results(traced: Any) -> dict[int, int]:
    """For a new state, the argument that it must be sharded like."""
    outputs = jax.tree.leaves(traced.out_info)
    twins = pair_donations(jax.tree.leaves(traced.args_info), outputs)
    twins |= pair_trees(traced.args_info, traced.out_info)
    return {
        result: len(traced._consts) + argument
        for result, argument in twins.items()
        if outputs[result].sharding is None
    }
