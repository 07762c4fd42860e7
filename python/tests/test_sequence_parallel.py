"""Attention as the frameworks spell it. Any that is missed would warn, which fails a test."""

import numpy as np
import pytest

import meshwright as mw

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")
jax = pytest.importorskip("jax")

import torch  # noqa: E402

import meshwright.jax  # noqa: E402
import meshwright.torch  # noqa: E402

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


def test_jax_softmax_with_a_row_that_sees_nothing():
    def attend(x):
        is_earlier = jax.numpy.tri(LENGTH, k=-1, dtype=bool)
        return jax.nn.softmax(x @ x.swapaxes(-1, -2), where=is_earlier) @ x

    x = np.random.default_rng(0).normal(size=(2, 4, LENGTH, 3)).astype(np.float32)
    sharded = mw.jax.compile(attend, [x], **OPTIONS)
    assert "mw.permute" in sharded.program.ir()
    np.testing.assert_allclose(sharded(x).numpy(), attend(x), atol=1e-5)
