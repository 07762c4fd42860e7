"""A bf16 Flax transformer with scanned layers, dropout and a KV cache."""

import numpy as np
import pytest

import meshwright as mw

nn = pytest.importorskip("flax.linen", reason="needs Flax; run scripts/test frameworks")

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
from jax import P  # noqa: E402

import meshwright.jax  # noqa: E402

MESH = mw.Mesh(dp=2, tp=2)
MEGATRON = {
    "*.query.kernel": P(None, None, "tp"),
    "*.key.kernel": P(None, None, "tp"),
    "*.value.kernel": P(None, None, "tp"),
    "*.out.kernel": P(None, "tp"),
    "*.up.kernel": P(None, None, "tp"),
    "*.down.kernel": P(None, "tp"),
    "*.embedding": P("tp"),
    "tokens": P("dp"),
}
TOKENS = np.random.default_rng(0).integers(0, 51, (4, 8), np.int32)
BF16 = {"dtype": jnp.bfloat16}


class Block(nn.Module):
    decode: bool

    @nn.compact
    def __call__(self, x, _):
        attention = nn.MultiHeadAttention(4, dropout_rate=0.1, decode=self.decode, **BF16)
        mask = None if self.decode else nn.make_causal_mask(x[..., 0])
        x += attention(nn.LayerNorm(**BF16)(x), mask=mask, deterministic=self.decode)
        hidden = nn.gelu(nn.Dense(64, name="up", **BF16)(nn.LayerNorm(**BF16)(x)))
        hidden = nn.Dropout(0.2, deterministic=self.decode)(hidden)
        return x + nn.Dense(32, name="down", **BF16)(hidden), None


class Transformer(nn.Module):
    decode: bool = False

    @nn.compact
    def __call__(self, tokens):
        embed = nn.Embed(51, 32, **BF16)
        layers = nn.scan(
            nn.remat(Block),
            variable_axes={"params": 0, "cache": 0},
            split_rngs={"params": True, "dropout": True},
            length=2,
        )
        x, _ = layers(self.decode, name="layers")(embed(tokens), None)
        return embed.attend(nn.LayerNorm(**BF16)(x)).astype(jnp.float32)


@pytest.fixture(scope="module")
def variables():
    return jax.jit(Transformer(decode=True).init)(jax.random.key(0), TOKENS)


def assert_close(actual, expected):
    for (path, got), want in zip(
        jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True
    ):
        got, want = np.asarray(got, np.float32), np.asarray(want, np.float32)
        # The floor is for the keys' bias, whose gradient is zero but for rounding.
        limit = 5e-2 * max(np.abs(want).max(), 2e-2)
        assert np.abs(got - want).max() <= limit, jax.tree_util.keystr(path)


def test_training_step_with_dropout(variables):
    def loss(params, tokens, key):
        logits = Transformer().apply({"params": params}, tokens, rngs={"dropout": key})
        chosen = jnp.take_along_axis(nn.log_softmax(logits[:, :-1]), tokens[:, 1:, None], -1)
        return -chosen.mean()

    args = variables["params"], TOKENS, jax.random.key(1)
    sharded = mw.jax.compile(loss, args, mesh=MESH, shardings=MEGATRON, grad=True)
    assert_close(sharded(*args), jax.jit(jax.value_and_grad(loss))(*args))


def test_decoding_with_a_donated_cache(variables):
    def decode(params, cache, tokens):
        state = {"params": params, "cache": cache}
        logits, changed = Transformer(decode=True).apply(state, tokens, mutable="cache")
        return logits, changed["cache"]

    params, cache = variables["params"], variables["cache"]
    step = jax.jit(decode, donate_argnums=1)
    sharded = mw.jax.compile(step, (params, cache, TOKENS[:, :1]), mesh=MESH, shardings=MEGATRON)
    ours, reference = cache, jax.jit(decode)
    for position in range(3):
        tokens = TOKENS[:, position : position + 1]
        logits, ours = sharded(params, ours, tokens)
        expected, cache = reference(params, cache, tokens)
        assert_close((logits, ours), (expected, cache))
    keys = ours["layers"]["MultiHeadAttention_0"]["cached_key"]
    assert keys.sharding.spec == mw.P(None, "dp", None, "tp")
