"""Attention as the frameworks spell it. Any that is missed would warn, which fails a test."""

import re
from functools import partial

import numpy as np
import pytest
from programs import SLOW_MACHINE

import meshwright as mw

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")
jax = pytest.importorskip("jax")

import torch  # noqa: E402
from torch.nn.functional import scaled_dot_product_attention  # noqa: E402

import meshwright.jax  # noqa: E402
import meshwright.torch  # noqa: E402
from meshwright.torch import _attention  # noqa: E402

OPTIONS = {"mesh": mw.Mesh(cp=2, ulysses=2), "sequence_parallel": True}
LENGTH = 7


class GroupedQueries(torch.nn.Module):
    def forward(self, x):
        queries = x.unflatten(-1, (4, 3)).transpose(1, 2)
        return torch.nn.functional.scaled_dot_product_attention(
            queries, queries[:, :2], queries[:, 2:], is_causal=True, enable_gqa=True
        )


@pytest.mark.parametrize(
    "make",
    [GroupedQueries, lambda: torch.nn.TransformerEncoderLayer(12, 4, 8, 0, batch_first=True)],
    ids=["grouped queries", "encoder layer"],
)
def test_torch(make):
    torch.manual_seed(0)
    model, x = make(), torch.randn(2, LENGTH, 12)
    sharded = mw.torch.compile(model, [x], **OPTIONS)
    assert "mw.permute" in sharded.program.ir()
    torch.testing.assert_close(sharded(x), model(x))


class Attention(torch.nn.Module):
    """Two sequences, with four heads of queries and two of keys."""

    def __init__(self, queries, keys, **options):
        super().__init__()
        shapes = (2, 4, queries, 3), (2, 2, keys, 3), (2, 2, keys, 3)
        self.tensors, self.options = torch.nn.ParameterList(map(torch.randn, shapes)), options

    def forward(self, mask=None):
        output = scaled_dot_product_attention(*self.tensors, mask, enable_gqa=True, **self.options)
        return (output * self.tensors[0].detach().cos()).sum()


def make_mask(shape, hidden):
    """It hides some blocks of a ring from a query, and all keys from the last query."""
    mask = torch.randn(shape).masked_fill(torch.rand(shape) < 0.6, hidden)
    if shape[-2] > 1:
        mask[..., -1, :] = hidden
    return mask


@pytest.mark.parametrize(
    ("sizes", "lengths", "is_causal", "mask", "is_balanced"),
    [
        ({"cp": 4}, (32, 32), True, None, True),
        ({"cp": 2, "ulysses": 4}, (8, 8), True, None, True),
        ({"cp": 5}, (6, 6), True, None, False),
        ({"cp": 3}, (11, 4), True, None, False),
        ({"cp": 3, "tp": 2}, (5, 13), False, ((2, 4, 5, 13), -torch.inf), False),
        ({"cp": 2, "ulysses": 2}, (7, 7), False, ((2, 1, 1, 7), -1e4), False),
        ({"cp": 3}, (7, 7), False, ((7, 7), torch.finfo(torch.float32).min), False),
    ],
    ids=[
        "balanced",
        "with Ulysses",
        "idle device",
        "few keys",
        "hidden rows",
        "padding",
        "finite mask",
    ],
)
def test_torch_trains(sizes, lengths, is_causal, mask, is_balanced):
    torch.manual_seed(0)
    model, args = Attention(*lengths, is_causal=is_causal), [make_mask(*mask)] if mask else []
    options = {"mesh": mw.Mesh(**sizes), "sequence_parallel": True, "machine": SLOW_MACHINE}
    sharded = mw.torch.compile(model, args, grad=True, **options)
    text = sharded.program.ir()
    assert "mw.permute" in text and ("balanced" in text) == is_balanced
    (loss, gradients), expected = sharded(*args), model(*args)
    expected.backward()
    torch.testing.assert_close(loss, expected, rtol=1e-5, atol=1e-4)
    torch.testing.assert_close(gradients, {n: p.grad for n, p in model.named_parameters()})


def test_torch_sums_narrow_gradients_in_float32():
    torch.manual_seed(0)
    model = Attention(18, 18, is_causal=True).bfloat16()
    sharded = mw.torch.compile(model, mesh=mw.Mesh(cp=3), sequence_parallel=True, grad=True)
    assert set(re.findall(r"mw.permute .*x(\w+)>", sharded.program.ir())) == {"bf16", "f32"}
    model().backward()
    expected = {name: parameter.grad for name, parameter in model.named_parameters()}
    torch.testing.assert_close(sharded()[1], expected, rtol=0, atol=0.05)


def test_torch_rings_in_micro_batches():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(5, 12), GroupedQueries())
    x, options = torch.randn(2, 8, 5), {"mesh": mw.Mesh(cp=4), "sequence_parallel": True}
    sharded = mw.torch.compile(model, [x], grad=torch.sum, microbatches=2, **options)
    assert "mw.permute" in sharded.program.ir()
    model(x).sum().backward()
    torch.testing.assert_close(sharded(x)[1], {n: p.grad for n, p in model.named_parameters()})


