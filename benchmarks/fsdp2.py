#!/usr/bin/env python3
"""Trains a small Llama on gloo, under `parallelize` and under PyTorch's FSDP2.

On two ranks it compares a step's time and memory. On four, with PyTorch's tensor parallelism
beside FSDP2, it compares the bytes that a rank sends.
"""

import ctypes
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, parallel
from transformers import LlamaConfig, LlamaForCausalLM

import meshwright.torch
from harness import print_header, print_row
from meshwright import P
from process_groups import count_traffic, run_on_ranks

CONFIG = LlamaConfig(
    vocab_size=4096,
    hidden_size=512,
    intermediate_size=1792,
    num_hidden_layers=6,
    num_attention_heads=8,
    num_key_value_heads=2,
    use_cache=False,
)
BATCH = 2, 256
ROUNDS = 9
ROWS = ["self_attn.o_proj", "mlp.down_proj"]
COLUMNS = [*(f"self_attn.{name}_proj" for name in "qkv"), "mlp.gate_proj", "mlp.up_proj"]
ENGINES = ["FSDP2", "Meshwright, with the same specs", "Meshwright, searched in FSDP2's memory"]


def shard_by_pytorch(model: Any, mesh: Any) -> None:
    for layer in model.model.layers:
        if mesh["tp"].size() > 1:
            styles = {name: parallel.RowwiseParallel() for name in ROWS}
            styles |= {name: parallel.ColwiseParallel() for name in COLUMNS}
            parallel.parallelize_module(layer, mesh["tp"], styles)
        fully_shard(layer, mesh=mesh["dp"])
    fully_shard(model, mesh=mesh["dp"])


class Trainer:
    def __init__(self, engine: str, memory_limit: float | None) -> None:
        sizes = 2, dist.get_world_size() // 2
        mesh = dist.init_device_mesh("cpu", sizes, mesh_dim_names=("dp", "tp"))
        torch.manual_seed(0)
        self.model = LlamaForCausalLM(CONFIG)
        ids = torch.randint(CONFIG.vocab_size, (2, *BATCH))[mesh.get_local_rank("dp")]
        self.batch = {"input_ids": ids, "labels": ids}
        if engine == ENGINES[0]:
            shard_by_pytorch(self.model, mesh)
        else:
            specs = {f"*.{name}.weight": P("dp", "tp") for name in ROWS}
            specs |= {f"*.{name}.weight": P(("tp", "dp")) for name in COLUMNS}
            plan: dict[str, Any] = {"memory_limit": memory_limit}
            if engine == ENGINES[1]:
                plan = {"shardings": specs | {"*.weight": P("dp")}, "auto": False}
            meshwright.torch.parallelize(self.model, mesh, (), self.batch, outputs=["loss"], **plan)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-4, foreach=False)
        self.step()

    def step(self) -> None:
        self.model(**self.batch).loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def count_state_bytes(self) -> int:
        moments = (t for state in self.optimizer.state.values() for t in state.values())
        tensors = (*self.model.parameters(), *moments)
        return sum((t.to_local() if isinstance(t, DTensor) else t).nbytes for t in tensors)


def read_status(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure_memory(engine: str, limit: float | None) -> float:
    """The weights and moments, and the most by which a step raises the resident memory."""
    # With this M_MMAP_THRESHOLD, a freed tensor goes back to the kernel.
    ctypes.CDLL(None).mallopt(-3, 1 << 16)
    trainer = Trainer(engine, limit)
    Path("/proc/self/clear_refs").write_text("5")
    before = read_status("VmRSS")
    trainer.step()
    return trainer.count_state_bytes() + read_status("VmHWM") - before


def time_call(function: Callable[[], None]) -> float:
    dist.barrier()
    start = time.perf_counter()
    function()
    dist.barrier()
    return time.perf_counter() - start


def measure_times(limit: float) -> list[float]:
    trainers = [Trainer(engine, limit) for engine in ENGINES]
    rounds = [[time_call(trainer.step) for trainer in trainers] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def measure_traffic(engine: str, limit: float) -> tuple[float, float | None]:
    """Returns the bytes that were counted, and those of the report."""
    trainer = Trainer(engine, limit)
    with count_traffic() as sent:
        trainer.step()
    is_ours = engine != ENGINES[0]
    return sent.total(), meshwright.torch.report(trainer.model).bytes_sent if is_ours else None


def main() -> None:
    limit = max(run_on_ranks(2, measure_memory, ENGINES[0], None))
    peaks = [limit, *(max(run_on_ranks(2, measure_memory, name, limit)) for name in ENGINES[1:])]
    times = run_on_ranks(2, measure_times, limit)[0]
    print_header("Two ranks", "Step, s", "Ratio", "Peak, MB", "Ratio")
    for engine, seconds, peak in zip(ENGINES, times, peaks, strict=True):
        ratios = f"{seconds / times[0]:.2f}", f"{peak / limit:.2f}"
        print_row(engine, f"{seconds:.2f}", ratios[0], f"{peak / 1e6:.0f}", ratios[1])

    limit = max(run_on_ranks(4, measure_memory, ENGINES[0], None))
    traffic = [max(run_on_ranks(4, measure_traffic, engine, limit)) for engine in ENGINES]
    print_header("Four ranks", "Bytes counted", "Ratio", "Bytes reported")
    for engine, (sent, reported) in zip(ENGINES, traffic, strict=True):
        ratio = f"{sent / traffic[0][0]:.2f}"
        print_row(engine, f"{sent:,.0f}", ratio, f"{reported:,.0f}" if reported else "")


if __name__ == "__main__":
    main()
