#!/usr/bin/env python3
"""Times DistilGPT2's forward pass on one CPU device, beside PyTorch's eager mode on one thread."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

import meshwright.torch

TOKENS = 128
ROUNDS = 9


def get_cpu_seconds() -> float:
    """Counts the child processes too, since the device runs in one."""
    lists = Path("/proc/self/task").glob("*/children")
    children = [int(pid) for path in lists for pid in path.read_text().split()]
    # The id of a process's CPU clock, as clock_getcpuclockid(3) makes it.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in (os.getpid(), *children))


def measure(run: Callable[[], object]) -> tuple[float, float]:
    """Returns the wall time and the CPU time."""
    cpu, wall = get_cpu_seconds(), time.perf_counter()
    run()
    return time.perf_counter() - wall, get_cpu_seconds() - cpu


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False).eval()
    ids = torch.randint(model.config.vocab_size, (1, TOKENS))
    sharded = meshwright.torch.compile(model, [ids], mesh=meshwright.Mesh(x=1))
    with torch.inference_mode():
        # The first calls also make machine code, and move the weights.
        torch.testing.assert_close(sharded(ids).logits, model(ids).logits, rtol=0, atol=1e-3)
        rounds = [
            (measure(lambda: sharded(ids)), measure(lambda: model(ids))) for _ in range(ROUNDS)
        ]
    for clock, name in enumerate(("wall", "CPU")):
        ours, theirs = (statistics.median(pair[side][clock] for pair in rounds) for side in (0, 1))
        print(f"{name}: Meshwright {ours:.3f} s, PyTorch {theirs:.3f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
