"""Many families of models match eager PyTorch, under given shardings and under the search.

An op without a sharding rule would warn, which fails a test.
"""

import copy
import functools
import json
import os
import random

import pytest

import meshwright as mw
from meshwright import P

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
from families import FAMILIES, get_loss

import meshwright.torch

MESH = mw.Mesh(dp=2, tp=2)
# The others run with MESHWRIGHT_ALL_FAMILIES=1.
USUAL = [
    *("deepseek_v2", "deepseek_v3", "llava", "lora", "mamba", "mixtral", "qwen2_vl", "swin", "t5"),
    *("timm_convnext", "timm_resnet", "wav2vec2", "whisper"),
]


@functools.lru_cache(1)
def run_eagerly(family):
    """Returns the model as it was, its batch, and the model and the loss after a step."""
    torch.manual_seed(0)
    model, batch = FAMILIES[family]()
    reference = copy.deepcopy(model)
    loss = get_loss(reference(**batch))
    loss.backward()
    return model, batch, reference, loss


def split_both_ways(model):
    """Each weight is split along both axes, in either order, and each vector along one."""
    choices = random.Random(0)
    return {
        name: P(*choices.sample(MESH.axis_names, 2)[: parameter.dim()])
        for name, parameter in model.named_parameters()
    }


@pytest.fixture
def slow_machine(tmp_path):
    """On it, even a tiny model is worth splitting."""
    link = {"name": "fast", "bytes_per_s": 1e12, "latency_s": 1e-12, "hop_latency_s": 1e-12}
    path = tmp_path / "slow.json"
    path.write_text(json.dumps({"version": 1, "flops": 1e6, "memory_bytes": 1e9, "links": [link]}))
    return path


@pytest.mark.parametrize("plan", ["given", "search"])
@pytest.mark.parametrize("family", FAMILIES if os.getenv("MESHWRIGHT_ALL_FAMILIES") else USUAL)
def test_family(family, plan, slow_machine):
    model, batch, reference, loss = run_eagerly(family)
    model = copy.deepcopy(model)
    shardings = {name: P("dp") for name, value in batch.items() if torch.is_tensor(value)}
    options = {"auto": True, "machine": slow_machine}
    if plan == "given":
        shardings, options = split_both_ways(model) | shardings, {}
    sharded = mw.torch.compile(
        model, (), batch, mesh=MESH, shardings=shardings, grad=get_loss, **options
    )
    assert any("tp" in entry["axes"] for entry in sharded.report.collectives)

    output, gradients = sharded(**batch)
    torch.testing.assert_close(get_loss(output), loss)
    torch.testing.assert_close(dict(model.named_buffers()), dict(reference.named_buffers()))
    expected = {name: p.grad for name, p in reference.named_parameters() if p.requires_grad}
    assert gradients.keys() == expected.keys()
    # For a gradient that is zero but for rounding, such as that of the keys' bias.
    floor = 1e-6 * max(float(g.abs().max()) for g in expected.values() if g is not None)
    for name, gradient in expected.items():
        limit = 0 if gradient is None else 1e-4 * float(gradient.abs().max()) + floor
        torch.testing.assert_close({name: gradients[name]}, {name: gradient}, rtol=0, atol=limit)
