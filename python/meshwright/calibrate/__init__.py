"""Measures the cluster that it runs on, for a machine file."""

import os
import socket
from typing import Any

import torch
import torch.distributed as dist

from . import _kernels, _links
from ._timing import Timer

__all__ = ["measure_machine"]

# The rest goes to the driver, to NCCL's buffers, and to the gaps that an allocator leaves.
_USABLE_MEMORY = 0.93


def _list_nodes() -> list[list[int]]:
    """Returns each node's ranks. A machine file can describe only equal runs of them."""
    names: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(names, os.environ.get("GROUP_RANK", socket.gethostname()))
    size = names.count(names[0])
    nodes = [list(range(first, first + size)) for first in range(0, len(names), size)]
    if [names[node[0]] for node in nodes for _ in node] != names:
        raise ValueError(
            f"every node must run {size} ranks, with consecutive numbers, as the first one does"
        )
    return nodes


def measure_machine(device: torch.device, *, seconds: float = 0.3) -> dict[str, Any]:
    """Returns the contents of a machine file. Every rank of the default group calls this.

    All ranks work at once, as they do in training. `seconds` is spent on each measurement.
    """
    timer, nodes = Timer(device, seconds), _list_nodes()
    if device.type == "cuda":
        name, memory = torch.cuda.get_device_name(device), torch.cuda.mem_get_info(device)[1]
    else:
        name = f"CPU, with {torch.get_num_threads()} thread(s)"
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // len(nodes[0])
    kernels = _kernels.measure(timer)
    return {
        "version": 2,
        "about": f"Measured on {len(nodes)} node(s) of {len(nodes[0])} x {name}, "
        f"with PyTorch {torch.__version__} and {dist.get_backend()}",
        "flops": max(kernels["product_flops"].values()),
        "memory_bytes": _USABLE_MEMORY * memory,
        **kernels,
        **_links.measure(timer, nodes),
    }
