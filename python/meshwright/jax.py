"""Shards JAX functions. Needs the extra `meshwright[jax]`."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._frameworks.arguments import Argument, Chunks, format_path
from ._frameworks.lowered import Lowered, shard
from ._frameworks.mlir import ForeignModule
from .array import ShardedArray
from .errors import InstallationError
from .program import Program
from .report import Report
from .sharding import Mesh, PartitionSpec

try:
    import jax
    from jax.extend import source_info_util
    from jaxlib.mlir import ir, passmanager
    from jaxlib.mlir.dialects import stablehlo

    from ._frameworks.stablehlo_corrections import correct
except ImportError as error:
    raise InstallationError(f"{error}; run: pip install 'meshwright[jax]'") from error

__all__ = ["ShardedFunction", "compile"]

# Options that act on a backward pass only where Meshwright builds it.
_NEED_OWN_GRADIENTS = ("regather", "sequence_parallel", "differentiate_imported")

source_info_util.register_exclusion(__file__)
stablehlo.register_stablehlo_passes()


def _is_key(value: Any) -> bool:
    return hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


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
            inputs[port.name] = jax.random.key_data(leaf) if _is_key(leaf) else leaf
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
            jax.random.wrap_key_data(result.numpy(), dtype=info.dtype) if _is_key(info) else result
            for result, info in zip(results, self._outputs, strict=True)
        )


def _describe(leaf: Any) -> Any:
    """An array's placement on JAX's own devices says nothing about the mesh."""
    if not isinstance(leaf, jax.Array | ShardedArray):
        return leaf
    named = leaf.sharding if isinstance(leaf.sharding, jax.NamedSharding) else None
    is_weak = getattr(leaf, "weak_type", False)
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=named, weak_type=is_weak)


def _find_mesh(mesh: Any, args: Any) -> Any:
    """Returns the abstract mesh under which to trace, if one is known."""
    if isinstance(mesh, Mesh):
        kinds = (jax.sharding.AxisType.Auto,) * len(mesh.axis_names)
        return jax.sharding.AbstractMesh(mesh.axis_sizes, mesh.axis_names, kinds)
    if isinstance(mesh, jax.sharding.Mesh | jax.sharding.AbstractMesh):
        return mesh.abstract_mesh
    if mesh is not None:
        raise TypeError(f"mesh must be a mesh of Meshwright or of JAX, not {mesh!r}")
    for leaf in jax.tree.leaves(args):
        if isinstance(sharding := getattr(leaf, "sharding", None), jax.NamedSharding):
            return sharding.mesh.abstract_mesh
    ambient = jax.sharding.get_abstract_mesh()
    return None if ambient.empty else ambient


def _convert_spec(spec: Any) -> Any:
    if isinstance(spec, jax.NamedSharding):
        spec = spec.spec
    if not isinstance(spec, jax.P):
        return spec
    dims = (PartitionSpec.UNCONSTRAINED if dim is jax.P.UNCONSTRAINED else dim for dim in spec)
    return PartitionSpec(*dims, unreduced=spec.unreduced)


def _get_names(traced: Any) -> list[str]:
    count = traced.in_tree.num_leaves
    paths = traced.jaxpr.jaxpr.debug_info.arg_names or ()
    names = list(map(format_path, paths))
    if len(set(names) - {""}) != count:
        return [f"arg{index}" for index in range(count)]
    return names


def _pair_donations(inputs: Sequence[Any], outputs: Sequence[Any]) -> dict[int, int]:
    """Gives each donated argument the first free result of its type, as JAX does."""
    twins: dict[int, int] = {}
    for argument, donor in enumerate(inputs):
        for result, output in enumerate(outputs if donor.donated else ()):
            if result not in twins and (output.shape, output.dtype) == (donor.shape, donor.dtype):
                twins[result] = argument
                break
    return twins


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
    if grad and (idle := [name for name in _NEED_OWN_GRADIENTS if options.get(name)]):
        raise ValueError(
            f"{idle[0]}=True cannot change the backward pass that grad=True imports from JAX"
        )
    args, kwargs = jax.tree.map(_describe, (args, dict(kwargs or {})))
    jitted = function if isinstance(function, jax.stages.Wrapped) else jax.jit(function)
    if grad:
        jitted = _differentiate(function, jitted._jit_info, len(args))
    abstract = _find_mesh(mesh, (args, kwargs))
    with jax.sharding.use_abstract_mesh(abstract) if abstract else contextlib.nullcontext():
        traced = jitted.trace(*args, **kwargs)
        lowered = traced.lower(lowering_platforms=("cpu",))

    # JAX keeps what it has lowered, so the passes get a copy.
    original = lowered.compiler_ir()
    copy = ir.Module.parse(original.operation.get_asm(enable_debug_info=True), original.context)
    module = ForeignModule(copy, ir, passmanager)
    module.run("func.func(chlo-legalize-to-stablehlo)")
    correct(module)
    module.run("stablehlo-legalize-to-linalg", verify=False)

    if isinstance(shardings, Mapping):
        shardings = {pattern: _convert_spec(spec) for pattern, spec in shardings.items()}
    # JAX leaves out the arguments that no result depends on.
    kept = sorted(lowered._lowering.compile_args["kept_var_idx"])
    names, inputs = _get_names(traced), jax.tree.leaves(lowered.args_info)
    outputs = jax.tree.leaves(lowered.out_info)
    num_params = len(outputs) - 1 if grad else 0
    twins = {index + 1: index for index in range(num_params)} or _pair_donations(inputs, outputs)
    program = shard(
        Lowered(
            "meshwright.jax.compile",
            module,
            [
                Argument(name, info.shape, index < num_params, is_pruned=index not in kept)
                for index, (name, info) in enumerate(zip(names, inputs, strict=True))
            ],
            len(outputs),
            twins,
        ),
        mesh if isinstance(mesh, Mesh) else abstract and Mesh(abstract.shape),
        shardings,
        chunks,
        options,
    )
    program._gradients = dict(enumerate(names[:num_params], start=1))
    return ShardedFunction(program, lowered, kept)
