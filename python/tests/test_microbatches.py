"""Micro-batches from PyTorch give the whole batch's loss and gradients."""

import pytest

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
from ranks import assert_same_gradients, make_mesh, on_ranks, take_own
from test_parallelize import FSDP_AND_TP, Mlp, make_llama, make_mlps, make_text, make_twins
from torch import nn

import meshwright.torch
from meshwright import CompileError, Mesh, P


def compile_in_parts(model, x, count=4, **options):
    options |= {"mesh": Mesh(dp=2), "shardings": {"x": P("dp")}, "microbatches": count}
    return meshwright.torch.compile(model, [x], grad=lambda output: output["loss"], **options)


@pytest.mark.parametrize("auto", [False, True])
@on_ranks
def test_a_mean_over_tokens_stays_exact(auto):
    mesh, options = make_mesh(dp=2, tp=2), {"shardings": FSDP_AND_TP, "microbatches": 2}
    model, reference = make_twins(make_llama(), make_text(8), mesh, auto=auto, **options)
    # The micro-batches have different numbers of labels, and the last two batches are short.
    for batch in (make_text(8, padded=True), make_text(6), make_text(3)):
        loss = meshwright.torch.forward_backward(model, **take_own(batch, mesh))
        expected = reference(**batch).loss
        expected.backward()
        torch.testing.assert_close(loss, expected.detach())
        assert_same_gradients(model, reference)

    for m, data in ((model, take_own(batch, mesh)), (reference, batch)):
        (m(**data).loss / 4).backward()
    assert_same_gradients(model, reference)
    with torch.no_grad():
        expected = take_own(reference(**batch).logits, mesh)
        torch.testing.assert_close(model(**take_own(batch, mesh)).logits, expected)


class Tokens(Mlp):
    """It has a weight that is broadcast over the batch, and data that is normalised across it."""

    def __init__(self):
        super().__init__()
        self.token = nn.Parameter(torch.randn(1, 1, 6))

    def forward(self, x):
        x = (x - x.mean(0)) * torch.arange(len(x))[:, None, None]
        tokens = self.token.expand(len(x), -1, -1).tanh()
        output = super().forward(torch.cat([tokens, x], 1))
        return {"loss": output["loss"] + self.up.weight.square().sum(), "y": output["y"]}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_what_surrounds_the_examples_is_whole(dtype):
    torch.manual_seed(0)
    model, x = Tokens().to(dtype), torch.randn(16, 3, 6, dtype=dtype)
    step = compile_in_parts(model, x)
    (output, gradients), expected = step(x), model(x)["loss"]
    expected.backward()
    tolerance = 1e-5 if dtype == torch.float32 else 5e-2
    assert output["y"] is None
    torch.testing.assert_close(output["loss"], expected.detach(), rtol=tolerance, atol=0)
    for name, parameter in model.named_parameters():
        bound = tolerance * float(parameter.grad.abs().max())
        torch.testing.assert_close(gradients[name], parameter.grad, rtol=0, atol=bound)


def test_memory_shrinks_and_the_program_does_not_grow():
    x = torch.randn(1024, 6)
    steps = [compile_in_parts(Mlp(256), x, count) for count in (1, 4, 16)]
    peaks = [step.report.data["peak_bytes"] for step in steps]
    assert peaks[1] < 0.4 * peaks[0] and peaks[2] < 0.4 * peaks[1]
    assert len({step.report.data["matmul_flops"] for step in steps}) == 1
    assert steps[1].report.bytes_sent < 1.01 * steps[0].report.bytes_sent
    assert len({step.program.ir().count("mw.opaque") for step in steps[1:]}) == 1
    steps[2].check(x)


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(512))

    def forward(self, x):
        return {"loss": nn.functional.dropout(x * self.scale, 0.5).sum()}


def test_each_draws_its_own_masks():
    output, gradients = compile_in_parts(Masked(), x := torch.ones(8, 512))(x)
    kept = gradients["scale"] / 2
    assert output["loss"] == gradients["scale"].sum()
    assert set(kept.tolist()) >= {2, 3, 4, 5, 6} and 3.7 < kept.mean() < 4.3


class Contrast(Mlp):
    def forward(self, x):
        y = super().forward(x)["y"]
        return {"loss": (y @ y.T).logsumexp(1).mean()}


class Root(Mlp):
    def forward(self, x):
        return {"loss": super().forward(x)["loss"].sqrt()}


@pytest.mark.parametrize(
    ("model", "place"),
    [(Mlp(middle=nn.BatchNorm1d(12)), "middle"), (Contrast(), "Contrast"), (Root(), "Root")],
)
def test_what_couples_examples_is_refused(model, place):
    with pytest.raises(CompileError, match=f"(?s)test_.*py:.*in {place} needs all examples"):
        compile_in_parts(model, torch.randn(16, 6))


class TwoLosses(Mlp):
    def forward(self, x):
        output = super().forward(x)
        return output | {"aux": output["y"].mean()}


@on_ranks
def test_gradients_that_cannot_be_scaled_afterwards_are_refused():
    model, _, _ = make_mlps(TwoLosses(), microbatches=2)
    output = model(x := torch.ones(2, 6))
    with pytest.raises(ValueError, match=r"one scalar .* not from \['loss', 'aux'\]"):
        (output["loss"] + output["aux"]).backward()
    model, _, _ = make_mlps(microbatches=2)
    with torch.autocast("cpu", torch.float16), pytest.raises(ValueError, match="use bfloat16"):
        model(x)
    with pytest.raises(ValueError, match="'x' can have no gradient"):
        model(x.requires_grad_())


class SequenceFirst(nn.Module):
    """PyTorch's attention merges the batch into other dimensions, as their minor part."""

    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(6, 2)

    def forward(self, x):
        x = x.transpose(0, 1)
        y = self.attention(x, x, x, need_weights=False)[0]
        return {"loss": (y.flatten(0, 1) * x.flatten(0, 1).cumsum(0)).mean()}


class Groups(Mlp):
    def forward(self, x):
        return {"loss": super().forward(x)["y"].view(-1, 4, 6).logsumexp(1).mean()}


@pytest.mark.parametrize(("make", "shape"), [(SequenceFirst, (8, 3, 6)), (Groups, (16, 6))])
def test_examples_are_followed_through_reshapes(make, shape):
    model, x = make(), torch.randn(shape)
    gradients = compile_in_parts(model, x, 2)(x)[1]
    model(x)["loss"].backward()
    torch.testing.assert_close(gradients, {n: p.grad for n, p in model.named_parameters()})


def test_a_group_that_a_micro_batch_would_part_is_refused():
    with pytest.raises(CompileError, match="needs all examples"):
        compile_in_parts(Groups(), torch.randn(8, 6), 2)


def test_a_loop_over_a_thousand_gradients_has_a_report():
    class Scales(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scales = torch.nn.ParameterList(torch.zeros(2) for _ in range(1100))

        def forward(self, x):
            for scale in self.scales:
                x = x * scale
            return x.sum()

    step = meshwright.torch.compile(
        Scales(), [torch.ones(4, 2)], mesh=Mesh(dp=2), grad=True, microbatches=2
    )
    assert len(step.report.data["parameters"]) == 1100
