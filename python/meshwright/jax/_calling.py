"""The primitive by which one device's StableHLO becomes part of JAX's module."""

from collections.abc import Sequence
from typing import Any

import jax
from jax._src.core import InternalMutableArrayEffect
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, sdy

from ..errors import warn
from ..signature import Port
from ._mlir import ForeignModule, format_mesh, quote
from ._planning import Plan

_planned = Primitive("meshwright")
_planned.multiple_results = True


def _get_spec(plan: Plan, result: int) -> Any:
    spec = plan.program.results[result].sharding.spec
    dims = list(spec)
    while dims and dims[-1] is None:
        dims.pop()
    return jax.P(*dims, unreduced=spec.unreduced)


def call(plan: Plan, inputs: Sequence[Any], out_tree: Any) -> Any:
    if plan.program.mesh.size == 1:
        return out_tree.unflatten(_run_unplanned(*inputs, plan=plan))
    if isinstance(plan.mesh, jax.sharding.AbstractMesh) and plan.mesh.size > jax.device_count():
        raise ValueError(f"the mesh has {plan.mesh.size} devices, but JAX has {jax.device_count()}")
    results = _planned.bind(*inputs, plan=plan)
    # This also tells JAX the devices, if no argument is on them yet.
    place = jax.lax.with_sharding_constraint
    if jax.sharding.AxisType.Explicit in plan.mesh.axis_types:
        place = jax.device_put
    if isinstance(plan.mesh, jax.sharding.Mesh):
        results = [
            place(each, jax.NamedSharding(plan.mesh, _get_spec(plan, index)))
            for index, each in enumerate(results)
        ]
    return out_tree.unflatten(results)


def _run_unplanned(*inputs: Any, plan: Plan) -> Any:
    return jaxpr_as_fun(plan.jaxpr)(*inputs)


def _describe(*_: Any, plan: Plan) -> Any:
    avals = plan.jaxpr.out_avals
    if set(plan.mesh.axis_types) == {jax.sharding.AxisType.Explicit}:
        avals = [
            aval.update(sharding=jax.NamedSharding(plan.mesh.abstract_mesh, _get_spec(plan, index)))
            for index, aval in enumerate(avals)
        ]
    # Lowering has made values of the function's own references.
    return avals, {e for e in plan.jaxpr.effects if not isinstance(e, InternalMutableArrayEffect)}


def _warn_unplanned(transformation: str) -> None:
    warn(
        f"XLA partitions what {transformation} makes of this function, and the plan is not used; "
        f"apply meshwright.jax.jit outside {transformation}"
    )


def _differentiate(primals: Any, tangents: Any, *, plan: Plan) -> Any:
    _warn_unplanned("differentiation")
    tangents = list(map(ad.instantiate_zeros, tangents))
    return jax.jvp(jaxpr_as_fun(plan.jaxpr), list(primals), tangents)


def _map(inputs: Any, dims: Any, *, plan: Plan) -> Any:
    _warn_unplanned("jax.vmap")
    results = jax.vmap(jaxpr_as_fun(plan.jaxpr), tuple(dims))(*inputs)
    return results, [0] * len(results)


def _format_axes(axes: Any) -> str:
    return "{" + ", ".join(map(quote, axes)) + "}"


def _format_shardings(plan: Plan, ports: Sequence[Port]) -> Any:
    def format_port(port: Port) -> str:
        spec = port.sharding.spec
        dims = ", ".join(_format_axes(spec.get_axes(dim)) for dim in range(len(port.shape)))
        unreduced = [name for name in plan.mesh.axis_names if name in spec.unreduced]
        suffix = f", unreduced={_format_axes(unreduced)}" if unreduced else ""
        return f"<{format_mesh(plan.mesh.shape)}, [{dims}]{suffix}>"

    return ir.Attribute.parse(f"#sdy.sharding_per_value<[{', '.join(map(format_port, ports))}]>")


def _adopt(context: Any, plan: Plan) -> tuple[str, Any]:
    """Adds the device's function to JAX's module, and returns its name and type."""
    module = ir.Module.parse(plan.stablehlo)
    main = ir.SymbolTable(module.operation)["main"]
    signature = main.type
    # They say what the manual computation around the call says now.
    for name in ("arg_attrs", "res_attrs"):
        if name in main.attributes:
            del main.attributes[name]
    for op in ForeignModule(module).find(lambda op: "mhlo.sharding" in op.attributes):
        del op.attributes["mhlo.sharding"]
    if plan.callbacks:
        _renumber_callbacks(module, len(context.host_callbacks))
        context.host_callbacks.extend(plan.callbacks)
    name = mlir.merge_mlir_modules(
        context.module, "meshwright", module, dst_symtab=context.symbol_table
    )
    return name, signature


def _renumber_callbacks(module: Any, first: int) -> None:
    def is_callback(op: Any) -> bool:
        return op.name == "stablehlo.custom_call" and "_python_" in str(
            op.attributes["call_target_name"]
        )

    for op in ForeignModule(module).find(is_callback):
        config = {entry.name: entry.attr for entry in op.attributes["mhlo.backend_config"]}
        config["index"] = ir.IntegerAttr.get(config["index"].type, config["index"].value + first)
        op.attributes["mhlo.backend_config"] = ir.DictAttr.get(config)


def _lower(ctx: Any, *inputs: Any, plan: Plan) -> Any:
    name, signature = _adopt(ctx.module_context, plan)
    ports = plan.program.results
    manual = sdy.ManualComputationOp(
        [
            ir.RankedTensorType.get(port.shape, local.element_type)
            for port, local in zip(ports, signature.results, strict=True)
        ],
        inputs,
        _format_shardings(plan, plan.program.arguments),
        _format_shardings(plan, ports),
        sdy.ManualAxesAttr.get(list(map(ir.StringAttr.get, plan.mesh.axis_names))),
    )
    body = ir.Block.create_at_start(manual.body, signature.inputs)
    with ir.InsertionPoint(body):
        sdy.return_(func.CallOp(signature.results, name, list(body.arguments)).results)
    return manual.results


_planned.def_impl(_run_unplanned)
_planned.def_effectful_abstract_eval(_describe)
ad.primitive_jvps[_planned] = _differentiate
batching.primitive_batchers[_planned] = _map
mlir.register_lowering(_planned, _lower)
