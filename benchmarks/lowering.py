"""Lowers a model with JAX, to StableHLO for XLA and to Linalg for Meshwright."""

import math
import os
import re
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

import models

MAX_DEVICES = 64  # above this XLA is not compiled
if "JAX_NUM_CPU_DEVICES" not in os.environ:
    jax.config.update("jax_num_cpu_devices", MAX_DEVICES)
stablehlo.register_stablehlo_passes()


def run_passes(lowered: Any, pipeline: str) -> tuple[ir.Module, float]:
    """Returns a transformed copy, and the seconds that the passes took."""
    source = lowered.compiler_ir()
    with source.context:
        module = ir.Module.parse(str(source))
        passes = passmanager.PassManager.parse(f"builtin.module({pipeline})")
        passes.enable_verifier(False)
        start = time.perf_counter()
        passes.run(module.operation)
        return module, time.perf_counter() - start


def to_generic(lowered: Any) -> str:
    return str(lowered.compiler_ir().operation.get_asm(print_generic_op_form=True))


def to_linalg(lowered: Any, case: models.Case) -> str:
    """StableHLO's own lowering, with the annotations renamed unless it leaves an op behind."""
    module, _ = run_passes(
        lowered, "func.func(chlo-legalize-to-stablehlo),stablehlo-legalize-to-linalg"
    )
    with module.context:
        main = ir.SymbolTable(module.operation)["main"]
        marked = []
        for (name, arg), old in zip(
            case.args.items(), ir.ArrayAttr(main.attributes["arg_attrs"]), strict=True
        ):
            attrs = {a.name: a.attr for a in ir.DictAttr(old)} | {
                "sdy.name": ir.StringAttr.get(name)
            }
            marked.append(
                ir.DictAttr.get(attrs | ({"sdy.param": ir.UnitAttr.get()} if arg.param else {}))
            )
        main.attributes["arg_attrs"] = ir.ArrayAttr.get(marked)
    text = re.sub(r" \{stablehlo\.mesh = .*\}\n", "\n", str(module))
    if "stablehlo." not in text:
        # These models have no stop_gradient, so they may pass for plain Linalg.
        text = re.sub(r"module @jit_forward attributes \{[^}]*\} \{", "module {", text)
        return text.replace("sdy.", "mw.")
    # `mw-import` reads such ops and Shardy's annotations, in generic form.
    generic = module.operation.get_asm(print_generic_op_form=True)
    return re.sub(r"sdy\.(name|param)\b", r"mw.\1", generic)


def lower(case: models.Case, program: str) -> Any:
    """The case's `forward` (loss) or `train` (loss and gradients) program, as StableHLO."""
    names, sizes = tuple(case.mesh), tuple(case.mesh.values())
    kinds, devices = (AxisType.Auto,) * len(names), math.prod(sizes)
    if devices <= MAX_DEVICES:
        mesh = Mesh(np.reshape(jax.devices()[:devices], sizes), names, kinds)
    else:
        mesh = AbstractMesh(sizes, names, kinds)
    params = [i for i, arg in enumerate(case.args.values()) if arg.param]
    inputs = [
        jax.ShapeDtypeStruct(
            a.shape, jnp.int32 if a.below else case.dtype, sharding=NamedSharding(mesh, a.spec)
        )
        for a in case.args.values()
    ]

    def forward(*values: jax.Array) -> jax.Array:
        return case.loss(dict(zip(case.args, values, strict=True)))

    def train(*values: jax.Array) -> tuple[jax.Array, ...]:
        loss, grads = jax.value_and_grad(forward, params)(*values)
        return loss, *grads

    scalar = NamedSharding(mesh, P())
    fn, results = (
        (forward, scalar)
        if program == "forward"
        else (train, (scalar, *(inputs[i].sharding for i in params)))
    )
    with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
        return (
            jax.jit(fn, out_shardings=results, keep_unused=True)
            .trace(*inputs)
            .lower(lowering_platforms=("cpu",))
        )
