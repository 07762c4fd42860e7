#!/usr/bin/env python3
"""Calibrates this machine, and holds the simulator against six plans of one Llama on gloo.

A step is both passes, without an optimizer. The plans take turns, so that all meet the same noise.
"""

import argparse
import itertools
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers import LlamaForCausalLM

import meshwright.torch
from fsdp2 import COLUMNS, CONFIG, ROWS, time_call
from harness import print_header, print_row
from meshwright import P
from meshwright.calibrate import measure_machine
from process_groups import run_on_ranks

# On each rank, if they split the batch.
BATCH = 4, 128
ROUNDS = 11

WHOLE_BATCH = dict.fromkeys(["input_ids", "labels"], P())
TENSOR_PARALLEL = {f"*.{name}.weight": P(None, "x") for name in ROWS} | {
    f"*.{name}.weight": P("x") for name in [*COLUMNS, "embed_tokens"]
}
PLANS: dict[str, dict[str, Any]] = {
    "Data parallel": {"zero": 0},
    "FSDP": {"zero": 3, "shardings": {"*.weight": P("x")}},
    "FSDP, recomputing": {"zero": 3, "recompute": "full"},
    "FSDP, 4 micro-batches": {"zero": 3, "microbatches": 4},
    "Tensor parallel": {"shardings": WHOLE_BATCH | TENSOR_PARALLEL},
    "Replicated": {"shardings": WHOLE_BATCH | {"*.weight": P()}},
}


def measure(folder: Path) -> list[tuple[float, list[float]]]:
    """Returns each plan's simulated time, and its measured ones."""
    machine = folder / f"machine-{dist.get_rank()}.json"
    machine.write_text(json.dumps(measure_machine(torch.device("cpu"), seconds=1)))
    mesh = dist.init_device_mesh("cpu", (dist.get_world_size(),), mesh_dim_names=("x",))

    def prepare(options: dict[str, Any]) -> tuple[float, Any]:
        torch.manual_seed(0)
        model = LlamaForCausalLM(CONFIG)
        ids = torch.randint(CONFIG.vocab_size, (mesh.size(), *BATCH))
        is_whole = "labels" in options.get("shardings", ())
        batch = dict.fromkeys(WHOLE_BATCH, ids.flatten(0, 1) if is_whole else ids[dist.get_rank()])
        options = options | {"outputs": ["loss"], "machine": machine, "optimizer_state": 0}
        meshwright.torch.parallelize(model, mesh, (), batch, auto=False, **options)

        def step() -> None:
            meshwright.torch.forward_backward(model, **batch)
            model.zero_grad()

        step()
        return meshwright.torch.report(model).simulated_step_s, step

    predicted, steps = zip(*map(prepare, PLANS.values()), strict=True)
    rounds = [list(map(time_call, steps)) for _ in range(ROUNDS)]
    return list(zip(predicted, map(list, zip(*rounds, strict=True)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2, help="best one for each core")
    with tempfile.TemporaryDirectory() as folder:
        results = run_on_ranks(parser.parse_args().ranks, measure, Path(folder))[0]

    print_header("Plan", "Simulated, s", "Measured, s", "Quartiles", "Error")
    ranges = []
    for name, (predicted, times) in zip(PLANS, results, strict=True):
        low, median, high = statistics.quantiles(times)
        ranges.append((predicted, low, high))
        figures = f"{predicted:.2f}", f"{median:.2f}", f"{low:.2f} to {high:.2f}"
        print_row(name, *figures, f"{predicted / median - 1:+.0%}")
    is_right = [
        fast[0] < slow[0] for fast, slow in itertools.permutations(ranges, 2) if fast[2] < slow[1]
    ]
    print(f"\nOf {len(is_right)} pairs whose quartiles do not meet, {sum(is_right)} are in order.")


if __name__ == "__main__":
    main()
