"""Starts gloo ranks on loopback, and counts the bytes that they send."""

import contextlib
import multiprocessing
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def run_on_ranks(count: int, function: Callable[..., T], *args: Any) -> list[T]:
    """Returns what each rank's call does."""
    results = multiprocessing.get_context("fork").SimpleQueue()

    def run(rank: int, folder: str) -> None:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.set_num_threads(1)
        dist.init_process_group("gloo", f"file://{folder}/store", world_size=count, rank=rank)
        results.put((rank, function(*args)))
        dist.barrier()

    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(run, (folder,), count, start_method="fork")
    return [result for _, result in sorted(results.get() for _ in range(count))]


def _count_all_reduce(tensors: Sequence[Tensor], group: Any, *_: Any) -> float:
    size: int = group.size()
    return 2 * (size - 1) / size * float(sum(tensor.nbytes for tensor in tensors))


def _count_blocks(first: Any, second: Any, group: Any, *_: Any) -> float:
    """A gather or a scatter sends all but one block of the larger side."""
    sides = (sum(t.nbytes for t in x) if isinstance(x, list) else x.nbytes for x in (first, second))
    return float(max(sides) * (group.size() - 1) / group.size())


def _count_all_to_all(_: Tensor, sent: Tensor, group: Any, __: Any, rows: Any, *___: Any) -> float:
    kept = rows[group.rank()] / max(sum(rows), 1) if rows else 1 / group.size()
    return float(sent.nbytes * (1 - kept))


_COUNTERS: dict[str, Callable[..., float]] = {
    "_allgather_base_": _count_blocks,
    "_reduce_scatter_base_": _count_blocks,
    "allgather_into_tensor_coalesced_": _count_blocks,
    "allreduce_": _count_all_reduce,
    "allreduce_coalesced_": _count_all_reduce,
    "alltoall_base_": _count_all_to_all,
    "reduce_scatter_tensor_coalesced_": _count_blocks,
}


@contextlib.contextmanager
def count_traffic() -> Iterator[Counter[str]]:
    """Adds up what this rank sends in each process group, by its name, under ring algorithms.

    It stands in for the ops through which every call of a process group passes.
    """
    sent: Any = Counter()
    library = torch.library.Library("c10d", "IMPL")

    def intercept(name: str, count: Callable[..., float]) -> None:
        def kernel(keys: Any, *args: Any) -> Any:
            position = next(n for n, arg in enumerate(args) if isinstance(arg, torch.ScriptObject))
            group = dist.ProcessGroup.unbox(args[position])
            sent[group.group_name] += count(*args[:position], group, *args[position + 1 :])
            below = keys.remove(torch.DispatchKey.BackendSelect)
            return getattr(torch.ops.c10d, name).default.redispatch(below, *args)

        library.impl(name, kernel, "BackendSelect", with_keyset=True)

    for name, count in _COUNTERS.items():
        intercept(name, count)
    try:
        yield sent
    finally:
        library._destroy()
