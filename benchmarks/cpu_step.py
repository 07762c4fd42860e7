#!/usr/bin/env python3
"""Times a training step of GPT-2 on one CPU thread, from Linalg and in PyTorch's eager mode.

Both times are CPU time, so other load on the machine matters little.
"""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax.sharding import PartitionSpec as P
from safetensors.numpy import load_file, save_file
from transformers import GPT2Config, GPT2LMHeadModel

import lowering
import models
from harness import print_header, print_row

TOKENS = 1024


def gpt2(config: GPT2Config, weights: dict[str, torch.Tensor]) -> models.Case:
    """What `GPT2LMHeadModel` computes, from weights with its names."""
    args = {name: models.Arg(tuple(weight.shape)) for name, weight in weights.items()}
    args |= {n: models.data((1, TOKENS), P("dp"), config.vocab_size) for n in ("ids", "labels")}

    def loss(a: dict[str, jax.Array]) -> jax.Array:
        def norm(x: jax.Array, name: str) -> jax.Array:
            return models.layer_norm(x, a[f"{name}.weight"], a[f"{name}.bias"])

        def linear(x: jax.Array, name: str) -> jax.Array:
            return x @ a[f"{name}.weight"] + a[f"{name}.bias"]

        x = a["wte.weight"][a["ids"]] + a["wpe.weight"]
        for layer in (f"h.{number}" for number in range(config.n_layer)):
            qkv = jnp.split(linear(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn"), 3, -1)
            heads = models.attention(*(t.reshape(1, TOKENS, config.n_head, -1) for t in qkv))
            x = x + linear(heads.reshape(x.shape), f"{layer}.attn.c_proj")
            hidden = jax.nn.gelu(linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc"))
            x = x + linear(hidden, f"{layer}.mlp.c_proj")
        return models.cross_entropy(norm(x, "ln_f") @ a["wte.weight"].T, a["labels"])

    return models.Case("GPT-2", {"dp": 1}, args, loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mw-run", type=Path, default=Path("build/bin/mw-run"))
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    # PyTorch gets its fused attention and its fused GELU.
    config = GPT2Config(
        n_layer=options.layers, activation_function="gelu_pytorch_tanh", use_cache=False
    )
    model = GPT2LMHeadModel(config).eval()
    weights = dict(model.transformer.named_parameters())
    ids, labels = torch.randint(config.vocab_size, (2, 1, TOKENS))

    def time_eager() -> float:
        model.zero_grad()
        start = time.process_time()
        torch.nn.functional.cross_entropy(model(ids).logits[0], labels[0]).backward()
        return time.process_time() - start

    with tempfile.TemporaryDirectory() as scratch:
        source, inputs, output = (Path(scratch, name) for name in ("gpt2.mlir", "in", "out"))
        case = gpt2(config, weights)
        source.write_text(lowering.to_linalg(lowering.lower(case, "forward"), case))
        tensors = weights | {"ids": ids.int(), "labels": labels.int()}
        save_file({name: t.detach().numpy() for name, t in tensors.items()}, inputs)
        command = [options.mw_run, source, "--grad", "--inputs", inputs, "--output", output]

        def time_run(steps: int) -> float:
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            subprocess.run([*command, f"--repeat={steps}"], check=True, stdout=subprocess.DEVNULL)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

        def time_linalg() -> float:
            """What a further step adds, which includes loading its inputs again."""
            return (time_run(3) - time_run(1)) / 2

        time_eager()
        rounds = [(time_linalg(), time_eager()) for _ in range(options.rounds)]
        gradients = load_file(output)

    error = 0.0
    for number, weight in enumerate(weights.values(), 1):
        assert weight.grad is not None
        expected = weight.grad.numpy()
        difference = np.abs(gradients[f"result{number}"] - expected).max()
        error = max(error, difference / np.abs(expected).max())
    own, eager = (statistics.median(side) for side in zip(*rounds, strict=True))
    print_header("Layers", "Linalg, s", "Eager, s", "Ratio", "Largest error")
    print_row(options.layers, f"{own:.2f}", f"{eager:.2f}", f"{own / eager:.2f}", f"{error:.0e}")


if __name__ == "__main__":
    main()
