"""Ways to save memory, on a backward pass that JAX has built."""

import numpy as np
import pytest

import meshwright as mw

jax = pytest.importorskip("jax", reason="needs JAX; run scripts/test frameworks")

import jax.numpy as jnp  # noqa: E402

import meshwright.jax  # noqa: E402

DATA = {"ids": mw.P("dp"), "labels": mw.P("dp")}


def layer(x, weights):
    h = x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5)
    h = jax.nn.softmax(jnp.einsum("bqh,bkh->bqk", h, h)) @ h
    return x + jax.nn.gelu(h @ weights["up"]) @ weights["down"]


def make_loss(scans=False, wrap=lambda function: function):
    def loss(params, ids, labels, key):
        x = params["table"][ids]
        x = jnp.where(jax.random.bernoulli(key, 0.8, x.shape), x, 0)
        if scans:
            x = jax.lax.scan(lambda x, w: (wrap(layer)(x, w), None), x, params["layers"])[0]
        else:
            for weights in params["layers"]:
                x = wrap(layer)(x, weights)
        scores = jax.nn.log_softmax((x @ params["table"].T).astype(jnp.float32))
        picked = jnp.take_along_axis(scores, jnp.maximum(labels, 0)[..., None], -1)[..., 0]
        return -jnp.where(labels >= 0, picked, 0).sum() / (labels >= 0).sum()

    return loss


def describe(scans, batch, length, width, words, depth, dtype=jnp.float32):
    def shaped(*shape):
        return jax.ShapeDtypeStruct(shape, dtype)

    stack = (depth,) * scans
    weights = {"up": shaped(*stack, width, 4 * width), "down": shaped(*stack, 4 * width, width)}
    ids = jax.ShapeDtypeStruct((batch, length), jnp.int32)
    params = {"table": shaped(words, width), "layers": weights if scans else [weights] * depth}
    return params, ids, ids, jax.random.key(0)


@pytest.mark.parametrize(
    ("scans", "options"),
    [
        (False, {"recompute": "full", "zero": 3, "microbatches": 2, "loss_pieces": 2}),
        (True, {"zero": 1, "microbatches": 2}),
    ],
)
def test_gradients_are_jaxs(rng, scans, options):
    shapes, ids, _, key = describe(scans, batch=8, length=6, width=4, words=10, depth=3)
    params = jax.tree.map(lambda each: rng.standard_normal(each.shape, np.float32) / 2, shapes)
    args = params, *(rng.integers(low, 10, ids.shape, np.int32) for low in (0, -4)), key
    loss = make_loss(scans, jax.checkpoint if scans else lambda function: function)
    step = mw.jax.compile(loss, args, mesh=mw.Mesh(dp=2), shardings=DATA, grad=True, **options)
    expected = jax.jit(jax.value_and_grad(loss))(*args)
    for got, want in zip(jax.tree.leaves(step(*args)), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(got), want, rtol=1e-4, atol=1e-5)


def plan(loss, args, devices=8, **options):
    options = {"mesh": mw.Mesh(dp=devices), "shardings": DATA, "grad": True, **options}
    return mw.jax.compile(loss, args, **options).report.data


def test_each_option_saves_memory():
    args = describe(False, 32, 2048, 2048, 65536, depth=8, dtype=jnp.bfloat16)
    plain = plan(make_loss(), args)
    peaks = [
        plan(make_loss(), args, **options)["peak_bytes"]
        for options in ({"loss_pieces": 8}, {"recompute": "selective"}, {"recompute": "full"})
    ]
    # Fusion already drops part of what selective recomputation would.
    assert plain["peak_bytes"] > peaks[0] > 1.25 * peaks[1] > 1.25 * peaks[2]
    assert plan(make_loss(), args, microbatches=4)["peak_bytes"] < 0.5 * plain["peak_bytes"]
    checkpointed = plan(make_loss(wrap=jax.checkpoint), args, loss_pieces=8)
    assert checkpointed["peak_bytes"] == pytest.approx(peaks[2], rel=0.02)

    limit = (peaks[1] + peaks[2]) // 2
    fitted = plan(make_loss(), args, recompute="auto", memory_limit=limit)
    assert fitted["peak_bytes"] <= limit
    assert 0 < fitted["full_segments"] < fitted["segments"]


def test_stacked_weights_are_gathered_a_layer_at_a_time():
    args = describe(True, 64, 1024, 4096, 1024, depth=64)
    report = plan(make_loss(True, jax.checkpoint), args, devices=64, zero=3)
    stack = 64 * 4096 * 4 * 4096 * 4
    assert report["peak_bytes"] < stack / 2


def test_a_batch_norm_is_refused():
    def loss(w, x):
        h = x @ w
        return jnp.tanh(h - h.mean(0)).sum()

    args = np.ones((4, 4), np.float32), np.ones((8, 4), np.float32)
    with pytest.raises(
        mw.CompileError, match=r"(?s)test_jax_memory.py.*needs a sum over all parts"
    ):
        mw.jax.compile(loss, args, mesh=mw.Mesh(dp=2), grad=True, microbatches=2)
