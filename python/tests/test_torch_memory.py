"""Recomputation, ZeRO and micro-batches from PyTorch: their numbers, and their memory."""

import functools
import os
import random
import weakref

import pytest

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
import transformers
from ranks import assert_same_state, join, make_mesh, on_ranks
from test_parallelize import Mlp, make_llama, make_text, make_twins, step_both
from torch import nn
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import meshwright.torch
from meshwright import P

SIZES = [
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
]


class PeakMeter(TorchDispatchMode):
    """Follows the storage of each tensor that an op returns, for as long as it lives."""

    def __init__(self, held):
        super().__init__()
        self.live, self.peak = weakref.WeakSet(), 0
        self.note(held)

    def note(self, tensors):
        for tensor in filter(torch.is_tensor, tree_leaves(tensors)):
            local = tensor._local_tensor if isinstance(tensor, DTensor) else tensor
            self.live.add(local.untyped_storage())
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self.live))

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.note(returned := op(*args, **kwargs or {}))
        return returned


def measure_peaks(mesh, prepare=lambda model: None, **options):
    """Returns the bytes that a step holds, and those that its report says."""
    config = transformers.LlamaConfig(
        vocab_size=128,
        hidden_size=64,
        intermediate_size=192,
        num_hidden_layers=4,
        num_attention_heads=2,
        use_cache=False,
    )
    model, ids = transformers.LlamaForCausalLM(config), torch.randint(128, (4, 64))
    prepare(model)
    batch = {"input_ids": ids, "labels": ids}
    meshwright.torch.parallelize(
        model, mesh, (), batch, outputs=["loss"], auto=False, optimizer_state=0, **options
    )
    with PeakMeter([*model.parameters(), ids]) as meter:
        meshwright.torch.forward_backward(model, **batch)
    return meter.peak, meshwright.torch.report(model).data["peak_bytes"]


@on_ranks
def test_the_report_has_the_peak_that_pytorch_holds():
    mesh = make_mesh(dp=4)
    peaks = {
        "plain": measure_peaks(mesh, zero=3),
        "selective": measure_peaks(mesh, zero=3, recompute="selective"),
        "full": measure_peaks(mesh, zero=3, recompute="full"),
        "the model's": measure_peaks(mesh, lambda m: m.gradient_checkpointing_enable(), zero=3),
        "parts": measure_peaks(mesh, zero=3, microbatches=4),
    }
    for name, (held, reported) in peaks.items():
        assert reported == pytest.approx(held, rel=0.1), name
        assert name == "plain" or held < 0.85 * peaks["plain"][0], name


def make_mixtral():
    config = transformers.MixtralConfig(
        **{key: getattr(make_llama().config, key) for key in SIZES},
        num_local_experts=4,
        use_cache=False,
    )
    return transformers.MixtralForCausalLM(config)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MESHWRIGHT_COMBINATIONS", "4"))))
@on_ranks
def test_random_combinations_match_one_device(seed):
    choose = random.Random(seed).choice
    mesh = make_mesh(
        **choose([{"dp": 4}, *({"dp": 2, name: 2} for name in ("tp", "cp", "ulysses"))])
    )
    options = {
        "recompute": choose(["none", "selective", "full", "auto"]),
        "microbatches": choose([1, 2]),
        "zero": choose([None, 0, 1, 2, 3]),
        "auto": choose([False, False, True]),
        "sequence_parallel": mesh.mesh_dim_names[-1] in ("cp", "ulysses"),
    }
    if "tp" in mesh.mesh_dim_names:
        options["shardings"] = {"*.q_proj.weight": P("tp"), "lm_head.weight": P("tp")}
    model = choose([functools.partial(make_llama, num_hidden_layers=2), make_mixtral])()
    if choose([False, True]):
        model.gradient_checkpointing_enable()
    batch = make_text(8, padded=choose([False, True]))
    step_both(*make_twins(model, batch, mesh, **options), batch, mesh)


class Noisy(nn.Module):
    """With an input of ones, the gradient of each scale is the output, if the masks repeat."""

    def __init__(self, is_checkpointed):
        super().__init__()
        self.scales = nn.ParameterList(torch.ones(64) for _ in range(4))
        self.run = lambda f, *args: (
            checkpoint(f, *args, use_reentrant=False) if is_checkpointed else f(*args)
        )

    def forward(self, x):
        for scale in self.scales:
            x = self.run(lambda x, s: nn.functional.dropout(x @ s.diag(), 0.2), x, scale)
        return {"loss": x.sum(), "columns": x.sum(0)}


@pytest.mark.parametrize("recompute", ["none", "full"])
@on_ranks
def test_masks_repeat(recompute):
    mesh, x = make_mesh(dp=4), torch.ones(8, 64)
    model = Noisy(is_checkpointed=recompute == "none")
    meshwright.torch.parallelize(model, mesh, [x], auto=False, zero=3, recompute=recompute)
    output = model(x)
    output["loss"].backward()
    for scale in model.scales:
        torch.testing.assert_close(join(scale.grad), output["columns"].detach())


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(super().forward, x, use_reentrant=False)


@pytest.mark.parametrize("kind", [nn.Sequential, Checkpointed])
@on_ranks
def test_buffers_update_as_in_pytorch(kind):
    mesh, batch = make_mesh(dp=4), {"x": torch.randn(8, 6)}
    model = Mlp(middle=kind(nn.BatchNorm1d(12), nn.Linear(12, 12), nn.Tanh()))
    model, reference = make_twins(model, batch, mesh, auto=False, recompute="full")
    step_both(model, reference, batch, mesh)
    assert_same_state(model, reference)


class Repeating(nn.Module):
    """As Llama 4 gives all tokens to each expert."""

    def forward(self, x):
        copies = x.repeat(3, 1) * torch.arange(3).repeat_interleave(len(x))[:, None]
        return copies.tanh().view(3, *x.shape).sum(0)


@on_ranks
def test_micro_batches_pass_through_copies_of_the_batch():
    mesh, batch = make_mesh(dp=2, tp=2), {"x": torch.randn(8, 6)}
    model, reference = make_twins(Mlp(middle=Repeating()), batch, mesh, microbatches=2)
    step_both(model, reference, batch, mesh)
    assert_same_state(model, reference)
