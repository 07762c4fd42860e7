"""What a recipe means for the ops of a layer, read from the layer's structure."""

import math
from collections.abc import Collection, Sequence

import torch

from ..plan._recipes import Recipe
from ..sharding import P, PartitionSpec
from . import _kernels
from ._capture import Capture
from ._chunks import Chunks
from ._experts import kernels as experts
from ._graph import Node, Place, Value
from ._repeats import is_inside
from ._step import Step

aten = torch.ops.aten

# A matrix that is more times as long as wide, such as a router, is left to the solver.
_MAX_ASPECT = 16


def _find_parameter(value: Value, captured: Capture) -> tuple[str, Value] | None:
    """Returns the parameter of which `value` is a view or a cast."""
    while value.node and len(value.node.operands) == 1:
        value = value.node.operands[0]
    named = ((name, own) for name, own in captured.state.items() if name in captured.parameters)
    return next((each for each in named if each[1] is value), None)


def find_experts(captured: Capture) -> set[str]:
    """Returns the parameters that have a matrix for each expert."""
    products = (node for node in captured.nodes if node.target is experts.multiply)
    return {found[0] for n in products if (found := _find_parameter(n.operands[0], captured))}


def count_routed_bytes(captured: Capture, module: str) -> int:
    """What the forward pass sends to the experts inside `module`, or to all if that is empty."""
    return sum(
        math.prod(rows.shape) * rows.routed_width * rows.dtype.itemsize
        for node in captured.nodes
        if node.target is experts.dispatch and (not module or is_inside(node.place.module, module))
        for rows in node.results.values()
    )


def find_chunks(captured: Capture, layers: Collection[str]) -> dict[str, Chunks]:
    """Returns the fused weights and biases: those whose product is split along its features."""
    chunks: dict[str, Chunks] = {}
    for node in captured.nodes if layers else ():
        is_split = node.target in (aten.split.Tensor, aten.split_with_sizes.default)
        if (
            node.is_backward
            or not is_split
            or node.args[2] not in (-1, len(node.args[0].shape) - 1)
        ):
            continue
        sizes = tuple(value.shape[-1] for value in node.results.values())
        source, weights = node.args[0].node, []
        while source and source.target in (aten.view.default, aten.add.Tensor):
            weights += source.operands[1:]
            source = source.operands[0].node
        if not source or source.target is not _kernels.linear:
            continue
        for value in (*weights, source.operands[1]):
            found = _find_parameter(value, captured)
            if found and value.shape[-1] == sum(sizes) == source.operands[1].shape[-1]:
                name, weight = found
                is_transposed = weight.shape != value.shape
                chunks[name] = 0 if is_transposed else len(weight.shape) - 1, sizes
    return chunks


def _list_forward(step: Step) -> list[Node]:
    nodes = step.nodes[step.nodes.index(step.loop.first) :] if step.loop else step.nodes
    return [node for node in nodes if not node.is_backward]


def _find_crossing(step: Step, layers: Sequence[str]) -> tuple[Value, Value]:
    """Returns the activation that enters these consecutive layers, and the one that leaves them."""
    captured, nodes = step.capture, _list_forward(step)
    learned = set(map(captured.state.__getitem__, captured.parameters))
    inside = {n for n in nodes if any(is_inside(n.place.module, layer) for layer in layers)}
    for node in nodes:
        if not learned.isdisjoint(node.operands):
            learned.update(node.results.values())
    entering, leaving = (
        next(
            value
            for node in nodes
            for value in node.operands
            if value in learned
            and value.node
            and (node in inside) == enters != (value.node in inside)
        )
        for enters in (True, False)
    )
    return entering, leaving


def find_ends(step: Step, stages: Sequence[Sequence[str]]) -> set[Value]:
    """Returns the cuts that give each list of layers a stage of its own."""
    return {value for layers in stages for value in _find_crossing(step, layers)}


def _find_products(step: Step, layers: Sequence[str]) -> dict[Place, bool]:
    """Returns where weights are multiplied, and whether they are split by rows.

    As in Megatron-LM, those are whose results join their layer's output.
    """
    products: dict[Place, bool] = {}
    joining = {_find_crossing(step, [layer])[1] for layer in layers}
    for node in reversed(_list_forward(step)):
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
