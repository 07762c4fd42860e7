"""The mesh, names and layouts that a call to a JAX function implies."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import jax
from jax.extend import source_info_util

from .._frameworks.arguments import format_path
from ..array import ShardedArray
from ..sharding import Mesh, PartitionSpec

T = TypeVar("T")

# Reports name the user's lines, not ours.
source_info_util.register_exclusion(os.path.dirname(__file__))


def is_key(value: Any) -> bool:
    return hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def describe(leaf: Any) -> Any:
    """An array's placement on JAX's own devices says nothing about the mesh."""
    if not isinstance(leaf, jax.Array | ShardedArray):
        return leaf
    named = leaf.sharding if isinstance(leaf.sharding, jax.NamedSharding) else None
    is_weak = getattr(leaf, "weak_type", False)
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=named, weak_type=is_weak)


def find_mesh(mesh: Any, args: Any) -> Any:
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


def run_under(abstract: Any, action: Callable[[], T]) -> T:
    """Traces or lowers with `abstract`, which may be `None`, as JAX's current mesh."""
    if abstract:
        try:
            with jax.sharding.use_abstract_mesh(abstract):
                return action()
        except ValueError as error:
            # A `shard_map` that has its own mesh refuses any other around it, even one that
            # differs only in the kind of device.
            if "context mesh" not in str(error).lower():
                raise
    return action()


def convert_spec(spec: Any) -> Any:
    if isinstance(spec, jax.NamedSharding):
        spec = spec.spec
    if not isinstance(spec, jax.P):
        return spec
    dims = (PartitionSpec.UNCONSTRAINED if dim is jax.P.UNCONSTRAINED else dim for dim in spec)
    return PartitionSpec(*dims, unreduced=spec.unreduced)


def convert_specs(shardings: Any) -> Any:
    if not isinstance(shardings, Mapping):
        return shardings
    return {pattern: convert_spec(spec) for pattern, spec in shardings.items()}


def get_layout(leaf: Any) -> Any:
    """An array's sharding. A tracer's is not known yet."""
    return None if isinstance(leaf, jax.core.Tracer) else getattr(leaf, "sharding", None)


def get_names(traced: Any) -> list[str]:
    count = traced.in_tree.num_leaves
    paths = (traced.jaxpr.jaxpr.debug_info.arg_names or ())[len(traced._consts) :]
    names = list(map(format_path, paths))
    if len(set(names) - {""}) != count:
        return [f"arg{index}" for index in range(count)]
    return names


def pair_donations(inputs: Sequence[Any], outputs: Sequence[Any]) -> dict[int, int]:
    """Gives each donated argument the first free result of its type, as JAX does."""
    twins: dict[int, int] = {}
    for argument, donor in enumerate(inputs):
        for result, output in enumerate(outputs if donor.donated else ()):
            if result not in twins and (output.shape, output.dtype) == (donor.shape, donor.dtype):
                twins[result] = argument
                break
    return twins


def _list_subtrees(tree: Any, first: int = 0) -> Iterator[tuple[Any, int]]:
    """Yields each node that is no leaf, outer ones first, with the number of its first leaf."""
    if jax.tree_util.treedef_is_leaf(tree):
        return
    yield tree, first
    for child in tree.children():
        yield from _list_subtrees(child, first)
        first += child.num_leaves


def pair_trees(inputs: Any, outputs: Any) -> dict[int, int]:
    """Pairs the leaves of each result that is a container just like an argument, such as a state.

    `inputs` are the positional and the keyword arguments.
    """
    (arguments, in_tree), (results, out_tree) = map(jax.tree.flatten, (inputs, outputs))

    def describe_subtree(leaves: Sequence[Any], tree: Any, first: int) -> Any:
        own = leaves[first : first + tree.num_leaves]
        return tree, [(leaf.shape, leaf.dtype) for leaf in own]

    free, first = [], 0
    for tree in (child for side in in_tree.children() for child in side.children()):
        free.append((describe_subtree(arguments, tree, first), first))
        first += tree.num_leaves
    twins: dict[int, int] = {}
    for tree, first in _list_subtrees(out_tree):
        wanted = describe_subtree(results, tree, first)
        match = next((each for each in free if each[0] == wanted), None)
        if match and first not in twins:
            free.remove(match)
            twins.update((first + leaf, match[1] + leaf) for leaf in range(tree.num_leaves))
    return twins
