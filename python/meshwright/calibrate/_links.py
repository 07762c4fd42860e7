"""Measures collectives inside and across nodes, and what they take from computation."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ._timing import Timer

_KINDS = "all_gather", "all_reduce", "reduce_scatter", "all_to_all"


def _make_call(kind: str, size: int, group: Any, device: torch.device) -> Callable[[], object]:
    """The larger buffer has about `size` bytes."""
    count, index = group.size(), group.rank()
    whole = torch.zeros(count, -(-size // 4 // count), device=device)
    sent, received = ([int(n == (index + by) % count) for n in range(count)] for by in (1, -1))
    row, new = whole.view(1, -1), torch.empty_like
    calls: dict[str, Callable[[], object]] = {
        "all_gather": lambda: dist.all_gather_single(new(whole), whole[:1], group),
        "all_reduce": lambda: dist.all_reduce(whole, group=group),
        "reduce_scatter": lambda: dist.reduce_scatter_single(new(whole[:1]), whole, group=group),
        "all_to_all": lambda: dist.all_to_all_single(new(whole), whole, group=group),
        "send": lambda: dist.all_to_all_single(new(row), row, received, sent, group),
    }
    return calls[kind]


def _measure_link(timer: Timer, group: Any) -> dict[str, Any]:
    """Fits a line to two large sizes of each collective. Latencies come from the smallest."""

    def measure(kind: str, size: int) -> float:
        return timer.measure(_make_call(kind, size, group, timer.device))

    hops = group.size() - 1
    large = timer.grow(lambda n: _make_call("all_gather", n, group, timer.device), 1 << 22, 1 << 29)
    gather, reduction = (
        timer.measure_on_device(_make_call(kind, 1, group, timer.device)) for kind in _KINDS[:2]
    )
    hop_latency = min(max(reduction - gather, 0), gather) / hops
    latency = max(gather - hops * hop_latency, 0)

    rates, bulk_latency = {}, 0.0
    for kind in (*_KINDS, "send"):
        first, second = measure(kind, large // 4), measure(kind, large)
        # Noise must not make the line flat, or steeper than a line through zero.
        transfer = min(max((second - first) * 4 / 3, second / 2), second)
        share = {"send": 1, "all_reduce": 2 * hops / (hops + 1)}.get(kind, hops / (hops + 1))
        rates[kind] = share * large / transfer
        if kind == "all_gather":
            bulk_latency = second - transfer
    return {
        "bytes_per_s": rates["all_gather"],
        "latency_s": latency,
        "hop_latency_s": hop_latency,
        "bulk_hop_latency_s": max((bulk_latency - latency) / hops, hop_latency),
        "send_bytes_per_s": rates["send"],
        "efficiency": {kind: rates[kind] / rates["all_gather"] for kind in _KINDS[1:]},
    }


def _measure_overlap_cost(timer: Timer) -> float:
    """By how much of its own time a collective delays the longer products beside it."""
    is_gpu = timer.device.type == "cuda"
    buffer = torch.zeros(1 << (26 if is_gpu else 22), device=timer.device)
    matrix = torch.randn(2 * [4096 if is_gpu else 512], device=timer.device)
    matrix = matrix.half() if is_gpu else matrix
    sending = timer.measure(lambda: dist.all_reduce(buffer))
    count = int(sending / timer.measure(lambda: matrix @ matrix)) + 1

    def multiply() -> None:
        for _ in range(count):
            matrix @ matrix

    def do_both() -> None:
        work = dist.all_reduce(buffer, async_op=True)
        multiply()
        work.wait()

    return min(max((timer.measure(do_both) - timer.measure(multiply)) / sending, 0), 1)


def measure(timer: Timer, nodes: list[list[int]]) -> dict[str, Any]:
    links: list[dict[str, Any]] = []
    across = [list(ranks) for ranks in zip(*nodes, strict=True)]
    for name, groups in {"node": nodes, "network": across}.items():
        if len(groups[0]) > 1:
            group, _ = dist.new_subgroups_by_enumeration(groups)
            links.append({"name": name, **_measure_link(timer, group)})
    if not links:
        raise ValueError("links cannot be measured with one rank; start at least two")
    if len(links) > 1:
        links[0] = {"name": "node", "devices": len(nodes[0])} | links[0]
    return {
        "overlap_cost": _measure_overlap_cost(timer),
        "hierarchical": len(links) > 1,
        "links": links,
    }
