"""The mesh, names and layouts that a call to a JAX function implies."""

import os
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend import source_info_util

from .._frameworks.arguments import format_path
from ..array import ShardedArray
from ..sharding import Mesh, PartitionSpec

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


def convert_spec(spec: Any) -> Any:
    if isinstance(spec, jax.NamedSharding):
        spec = spec.spec
    if not isinstance(spec, jax.P):
        return spec
    dims = (PartitionSpec.UNCONSTRAINED if dim is jax.P.UNCONSTRAINED else dim for dim in spec)
    return PartitionSpec(*dims, unreduced=spec.unreduced)


def get_names(traced: Any) -> list[str]:
    count = traced.in_tree.num_leaves
    paths = traced.jaxpr.jaxpr.debug_info.arg_names or ()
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
