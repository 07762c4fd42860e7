#!/usr/bin/env python3
"""Times DistilGPT2's forward pass on one CPU device, beside PyTorch's eager mode on one thread."""

import statistics
import time
from collections.abc import Callable

import torch
from transformers import AutoModelForCausalLM

import meshwright.torch

TOKENS = 128
ROUNDS = 9


def measure(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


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
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"Meshwright {ours:.3f} s, PyTorch {theirs:.3f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
