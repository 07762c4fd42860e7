"""Parts of an FX graph as graphs of their own."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, fx


def extract(
    root: torch.nn.Module,
    inputs: Sequence[fx.Node],
    body: Iterable[fx.Node],
    outputs: Sequence[fx.Node],
) -> fx.GraphModule:
    """The graph takes a list and empties it, so that each input is freed after its last use."""
    graph = fx.Graph()
    box = graph.placeholder("inputs")
    copies = {node: graph.call_method("pop", (box,)) for node in reversed(inputs)}
    for node in body:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[node] for node in outputs])
    return fx.GraphModule(root, graph)


def pack(*tensors: Tensor) -> list[Tensor]:
    return list(tensors)


def repeat(
    body: Callable[[list[Tensor]], list[Tensor]],
    count: int,
    seed: Tensor,
    carried: list[Tensor],
    *shared: Tensor,
) -> list[Tensor]:
    """Each trip has a seed of its own. It empties `carried`, so that old sums are freed."""
    for trip in range(count):
        carried += seed + 1 + trip, *shared
        carried = body(carried)
    return carried