def test_torch_gathers_keys_for_split_queries():
    torch.manual_seed(0)
    model, specs = Attention(9, 9, is_causal=True), {"tensors.*": mw.P(None, None, "x")}
    sharded = mw.torch.compile(model, mesh=mw.Mesh(x=4), shardings=specs, grad=True)
    assert "mw.all_gather" in sharded.program.ir() and "mw.permute" not in sharded.program.ir()
    model().backward()
    torch.testing.assert_close(sharded()[1], {n: p.grad for n, p in model.named_parameters()})


@pytest.mark.parametrize("kernel", _attention.KERNELS)
def test_each_kernel_takes_the_pieces_of_a_step(kernel):
    """Only their shapes, since most need a GPU."""
    query, key = torch.empty(2, 3, 1, 9, 8, device="meta"), torch.empty(2, 3, 5, 8, device="meta")
    mask = None if kernel == "flash_attention" else torch.empty(9, 10, device="meta")
    settings = _attention.Settings(kernel, is_causal=True, scale=None, mask_dims="qk")
    at = _attention.Position(distance=2, first_key=5, is_step=True)
    results = _attention.attend(query, key, key, mask, settings, at)
    assert [x.shape for x in results] == [query.shape, query.shape[:-1], query.shape[:-1]]
    gradients = _attention.attend_backward(query, key, key, mask, *results, query, settings, at)
    assert [x.shape for x in gradients] == [query.shape, key.shape, key.shape]


def attend_by_hand(q, k, v, change=lambda scores: scores):
    k, v = (jax.numpy.repeat(x, 2, 2) for x in (k, v))
    scores = change(jax.numpy.einsum("bqhd,bkhd->bhqk", q, k))
    positions = jax.numpy.arange(q.shape[1])
    weights = jax.nn.softmax(jax.numpy.where(positions[:, None] >= positions, scores, -1e9))
    return jax.numpy.einsum("bhqk,bkhd->bqhd", weights, v)


def attend_with_dropout(q, k, v):
    weights = jax.nn.softmax(jax.numpy.einsum("bqhd,bkhd->bhqk", q[:, :, :2], k))
    is_kept = jax.random.bernoulli(jax.random.key(0), 0.8, weights.shape)
    return jax.numpy.einsum("bhqk,bkhd->bqhd", jax.numpy.where(is_kept, weights / 0.8, 0), v)


def halve_gradient(x):
    return (jax.numpy.tanh(x) + jax.lax.stop_gradient(x)) / 2


def compile_loss(attend):
    def loss(tensors):
        return jax.numpy.sin(attend(*tensors)).sum()

    rng = np.random.default_rng(0)
    tensors = [rng.normal(size=(2, 16, heads, 3)).astype(np.float32) for heads in (4, 2, 2)]
    return (
        loss,
        tensors,
        mw.jax.compile(loss, [tensors], grad=True, machine=SLOW_MACHINE, **OPTIONS),
    )


@pytest.mark.parametrize(
    ("attend", "band"),
    [
        (attend_by_hand, "ahead 0"),
        (jax.checkpoint(lambda *qkv: attend_by_hand(*qkv, halve_gradient) ** 2), "ahead 0"),
        (
            partial(jax.nn.dot_product_attention, is_causal=True, local_window_size=(5, 0)),
            "ahead 0 behind 5",
        ),
        (attend_with_dropout, ""),
    ],
    ids=["repeated heads", "stopped gradient", "window", "dropout"],
)
def test_jax_trains(attend, band):
    loss, tensors, sharded = compile_loss(attend)
    text = sharded.program.ir()
    assert re.search(f"mw.attention_backward .* step %\\w+ {band} ?split", text)
    # Each device passes on one head of keys, for half of the sequence.
    assert set(re.findall(r"mw.permute .* wrap : tensor<(\w+)>", text)) == {"2x8x1x3xf32"}
    expected = jax.tree.leaves(jax.value_and_grad(loss)(tensors))
    for actual, wanted in zip(jax.tree.leaves(sharded(tensors)), expected, strict=True):
        np.testing.assert_allclose(actual.numpy(), wanted, atol=1e-4)


def test_jax_keeps_a_softmax_with_another_derivative():
    def attend(q, k, v):
        terms = jax.numpy.exp(jax.numpy.einsum("bqhd,bkhd->bhqk", q[:, :, :2], k))
        weights = terms / jax.lax.stop_gradient(terms.sum(-1, keepdims=True))
        return jax.numpy.einsum("bhqk,bkhd->bqhd", weights, v)

    with pytest.raises(mw.CompileError, match="found no attention"):
        compile_loss(attend)


def test_jax_softmax_with_a_row_that_sees_nothing():
    def attend(x):
        is_earlier = jax.numpy.tri(LENGTH, k=-1, dtype=bool)
        return jax.nn.softmax(x @ x.swapaxes(-1, -2), where=is_earlier) @ x

    x = np.random.default_rng(0).normal(size=(2, 4, LENGTH, 3)).astype(np.float32)
    sharded = mw.jax.compile(attend, [x], **OPTIONS)
    assert "mw.permute" in sharded.program.ir()
    np.testing.assert_allclose(sharded(x).numpy(), attend(x), atol=1e-5)
