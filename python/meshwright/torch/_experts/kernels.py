"""What a device computes for its block of tokens and experts, which may be empty."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._kernels import Kernel, grouped_mm, uncompiled


class Routed(NamedTuple):
    """A row for each true entry of a mask of tokens by experts, in the order of the experts."""

    mask: Any
    rows: Any

    def find_pairs(self) -> tuple[Tensor, ...]:
        """Returns each row's expert and token. Knowing how many there are, it waits for no GPU."""
        pairs: tuple[Tensor, ...] = self.mask.t().nonzero_static(size=len(self.rows)).unbind(1)
        return pairs

    def find_ends(self) -> Tensor:
        return self.mask.sum(0).cumsum(0, dtype=torch.int32)


def _sum_runs(rows: Tensor, order: Tensor, counts: Tensor, weights: Tensor | None) -> Tensor:
    """Unlike `index_add`, this adds in one order on a GPU too, so that replicas agree."""
    if not len(rows):
        return rows.new_zeros(len(counts), rows.shape[1])
    starts = counts.cumsum(0) - counts
    return torch.nn.functional.embedding_bag(
        order, rows, starts, mode="sum", per_sample_weights=weights
    )


@uncompiled
def dispatch(x: Tensor, mask: Tensor) -> Routed:
    return Routed(mask, x.index_select(0, mask.t().nonzero()[:, 1]))


@uncompiled
def combine(routed: Routed, weights: Tensor | None) -> Tensor:
    """Sums each token's rows."""
    experts, tokens = routed.find_pairs()
    order = tokens.argsort(stable=True)
    if weights is not None:
        weights = weights[tokens, experts][order].to(routed.rows.dtype)
    return _sum_runs(routed.rows, order, routed.mask.sum(1), weights)


@uncompiled
def combine_backward(gradient: Tensor, routed: Routed, weights: Tensor) -> tuple[Routed, Tensor]:
    experts, tokens = routed.find_pairs()
    rows = gradient.index_select(0, tokens)
    products = (rows * routed.rows).sum(1, dtype=weights.dtype)
    of_weights = torch.zeros_like(weights).index_put_((tokens, experts), products)
    return Routed(routed.mask, rows.mul_(weights[tokens, experts, None])), of_weights


@uncompiled
def multiply(matrices: Tensor, routed: Routed, bias: Tensor | None, transposes: bool) -> Routed:
    rows = grouped_mm(routed.rows, matrices.mT if transposes else matrices, routed.find_ends())
    return Routed(routed.mask, rows if bias is None else rows + bias[routed.find_pairs()[0]])


@uncompiled
def sum_outer_products(lhs: Routed, rhs: Routed) -> Tensor:
    """The gradient of the experts' matrices."""
    return grouped_mm(lhs.rows.t(), rhs.rows, lhs.find_ends())


@uncompiled
def sum_by_expert(routed: Routed) -> Tensor:
    """The gradient of their biases."""
    order = torch.arange(len(routed.rows), device=routed.rows.device)
    return _sum_runs(routed.rows, order, routed.mask.sum(0), None)


class Activation(Kernel):
    """The model's own function of each row; or, given a gradient too, its derivative."""

    __name__ = "activation"

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.function = function

    @uncompiled
    def __call__(self, routed: Routed, gradient: Routed | None = None) -> Routed:
        with torch.set_grad_enabled(gradient is not None):
            rows = routed.rows.detach().requires_grad_(gradient is not None)
            result = self.function(rows).to(rows.dtype)
        if gradient is not None:
            (result,) = torch.autograd.grad(result, rows, gradient.rows)
        return Routed(routed.mask, result)
