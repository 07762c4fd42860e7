"""What a recipe means for the ops of a layer, read from the layer's structure."""

import itertools
import math
from collections.abc import Sequence

import torch

from ..plan._recipes import Recipe
from ..sharding import P, PartitionSpec
from . import _kernels
from ._capture import Capture
from ._experts import kernels as experts
from ._graph import Node, Place, Value
from ._repeats import is_inside
from ._step import Step
from ._storage import make_storable

aten = torch.ops.aten

# A matrix that is more times as long as wide, such as a router, is left to the solver.
_MAX_ASPECT = 16


def _find_weight(value: Value, captured: Capture) -> tuple[str, bool] | None:
    """Returns the parameter of which `value` is a view or a cast, and whether it is transposed."""
    is_transposed = False
    while value.node and len(value.node.operands) == 1:
        is_transposed ^= value.node.target in (aten.t.default, aten.transpose.int)
        value = value.node.operands[0]
    names = (name for name in captured.parameters if captured.state[name] is value)
    return next(((name, is_transposed) for name in names), None)


def find_experts(captured: Capture) -> set[str]:
    """Returns the parameters that have a matrix for each expert."""
    products = (node for node in captured.nodes if node.target is experts.multiply)
    return {found[0] for node in products if (found := _find_weight(node.operands[0], captured))}


def count_routed_bytes(captured: Capture, module: str) -> int:
    """What the forward pass sends to the experts inside `module`, or to all if that is empty."""
    return sum(
        math.prod(rows.shape) * rows.routed_width * rows.dtype.itemsize
        for node in captured.nodes
        if node.target is experts.dispatch and (not module or is_inside(node.place.module, module))
        for rows in node.results.values()
    )


def _list_pass(step: Step, *, is_backward: bool = False) -> list[Node]:
    nodes, loop = step.nodes, step.loop
    nodes = nodes[nodes.index(loop.first) : nodes.index(loop.last)] if loop else nodes
    return [node for node in nodes if node.is_backward == is_backward]


def _find_crossing(step: Step, layers: Sequence[str], *, is_backward: bool = False) -> list[Value]:
    """Returns what a pass hands to these consecutive layers, and what they hand on."""
    learned = set(map(step.capture.state.__getitem__, step.capture.parameters))
    for node in step.nodes:
        if not learned.isdisjoint(node.operands):
            learned.update(node.results.values())
    nodes = _list_pass(step, is_backward=is_backward)
    is_in = {n: any(is_inside(n.place.module, layer) for layer in layers) for n in nodes}
    crossing: dict[bool, Value] = {}
    for node in nodes:
        for value in node.operands:
            if value in learned and value.node in is_in and is_in[value.node] != is_in[node]:
                crossing.setdefault(is_in[node], value)
    return list(crossing.values())


def find_ends(step: Step, stages: Sequence[Sequence[str]]) -> set[Value]:
    """Returns the cuts that give each list of layers a stage of its own."""
    return {value for layers in stages for value in _find_crossing(step, layers)}


def _find_products(step: Step, layers: Sequence[str]) -> dict[Place, bool]:
    """Returns where weights are multiplied, and whether they are split by rows.

    As in Megatron-LM, those are whose results join their layer's output.
    """
    products: dict[Place, bool] = {}
    joining = {_find_crossing(step, [layer])[1] for layer in layers}
    for node in reversed(_list_pass(step)):
        is_in_layer = any(is_inside(node.place.module, layer) for layer in layers)
        if node.target is _kernels.linear:
            rows, columns = node.operands[1].shape
            is_plain = max(rows, columns) <= _MAX_ASPECT * min(rows, columns)
            if len(node.operands[0].shape) == 3 and (is_plain if is_in_layer else columns > rows):
                products[node.place] = node.results[None] in joining
        elif is_in_layer and not joining.isdisjoint(node.results.values()):
            multiplies = node in step.rules and step.rules[node].flops
            joining.update(() if multiplies else node.operands)
    return products


