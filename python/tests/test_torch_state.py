"""A sharded module follows its weights and buffers as the module does, or says that it cannot."""

import copy

import pytest

import meshwright as mw
from meshwright import P

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
from torch import nn

import meshwright.torch

X = torch.randn(4, 3, generator=torch.manual_seed(0))


class Stateful(nn.Module):
    def __init__(self, body=lambda self, x: x):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([1.0, 2.0, 3.0]))
        self.spare = nn.Parameter(torch.ones(3))
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("variance", torch.ones(3))
        self.plain = torch.ones(3)
        self.listed = [self.weight]
        self.count = 0
        self.body = body

    def forward(self, x):
        return self.body(self, x) * self.weight


def shard(module, **options):
    return mw.torch.compile(module, [X], mesh=mw.Mesh(dp=2), shardings={"x": P("dp")}, **options)


def test_weights_are_sent_again_however_they_change():
    module = nn.Linear(3, 20_000)
    sharded = mw.torch.compile(module, [X], mesh=mw.Mesh(dp=2))
    module(X).sum().backward()
    for change in (
        lambda: None,
        torch.optim.AdamW(module.parameters(), lr=0.1, fused=True).step,
        module.weight.data[7, 1].neg_,
        lambda: module.weight.data.copy_(module.weight.flip(0)),
        module.bias.data[-1].neg_,
    ):
        change()
        torch.testing.assert_close(sharded(X), module(X))


def assign_mean(self, x):
    self.mean = self.mean + x.mean(0)
    return x - self.mean


@pytest.mark.parametrize(
    "body",
    [
        lambda self, x: nn.functional.batch_norm(x, self.mean, self.variance, training=True),
        lambda self, x: x + self.mean.data[1:].add_(1).sum(),
        assign_mean,
    ],
    ids=["batch_norm", "data", "assignment"],
)
def test_buffers_are_written_back(body):
    module, reference = Stateful(body).eval(), Stateful(body)
    sharded = shard(module)
    for _ in range(2):
        torch.testing.assert_close(sharded(X), reference(X))
        torch.testing.assert_close(module.state_dict(), reference.state_dict())


def test_gradients_count_every_use_and_hook_and_leave_out_unused_weights():
    module = Stateful(lambda self, x: x * self.listed[0])
    module.weight.register_hook(lambda gradient: gradient * 2)

    def loss(output):
        return output.sum() + module.weight.square().sum()

    sharded = shard(module, grad=loss)
    _, gradients = sharded(X)
    loss(module(X)).backward()
    torch.testing.assert_close(gradients, {"weight": module.weight.grad, "spare": None})
    module.weight.requires_grad_(False)
    with pytest.raises(ValueError, match="other parameters require a gradient"):
        sharded(X)


def test_tracing_leaves_the_module_as_it_was():
    def body(self, x):
        self.last = x * 2
        self.count += 1
        return self.last * self.count

    module = Stateful(body)
    sharded = shard(module)
    assert module.count == 0
    assert not hasattr(module, "last")
    reference = copy.deepcopy(module)
    for count in (1, 2):
        torch.testing.assert_close(sharded(X), reference(X))
        assert module.count == count


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda self, x: setattr(self, "plain", self.plain * 2) or x, "replaces 'plain'"),
        (lambda self, x: setattr(self, "mean", x) or x, "shape or type of 'mean'"),
        (lambda self, x: x * self.weight.data.mul_(2), "changes 'weight' in place"),
    ],
)
def test_other_state_is_refused(body, message):
    module = Stateful(body)
    before = copy.deepcopy(module.state_dict())
    with pytest.raises((ValueError, mw.CompileError), match=message):
        shard(module)
    torch.testing.assert_close(module.state_dict(), before)


def test_a_call_notices_what_the_trace_took_for_granted():
    module = Stateful(lambda self, x: x * self.plain)
    with torch.inference_mode():
        sharded = shard(module)
        torch.testing.assert_close(sharded(X), module(X))
    with pytest.raises(TypeError, match=r"'x' must hold torch\.float32, not torch\.float64"):
        sharded(X.double())
    module.plain.mul_(2)
    with pytest.raises(ValueError, match="a tensor has changed"):
        sharded(X)
    module.plain = torch.ones(3)
    with pytest.raises(ValueError, match="'plain' has been replaced"):
        sharded(X)
