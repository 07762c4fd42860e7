#!/usr/bin/env python3
"""Counts the launches and memory traffic of one Llama 3 8B layer, forward and backward, on CUDA.

Meshwright's side comes from the code that it generates, and PyTorch's from the ops that its eager
mode dispatches. Nothing runs, so these are counts, not timings.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import torch
from jax.sharding import PartitionSpec as P
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaDecoderLayer

import lowering
import models
from harness import print_header, print_row

WIDTH, HIDDEN, HEADS, KV_HEADS = (models.LLAMA_8B[key] for key in ("D", "F", "heads", "kv"))
FEATURES = WIDTH // HEADS
TOKENS = 4096
LOOPS = {"Longest loop": "kernel", "In attention": "attention"}


def llama_layer(tokens: int, dtype: str) -> models.Case:
    """What `LlamaDecoderLayer` computes. The loss makes `cotangent` the output's gradient."""
    shapes = {"x": (1, tokens, WIDTH), "norm1": (WIDTH,), "norm2": (WIDTH,)}
    shapes |= dict.fromkeys(("wq", "wo"), (WIDTH, WIDTH))
    shapes |= dict.fromkeys(("wk", "wv"), (WIDTH, KV_HEADS * FEATURES))
    shapes |= {"gate": (WIDTH, HIDDEN), "up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
    args = {name: models.Arg(shape) for name, shape in shapes.items()}
    args |= {name: models.data((1, tokens, 1, FEATURES), P()) for name in ("cos", "sin")}
    args["cotangent"] = models.data(shapes["x"], P("dp"))

    def norm(x: jax.Array, gain: jax.Array) -> jax.Array:
        wide = x.astype(jnp.float32)
        scale = jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-5)
        return (wide * scale).astype(x.dtype) * gain

    def loss(a: dict[str, jax.Array]) -> jax.Array:
        def rotate(x: jax.Array) -> jax.Array:
            first, second = jnp.split(x, 2, -1)
            return x * a["cos"] + jnp.concatenate([-second, first], -1) * a["sin"]

        h = norm(a["x"], a["norm1"])
        q, k, v = ((h @ a[name]).reshape(1, tokens, -1, FEATURES) for name in ("wq", "wk", "wv"))
        x = a["x"] + models.attention(rotate(q), rotate(k), v).reshape(h.shape) @ a["wo"]
        h = norm(x, a["norm2"])
        x = x + (jax.nn.silu(h @ a["gate"]) * (h @ a["up"])) @ a["down"]
        return jnp.sum(x * a["cotangent"], dtype=jnp.float32)

    return models.Case("one layer", {"dp": 1}, args, loss, dtype)


def list_launches(tool: Path, case: models.Case) -> list[dict[str, Any]]:
    program = lowering.to_linalg(lowering.lower(case, "forward"), case)
    command = [str(tool), "--mw-pipeline=grad", "--mw-count-launches", "-o", "/dev/null"]
    lines = subprocess.check_output(command, input=program, text=True).splitlines()
    return [json.loads(line) for line in lines]


class EagerCounter(TorchDispatchMode):  # type: ignore[misc]
    """Takes each op but the views for one launch, which touches each of its tensors once."""

    def __init__(self) -> None:
        super().__init__()
        self.launches: list[dict[str, Any]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = op(*args, **(kwargs or {}))
        made = [t for t in tree_leaves(results) if isinstance(t, torch.Tensor)]
        if made and not op.is_view and op is not torch.ops.aten._unsafe_view.default:
            read = {id(t): t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)}
            # A broadcast tensor has fewer bytes than elements.
            sizes = (
                min(t.numel() * t.element_size(), t.untyped_storage().nbytes())
                for t in [*read.values(), *made]
            )
            self.launches.append({"kind": str(op), "bytes": sum(sizes)})
        return results


def list_eager_launches(tokens: int, dtype: str) -> list[dict[str, Any]]:
    config = LlamaConfig(
        hidden_size=WIDTH,
        intermediate_size=HIDDEN,
        num_attention_heads=HEADS,
        num_key_value_heads=KV_HEADS,
    )
    config._attn_implementation = "sdpa"
    torch.set_default_dtype(getattr(torch, dtype))
    with FakeTensorMode():
        layer = LlamaDecoderLayer(config, layer_idx=0)
        x, cotangent = (torch.empty(1, tokens, WIDTH) for _ in range(2))
        cos, sin = (torch.empty(1, tokens, FEATURES) for _ in range(2))
        with EagerCounter() as counter:
            layer(x.requires_grad_(), position_embeddings=(cos, sin)).backward(cotangent)
    fused = [launch for launch in counter.launches if "flash_attention" in launch["kind"]]
    assert len(fused) == 2, "PyTorch's attention must be one op in each pass"
    return list(counter.launches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mw-opt", type=Path, default=Path("build/bin/mw-opt"))
    tool = parser.parse_args().mw_opt

    print_header("Type", "Tokens", "Launches", "Eager", "GB", "Eager", "Ratio", *LOOPS)
    for dtype, tokens in [("bfloat16", TOKENS), ("bfloat16", 8 * TOKENS), ("float32", TOKENS)]:
        own = list_launches(tool, llama_layer(tokens, dtype))
        eager = list_eager_launches(tokens, dtype)
        traffic, eager_traffic = (sum(launch["bytes"] for launch in side) for side in (own, eager))
        print_row(
            dtype,
            f"{tokens:,}",
            len(own),
            len(eager),
            f"{traffic / 1e9:.1f}",
            f"{eager_traffic / 1e9:.1f}",
            f"{traffic / eager_traffic:.2f}",
            *(
                max((launch["trips"] for launch in own if launch["kind"] == kind), default="")
                for kind in LOOPS.values()
            ),
        )


if __name__ == "__main__":
    main()