def _keep_examples(step: Step, recipe: Recipe) -> dict[Value, PartitionSpec]:
    """Leaves each example on its replica. That spares the solver an axis, and most of its time."""
    inputs = list(step.capture.forward.inputs.values())
    rows = {value.shape[0] // recipe.microbatches for value in inputs if value.shape}
    fed, specs = set(inputs), {}
    for node in filter(step.rules.__contains__, step.nodes):
        if not fed.isdisjoint(node.operands):
            fed.update(node.results.values())
            for value in node.results.values():
                if len(value.shape) > 2 and value.shape[0] in rows:
                    specs[value] = P(recipe.data_axes, *[P.UNCONSTRAINED] * (len(value.shape) - 1))
    return specs


def constrain(step: Step, recipe: Recipe, layers: Sequence[str]) -> dict[Value, PartitionSpec]:
    """Makes the products use each axis as its name says, and leaves the rest to the solver."""
    products = _find_products(step, layers) if layers else {}
    batch, sequence, features = recipe.data_axes, recipe.get_axes("cp"), recipe.get_axes("tp")
    specs = _keep_examples(step, recipe) if recipe.num_axes > 2 else {}
    # Every layer must take the layout that it gives. It is that of Megatron's sequence parallelism.
    for layer, is_backward in itertools.product(layers, (False, True)):
        for value in _find_crossing(step, [layer], is_backward=is_backward):
            if len(value.shape) == 3 and value.shape[1] % (recipe.cp * recipe.tp) == 0:
                specs[value] = P(batch, sequence + features, None)
    cotangents: set[Value] = set()
    for node in step.nodes:
        operands, by_rows = node.operands, products.get(node.place)
        if node.is_backward and (not operands or not cotangents.isdisjoint(operands)):
            cotangents.update(node.results.values())
        if node.target is experts.multiply:
            specs[node.results[None]] = P(P.UNCONSTRAINED, recipe.expert_axes)
        elif by_rows is not None and node.target is _kernels.linear:
            is_summed = by_rows != node.is_backward
            columns, pending = ((), features) if is_summed else (features, ())
            specs[node.results[None]] = P(batch, sequence, columns, unreduced=pending)
        elif by_rows is not None and node.target is _kernels.linear_weight_gradient:
            dims = (features if (value in cotangents) != by_rows else () for value in operands)
            specs[node.results[None]] = P(*dims, unreduced=batch + sequence)
    return specs


def store_matrices(step: Step, recipe: Recipe, layers: Sequence[str]) -> dict[str, PartitionSpec]:
    """Splits them as far as the recipe says. In a few layers, the solver feels no need to."""
    captured, products = step.capture, _find_products(step, layers)
    # The dimension along which an op takes a weight split, and the axes.
    used: dict[str, tuple[int, tuple[str, ...]]] = {}
    for node in _list_pass(step):
        if node.target is experts.multiply and (found := _find_weight(node.operands[0], captured)):
            used[found[0]] = 0, recipe.expert_axes
        is_product = node.target is _kernels.linear and node.place in products
        if is_product and (found := _find_weight(node.operands[1], captured)):
            name, is_transposed = found
            used[name] = int(products[node.place] == is_transposed), recipe.get_axes("tp")

    specs = {}
    for name, value in captured.state.items():
        if name in captured.parameters and len(value.shape) > 1:
            dim, axes = used.get(name, (0, recipe.get_axes("tp")))
            dims: list[tuple[str, ...]] = [()] * len(value.shape)
            dims[dim] = axes
            if recipe.zero:
                others = (a for a in recipe.get_axes("dp", "ep", "cp", "tp") if a not in axes)
                dims[int(dim == 0)] += tuple(others)
            specs[name] = make_storable(recipe.mesh, P(*dims), value.shape)
    return specs
