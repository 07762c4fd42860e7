"""Pipelines, cut in a backward pass that JAX has built."""

import numpy as np
import pytest

import meshwright as mw

jax = pytest.importorskip("jax", reason="needs JAX; run scripts/test frameworks")

import jax.numpy as jnp  # noqa: E402
from test_jax_memory import DATA, describe, layer, make_loss  # noqa: E402

import meshwright.jax  # noqa: E402
from meshwright.schedule import Schedule  # noqa: E402


def compile_and_compare(loss, args, ranks, **options):
    mesh = mw.Mesh(pp=ranks, dp=2)
    step = mw.jax.compile(loss, args, mesh=mesh, shardings=DATA, grad=True, stages="pp", **options)
    expected = jax.jit(jax.value_and_grad(loss))(*args)
    for got, want in zip(jax.tree.leaves(step(*args)), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.asarray(got), want, rtol=1e-4, atol=1e-5)
    return step


def make_arguments(rng, scans):
    """Some labels are negative, so the micro-batches count unlike numbers of tokens."""
    shapes, ids, _, key = describe(scans, batch=8, length=6, width=4, words=10, depth=4)
    params = jax.tree.map(lambda each: rng.standard_normal(each.shape, np.float32) / 2, shapes)
    return params, *(rng.integers(low, 10, ids.shape, np.int32) for low in (0, -4)), key


@pytest.mark.parametrize(
    ("wrap", "schedule"), [(lambda function: function, "interleaved"), (jax.checkpoint, "zb-h1")]
)
def test_a_scan_is_cut_and_its_stacks_are_split(rng, wrap, schedule):
    args = make_arguments(rng, scans=True)
    step = compile_and_compare(make_loss(True, wrap), args, 2, microbatches=2, schedule=schedule)
    shardings = {each["name"]: each["sharding"] for each in step.report.data["parameters"]}
    assert shardings["params.layers.up"] == '[{"pp"}, {}, {}]'


def test_an_encoders_output_reaches_every_stage_of_the_decoder(rng):
    def loss(params, ids, labels, key):
        memory, x = params["table"][ids], params["table"][jnp.abs(labels)]
        for weights in params["layers"][:1]:
            memory = layer(memory, weights)
        for weights in params["layers"][1:]:
            scores = jax.nn.softmax(jnp.einsum("bqh,bkh->bqk", x, memory))
            x = layer(x + scores @ memory, weights)
        return jnp.square(x @ params["table"].T).mean()

    step = compile_and_compare(loss, make_arguments(rng, scans=False), 4, microbatches=4)
    report = step.report.data
    assert all(len(each["ranks"]) == 1 for each in report["parameters"] if "layers" in each["name"])
    played = Schedule("1f1b", 4, 4).play(report["stages"])
    assert played.step_s == pytest.approx(report["simulated_step_s"])
    assert played.bubble == pytest.approx(report["bubble"])


def test_jit_has_no_stages():
    with pytest.raises((TypeError, ValueError), match="XLA runs one program"):
        mw.jax.jit(jnp.sin, stages="pp")
