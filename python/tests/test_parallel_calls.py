"""What a parallel model's Python code reads and writes beside its tensors."""

import random
import types

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
import torch.distributed as dist
from ranks import assert_same_gradients, make_mesh, on_ranks, take_own
from test_parallelize import Mlp, make_mlps, step_both
from torch import nn
from torch.utils.checkpoint import checkpoint

import meshwright.torch
from meshwright import P, RunError


class Penalised(nn.Module):
    def __init__(self):
        super().__init__()
        self.beta, self.config, self.penalty = 1.0, types.SimpleNamespace(slope=0.1), 0.0

    def forward(self, x):
        self.penalty = self.beta * x.square().mean()
        return nn.functional.leaky_relu(x, self.config.slope)


@on_ranks
def test_attributes_are_read_again_and_written_back():
    model, reference, mesh = make_mlps(Mlp(middle=Penalised()))
    for beta, slope in [(1.0, 0.1), (5.0, 0.1), (1.0, 0.7)]:
        x = torch.randn(4, 6)
        for m, data in ((model, take_own(x, mesh)), (reference, x)):
            m.middle.beta, m.middle.config.slope, m.unread = beta, slope, dist.get_rank()
            (m(data)["loss"] + m.middle.penalty).backward()
        torch.testing.assert_close(model.middle.penalty, reference.middle.penalty)
        assert_same_gradients(model, reference)
    model.middle.beta += dist.get_rank()
    with pytest.raises(RunError, match=r"different calls: 'middle.beta'"):
        model(take_own(x, mesh))


class Scaled(nn.Module):
    def __init__(self, get_scale):
        super().__init__()
        self.get_scale = get_scale

    def forward(self, x):
        return x * self.get_scale()


@on_ranks
def test_what_a_capture_would_freeze_is_refused():
    outside = torch.ones(12, requires_grad=True)
    for get_scale, message in [
        (random.random, "draws from random"),
        (lambda: torch.tensor(np.random.rand(12)).float(), "draws from numpy.random"),
        (lambda: outside, r"\(12,\) that requires a gradient"),
        (lambda: torch.tensor([dist.get_rank()] * 12), "different models: .* a constant"),
    ]:
        with pytest.raises((ValueError, RunError), match=message):
            make_mlps(Mlp(middle=Scaled(get_scale)))
    assert outside.grad is None
    model, _, _ = make_mlps()
    model.middle = nn.PReLU()
    with pytest.raises(ValueError, match=r"'middle.weight' is newer than the plan"):
        model(torch.ones(2, 6))


class Tempered(Mlp):
    def forward(self, x, temperature):
        return super().forward(x * temperature)


@on_ranks
def test_a_shared_input_gets_the_whole_batchs_gradient():
    mesh, x, reference = make_mesh(dp=4), torch.randn(4, 6), Tempered()
    model, temperatures = Tempered(), [torch.ones(6, requires_grad=True) for _ in range(2)]
    model.load_state_dict(reference.state_dict())
    args = take_own(x, mesh), temperatures[0]
    meshwright.torch.parallelize(model, mesh, args, shardings={"temperature": P()}, auto=False)
    model(*args)["loss"].backward()
    reference(x, temperatures[1])["loss"].backward()
    torch.testing.assert_close(temperatures[0].grad, temperatures[1].grad)


@on_ranks
def test_the_ranks_losses_may_use_different_outputs():
    model, reference, mesh = make_mlps()
    output, expected = model(take_own(x := torch.randn(4, 6), mesh)), reference(x)
    (output["loss"] + (output["y"].sum() if mesh.get_local_rank("dp") else 0)).backward()
    (expected["loss"] + expected["y"][2:].sum() / 2).backward()
    assert_same_gradients(model, reference)


@on_ranks
def test_a_checkpoint_around_the_model():
    model, reference, mesh = make_mlps()
    x = torch.randn(6, 6)
    checkpoint(model, take_own(x, mesh), use_reentrant=False)["loss"].backward()
    reference(x)["loss"].backward()
    assert_same_gradients(model, reference)
    step_both(model, reference, {"x": x}, mesh)
