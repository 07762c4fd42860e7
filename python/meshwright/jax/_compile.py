"""Lowers a function to Linalg, which Meshwright's own devices run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jaxlib.mlir.dialects import stablehlo

from .._frameworks.arguments import Argument, Chunks, assign
from ..array import ShardedArray
from ..program import Program
from ..report import Report
from ..sharding import Mesh
from ._corrections import correct
from ._lowered import Lowered, shard
from ._mlir import ForeignModule
from ._tracing import (
    convert_specs,
    describe,
    find_mesh,
    get_names,
    is_key,
    pair_donations,
    run_under,
)

stablehlo.register_stablehlo_passes()


class ShardedFunction:
    """What `compile` returns. It takes and gives pytrees, without any static arguments.

    Results are `ShardedArray`s. One that is passed for a donated argument is deleted by the call.
    """

    def __init__(self, program: Program, lowered: Any, kept: Sequence[int]) -> None:
        self.program = program
        self._in_tree = lowered.in_tree
        self._out_tree = lowered.out_tree
        self._kept = kept
        self._donated = [info.donated for info in jax.tree.leaves(lowered.args_info)]
        self._outputs = jax.tree.leaves(lowered.out_info)

    @property
    def report(self) -> Report:
        return self.program.report

    def _flatten(self, args: Any, kwargs: Any) -> tuple[list[Any], dict[str, Any]]:
        """Returns all leaves, and the program's inputs."""
        leaves, tree = jax.tree.flatten((args, kwargs))
        if tree != self._in_tree:
            raise TypeError(f"the function was compiled for {self._in_tree}, not {tree}")
        inputs = {}
        for port, index in zip(self.program.arguments, self._kept, strict=True):
            leaf = leaves[index]
            if isinstance(leaf, ShardedArray) and leaf.sharding != port.sharding:
                leaf = leaf.numpy()
            inputs[port.name] = jax.random.key_data(leaf) if is_key(leaf) else leaf
        return leaves, inputs

    def put(self, *args: Any, **kwargs: Any) -> Any:
        """Splits the arguments over the devices, for use in many calls. Returns `args`."""
        leaves, inputs = self._flatten(args, kwargs)
        for index, array in zip(self._kept, self.program.put(inputs).values(), strict=True):
            leaves[index] = array
        return self._in_tree.unflatten(leaves)[0]

    def check(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        """Compares with the unsharded program on these arguments, as `Program.check` does."""
        return self.program.check(self._flatten(args, kwargs)[1])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, inputs = self._flatten(args, kwargs)
        results = self.program.run(inputs).results
        for leaf, is_donated in zip(leaves, self._donated, strict=True):
            if is_donated and isinstance(leaf, ShardedArray):
                leaf.delete()
        return self._out_tree.unflatten(
            jax.random.wrap_key_data(result.numpy(), dtype=info.dtype) if is_key(info) else result
            for result, info in zip(results, self._outputs, strict=True)
        )


def _differentiate(function: Callable[..., Any], jit_info: Any, num_args: int) -> Any:
    """Keeps the static arguments, and differentiates by the first of the others."""
    static = {index + num_args if index < 0 else index for index in jit_info.static_argnums}
    first = min(set(range(len(static) + 1)) - static)
    return jax.jit(
        jax.value_and_grad(function, first),
        static_argnums=jit_info.static_argnums,
        static_argnames=jit_info.static_argnames,
    )


def compile(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    mesh: Any = None,
    shardings: Mapping[str, Any] | None = None,
    chunks: Mapping[str, Chunks] | None = None,
    grad: bool = False,
    **options: Any,
) -> ShardedFunction:
    """Traces a function and shards it.

    Args:
        function: If it is jitted, its shardings, static and donated arguments count.
        args: Pytrees of arrays or of `jax.ShapeDtypeStruct`s, whose `NamedSharding`s count.
        kwargs: The same by keyword.
        mesh: Ours or JAX's, which may be abstract. By default that of the arguments, or
            the one that `jax.set_mesh` has set.
        shardings: Partition specs by name pattern. `params["mlp"]["w"]` is `params.mlp.w`.
        chunks: By name pattern, a fused dimension and its number of chunks or their sizes.
        grad: Shard `jax.value_and_grad(function)`, with each gradient sharded like its parameter.
        options: Those of `meshwright.compile`, such as `auto=True`.
    """
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple of the arguments, not {type(args).__name__}")
    if grad and options.get("differentiate_imported"):
        raise ValueError(
            "differentiate_imported=True cannot change the backward pass that grad=True imports"
        )
    args, kwargs = jax.tree.map(describe, (args, dict(kwargs or {})))
    jitted = function if isinstance(function, jax.stages.Wrapped) else jax.jit(function)
    if grad:
        jitted = _differentiate(function, jitted._jit_info, len(args))
    abstract = find_mesh(mesh, (args, kwargs))

    def lower() -> tuple[Any, Any]:
        traced = jitted.trace(*args, **kwargs)
        return traced, traced.lower(lowering_platforms=("cpu",))

    traced, lowered = run_under(abstract, lower)

    module = ForeignModule.copy(lowered.compiler_ir())
    module.run("func.func(chlo-legalize-to-stablehlo)")
    correct(module)
    module.run("stablehlo-legalize-to-linalg", verify=False)

    # JAX leaves out the arguments that no result depends on.
    kept = sorted(lowered._lowering.compile_args["kept_var_idx"])
    names, inputs = get_names(traced), jax.tree.leaves(lowered.args_info)
    outputs = jax.tree.leaves(lowered.out_info)
    num_params = len(outputs) - 1 if grad else 0
    twins = {index + 1: index for index in range(num_params)} or pair_donations(inputs, outputs)
    arguments = [
        Argument(name, info.shape, index < num_params, is_pruned=index not in kept)
        for index, (name, info) in enumerate(zip(names, inputs, strict=True))
    ]
    program = shard(
        Lowered("meshwright.jax.compile", module, arguments, len(outputs), twins),
        mesh if isinstance(mesh, Mesh) else abstract and Mesh(abstract.shape),
        assign(arguments, convert_specs(shardings)),
        options,
        chunks=assign(arguments, chunks),
    )
    program._gradients = dict(enumerate(names[:num_params], start=1))
    return ShardedFunction(program, lowered, kept)
