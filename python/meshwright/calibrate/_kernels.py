"""Measures products, attention, memory and the overhead of a kernel."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from ._timing import Timer

_TYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def _measure_overheads(timer: Timer) -> dict[str, float]:
    """The host is timed through autograd, as in a training step."""
    length, x = 64, torch.ones(8, device=timer.device, requires_grad=True)

    def run_chain() -> torch.Tensor:
        y = x
        for _ in range(length):
            y = y.neg()
        return y

    host = timer.measure(lambda: torch.autograd.grad(run_chain(), x, x)) / (2 * length)
    # A CPU is its own host.
    if timer.device.type != "cuda":
        return {"kernel_s": host, "dispatch_s": 0}
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph, capture_error_mode="thread_local"):
        run_chain()
    return {"kernel_s": timer.measure(graph.replay) / length, "dispatch_s": host}


def _measure_memory(timer: Timer) -> float:
    """A kernel reads two tensors and writes a new one. They are too many for the caches."""
    count, size = (4, 1 << 26) if timer.device.type == "cuda" else (32, 1 << 20)
    tensors = list(torch.rand(count, size, device=timer.device))
    seconds = timer.measure(
        lambda: [a * b for a, b in zip(tensors[::2], tensors[1::2], strict=True)]
    )
    return float(1.5 * count * tensors[0].nbytes / seconds)


def _take_out_memory(seconds: float, traffic: float, bandwidth: float) -> float:
    """Inverts the cost model's roofline, unless the memory alone would explain the time."""
    return math.sqrt(max(seconds**2 - (traffic / bandwidth) ** 2, seconds**2 / 2))


def _measure_products(timer: Timer, dtype: torch.dtype, bandwidth: float) -> float:
    def make(size: int) -> Callable[[], object]:
        a, b = torch.randn(2, size, size, device=timer.device).to(dtype)
        # As the three products of a linear layer have them.
        return lambda: (a @ b.T, a @ b, a.T @ b)

    size = timer.grow(make, 64, 8192)
    seconds = timer.measure(make(size)) / 3
    return 2 * size**3 / _take_out_memory(seconds, 3 * size**2 * dtype.itemsize, bandwidth)


def _measure_attention(timer: Timer, dtype: torch.dtype, product_flops: float) -> dict[str, float]:
    """Solves the cost model's formula from two lengths and two sizes of head."""
    tokens, short, long = (1 << 18, 512, 8192) if timer.device.type == "cuda" else (2048, 128, 1024)

    def attend(tensors: torch.Tensor) -> None:
        output = scaled_dot_product_attention(*tensors, is_causal=True)
        torch.autograd.grad(output, tensors, output)

    def measure_slowdown(length: int, head: int) -> float:
        shape = 1, tokens // length, length, head
        tensors = [
            torch.randn(shape, dtype=dtype, device=timer.device, requires_grad=True) for _ in "qkv"
        ]
        flops = 14 * tokens * head * (length + 1) / 2
        return timer.measure(partial(attend, tensors)) * product_flops / flops

    def solve(ratio: float, small: float, large: float) -> float:
        """For `half` in `ratio = (1 + half / small) / (1 + half / large)`."""
        ratio = min(max(ratio, 1), 0.9 * large / small)
        return (ratio - 1) / (1 / small - ratio / large)

    best = measure_slowdown(long, 128)
    half_length = solve(measure_slowdown(short, 128) / best, short / 2, long / 2)
    half_head_size = solve(measure_slowdown(long, 64) / best, 64, 128)
    share = (1 + half_length / (long / 2)) * (1 + half_head_size / 128) / best
    return {"share": share, "half_length": half_length, "half_head_size": half_head_size}


def measure(timer: Timer) -> dict[str, Any]:
    bandwidth = _measure_memory(timer)
    products = {key: _measure_products(timer, dtype, bandwidth) for key, dtype in _TYPES.items()}
    # Every GPU has fused attention in f16.
    usual = "f16" if timer.device.type == "cuda" else "f32"
    return {
        "memory_bytes_per_s": bandwidth,
        "product_flops": products,
        "attention": _measure_attention(timer, _TYPES[usual], products[usual]),
        **_measure_overheads(timer),
    }
