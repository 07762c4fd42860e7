#!/usr/bin/env python3
"""Shards pretrained DistilGPT2 over four devices, and compares it with PyTorch.

Needs `pip install '.[torch]' transformers`, and downloads 350 MB once.
"""

import copy
import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import meshwright.torch
from meshwright import Mesh, P

NAME = "distilbert/distilgpt2"
TEXTS = [
    "A mesh is a grid of devices, and each of its axes has a name and a size.",
    "Every device holds one block of each tensor, and runs the same program as the others.",
    "The vocabulary has an odd number of words, so that its last block ends in padding.",
    "One table turns words into vectors, and later turns the vectors back into words again.",
]
TOLERANCE = 1e-3


def shard(model: Any, batch: dict[str, Any], *, auto: bool) -> meshwright.torch.ShardedModule:
    megatron = {
        "input_ids": P("dp"),
        "*.wte.weight": P("tp"),
        "*.c_attn.weight": P(None, "tp"),
        "*.c_fc.weight": P(None, "tp"),
        "*.c_proj.weight": P("tp"),
    }
    # Weights and gradients take 655 MB, so the search must split them.
    search = {"auto": True, "memory_limit": 450e6}
    plan: dict[str, Any] = search if auto else {"shardings": megatron}
    qkv = {"*.c_attn.*": (-1, 3)}
    return meshwright.torch.compile(
        model, kwargs=batch, mesh=Mesh(dp=2, tp=2), chunks=qkv, grad=True, **plan
    )


def run_pytorch(model: Any, ids: Any) -> tuple[Any, dict[str, Any]]:
    """In float64, since PyTorch's float32 gradients are themselves off by up to 1.5e-3."""
    exact = copy.deepcopy(model).double()
    logits = exact(ids).logits
    # The model's own loss would round the logits to float32.
    torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten()).backward()
    return logits.detach(), {name: param.grad for name, param in exact.named_parameters()}


def main() -> int:
    model = AutoModelForCausalLM.from_pretrained(NAME, use_cache=False).eval()
    tokenize = AutoTokenizer.from_pretrained(NAME)
    ids = tokenize(TEXTS, max_length=16, truncation=True, return_tensors="pt").input_ids
    batch = {"input_ids": ids, "labels": ids}
    logits, expected = run_pytorch(model, ids)

    matches = True
    for auto in (False, True):
        sharded = shard(model, batch, auto=auto)
        output, gradients = sharded(**batch)
        logit_error = (output.logits - logits).abs().max()
        gradient_error = torch.stack(
            [
                (gradients[name] - wanted).abs().max() / wanted.abs().max()
                for name, wanted in expected.items()
            ]
        ).max()
        print(
            f"{'automatic' if auto else 'Megatron'}: "
            f"a device sends {sharded.report.bytes_sent / 1e6:.1f} MB; "
            f"logits differ by {logit_error:.1e}, gradients by {gradient_error:.1e} (relative)"
        )
        matches &= bool(logit_error <= TOLERANCE and gradient_error <= TOLERANCE)
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
