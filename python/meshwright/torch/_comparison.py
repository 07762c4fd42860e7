"""Whether a plan's results are those of the unsharded graph, but for rounding."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import CheckError

# Of the largest magnitude in a result, by the bytes of a real number.
_TOLERANCES = {1: 0.25, 2: 5e-2, 4: 1e-4, 8: 1e-9}


def _get_scale(tensor: Tensor) -> float:
    magnitudes = tensor[tensor.isfinite()].abs()
    return float(magnitudes.max()) if magnitudes.numel() else 0.0


def _judge(replicas: Sequence[Tensor], expected: Tensor, floor: float) -> tuple[bool, str]:
    if not expected.is_floating_point() and not expected.is_complex():
        matches = all(torch.equal(actual, expected) for actual in replicas)
        return matches, "equal" if matches else "differs"
    if expected.numel() and not expected.isfinite().any():
        return False, "has no finite element to compare"
    tolerance = _TOLERANCES[expected.dtype.to_real().itemsize]
    limit = tolerance * max(_get_scale(expected), floor)
    error = max(_get_scale(actual - expected) for actual in replicas)
    if all(torch.allclose(actual, expected, 0, limit, equal_nan=True) for actual in replicas):
        return True, f"matches, within {error:.1e}"
    if error <= limit:
        return False, "differs in where it is not finite"
    return False, f"differs by {error:.1e}, where {limit:.1e} is allowed"


def compare(
    names: Sequence[str], actual: Sequence[Sequence[Tensor]], expected: Sequence[Tensor]
) -> dict[str, str]:
    """Returns a verdict on each result, or raises `CheckError`."""
    gradients = {n for n, name in enumerate(names) if name.startswith("the gradient")}
    # A gradient that is zero but for rounding has the errors of its larger terms.
    floor = 1e-2 * max((_get_scale(expected[n]) for n in gradients), default=0)
    verdicts = {
        name: _judge(actual[n], expected[n], floor if n in gradients else 0)
        for n, name in enumerate(names)
    }
    if wrong := [f"{name}: {text}" for name, (matches, text) in verdicts.items() if not matches]:
        raise CheckError("\n".join(wrong))
    return {name: text for name, (_, text) in verdicts.items()}
