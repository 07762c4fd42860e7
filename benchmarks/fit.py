#!/usr/bin/env python3
"""Plans large models of transformers for H100s, by search and by the usual recipes.

Weights are bfloat16, and AdamW keeps a master copy and two moments in float32. Times are
simulated. Nothing runs, and no weight is allocated.
"""

import argparse
import multiprocessing
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

import meshwright.torch
from harness import print_header, print_row
from meshwright import CompileError, Mesh, P


def make_config(family: str, layers: int, width: int, ffn: int, vocabulary: int) -> Any:
    return transformers.AutoConfig.for_model(
        family,
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=ffn,
        vocab_size=vocabulary,
        num_attention_heads=width // 128,
        num_key_value_heads=8,
        max_position_embeddings=131_072,
        use_cache=False,
    )


@dataclass(frozen=True)
class Job:
    config: Any
    sequence: int
    devices: int
    batch: int


LLAMA_8B = make_config("llama", 32, 4096, 14336, 128_256)
LLAMA_70B = make_config("llama", 80, 8192, 28672, 128_256)
JOBS = {
    "Llama 3 8B": Job(LLAMA_8B, 8192, 8, 8),
    "Llama 3 8B, long": Job(LLAMA_8B, 131_072, 64, 8),
    "Llama 3 70B": Job(LLAMA_70B, 8192, 64, 64),
    "Llama 3 70B, wide": Job(LLAMA_70B, 8192, 512, 512),
    "Mixtral 8x7B": Job(make_config("mixtral", 32, 4096, 14336, 32_000), 4096, 64, 64),
}
TENSOR_PARALLEL = {
    "*.experts.gate_up_proj": P(None, "tp"),
    "*.experts.down_proj": P(None, None, "tp"),
    "*.o_proj.weight": P(None, "tp"),
    "*.down_proj.weight": P(None, "tp"),
    "*_proj.weight": P("tp"),
    "*embed_tokens.weight": P("tp"),
    "*lm_head.weight": P("tp"),
}


class Loss(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)

    def forward(self, ids: torch.Tensor) -> Any:
        return self.model(input_ids=ids, labels=ids).loss


def make_options(job: Job, model: Loss, how: str) -> dict[str, Any]:
    nodes = Mesh(dp=job.devices // 8, tp=8)
    if how == "search":
        return {"mesh": nodes, "shardings": {"ids": P("dp")}, "auto": True}
    if how == "FSDP":
        return {"mesh": Mesh(dp=job.devices), "shardings": {"ids": P("dp")}, "zero": 3}
    names = [name for name, _ in model.named_parameters()]
    specs = {
        name: next(spec for pattern, spec in TENSOR_PARALLEL.items() if Path(name).match(pattern))
        for name in names
        if any(map(Path(name).match, TENSOR_PARALLEL))
    }
    return {"mesh": nodes, "shardings": specs | {"ids": P("dp")}, "zero": 3}


def read_peak_bytes() -> int:
    """Of this process, and of the one in which it compiles."""
    children = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/children"))
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in ("self", *children.split()))
    return 1024 * sum(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in statuses)


def plan(job: Job, how: str) -> tuple[Any, float, int]:
    """Returns the report if the plan fits, and the seconds and the memory that planning took."""
    with torch.device("meta"):
        model, ids = Loss(job.config), torch.zeros(job.batch, job.sequence, dtype=torch.long)
    options: dict[str, Any] = {"optimizer_state": 2, "master_weights": "f32", "memory_limit": 80e9}
    options |= make_options(job, model, how)
    start = time.perf_counter()
    try:
        report = meshwright.torch.compile(
            model, [ids], grad=True, recompute="auto", **options
        ).report.data
    except CompileError as error:
        if "memory" not in str(error):
            raise
        report = None
    return report, time.perf_counter() - start, read_peak_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the jobs to plan")
    only, hows = parser.parse_args().only, ["search", "FSDP", "FSDP with tp=8"]
    print_header("Job", "Devices", "Batch", "Peak, GB", *(f"{how}, s" for how in hows), "Planning")
    for name, job in JOBS.items():
        if not re.search(only, name):
            continue
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            plans = pool.starmap(plan, [(job, how) for how in hows], chunksize=1)
        (searched, seconds, held), *_ = plans
        print_row(
            name,
            job.devices,
            f"{job.batch} x {job.sequence:,}",
            f"{searched['peak_bytes'] / 1e9:.1f}" if searched else "",
            *(
                f"{report['simulated_step_s']:.2f}" if report else "too large"
                for report, *_ in plans
            ),
            f"{seconds:.0f} s, {held / 1e9:.1f} GB",
        )


if __name__ == "__main__":
    main()
