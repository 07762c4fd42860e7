"""Each family of StableHLO's ops, under seeded random shardings, against JAX on one device.

Most sizes are ones that the mesh does not divide. MESHWRIGHT_SEED gives other shardings.
"""

import os
import random

import numpy as np
import pytest

import meshwright as mw

jax = pytest.importorskip("jax", reason="needs JAX; run scripts/test frameworks")

import jax.numpy as jnp  # noqa: E402
from jax import P, lax  # noqa: E402

import meshwright.jax  # noqa: E402

MESH = jax.make_mesh((2, 4), ("x", "y"), (jax.sharding.AxisType.Auto,) * 2)
SEED = os.environ.get("MESHWRIGHT_SEED", "0")
TRIALS = 2


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def integers(low, high, *shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def with_gradient(function):
    def both(*args):
        result, pull_back = jax.vjp(function, *args)
        return result, pull_back(jnp.cos(result))

    return both


def convolve(strides, padding, **options):
    numbers = ("NHWC", "HWIO", "NHWC")
    return with_gradient(
        lambda x, w: lax.conv_general_dilated(
            x, w, strides, padding, dimension_numbers=numbers, **options
        )
    )


def pool(start, combine, size, strides, padding, **options):
    return lambda x: lax.reduce_window(x, start, combine, size, strides, padding, **options)


def scatter(method):
    return lambda table, at, rows: [
        getattr(start.at[at], method)(rows) for start in (table, jnp.zeros_like(table))
    ]


def halve(x):
    return lax.while_loop(lambda s: abs(s[0]).max() > 0.1, lambda s: (s[0] / 2, s[1] + 1), (x, 0))


def solve(x, b):
    factor = lax.linalg.cholesky(x @ x.mT + 3 * jnp.eye(3))
    return lax.linalg.triangular_solve(factor, b, left_side=True, lower=True)


ROWS = floats(9, 5), integers(-12, 12, 7), floats(7, 5)
CASES = {
    "elementwise": (
        lambda x, y: (jnp.clip(x, -1, 1) * jax.scipy.special.erf(y) - x / 3, x > y, jnp.square(x)),
        (floats(5, 7), floats(7)),
    ),
    "integers": (
        lambda a, b: (
            a // (b + 1),
            lax.bitcast_convert_type(a, jnp.uint8),
            b.max(0),
            (b > 3).all(1),
        ),
        (integers(-99, 99, 5, 6), integers(0, 2**32 - 1, 5, 6, dtype=np.uint32)),
    ),
    "complex": (
        lambda x: (jnp.fft.rfft(x).sum(0), jnp.pad(x * 1j, 2)[3], jnp.fft.fft2(x)),
        (floats(5, 3, 8),),
    ),
    "dot": (
        with_gradient(lambda a, b: jnp.einsum("bikl,lbkj->jbi", jnp.log(abs(a)), 1 / b)),
        (floats(3, 5, 7, 2), floats(2, 3, 7, 6) + 5),
    ),
    "reductions": (
        lambda x: (x.sum((0, 2)), x.prod(1), x.max(2), x.min(), lax.reduce(x, 5.0, lax.add, (1,))),
        (floats(5, 7, 3),),
    ),
    "argmax": (lambda x: (x.argmax(1), x.argmin(0)), (np.round(floats(5, 64)),)),
    "reshapes": (
        lambda x: [x.reshape(s) for s in ((96,), (4, 24), (8, 1, 12), (2, 3, 16), (32, 3))],
        (floats(12, 8),),
    ),
    "moves": (
        lambda x: (x.transpose(2, 0, 1), x[::-1], jnp.broadcast_to(x, (3, 5, 6, 7)), x[:, 0]),
        (floats(5, 1, 7),),
    ),
    "iota": (lambda x: x + lax.broadcasted_iota(jnp.float32, x.shape, 1), (floats(3, 9),)),
    "slices": (lambda x: (x[2:11], x[1::3, 4:], x[5], x[:, -1:], x[3:3]), (floats(13, 9),)),
    "pads": (
        lambda x, fill: [
            lax.pad(x, fill, config)
            for config in ([(2, 3, 0), (0, 0, 0)], [(-2, 1, 2), (1, -3, 1)], [(9, 0, 0), (0, 0, 3)])
        ],
        (floats(7, 10), np.float32(3)),
    ),
    "concatenations": (
        lambda a, b: (jnp.concatenate([a, b, a[:0], a]), jnp.roll(b, 3, 0), jnp.stack([a, -a])),
        (floats(3, 6), floats(10, 6)),
    ),
    "dynamic_slices": (
        lambda x, at: [lax.dynamic_slice(x, (i, at[0]), s) for i in at for s in ((1, 6), (3, 1))],
        (floats(9, 6), np.int32([4, 100, -100])),
    ),
    "updates": (
        lambda x, new, at: [
            lax.dynamic_update_slice(x, part, (i, at[0]))
            for i in at
            for part in (new, new[:1], new[:2, :3])
        ],
        (floats(9, 6), floats(5, 6), np.int32([2, 100, 0])),
    ),
    "gathers": (
        lambda table, at: (
            table.at[at].get(mode="clip"),
            table.at[at, at[::-1]].get(mode="fill", fill_value=7),
            jnp.take_along_axis(table[:7], at % 5, 1),
            jax.vmap(lambda i: lax.dynamic_slice(table, (i, 0), (2, 5)))(at[:, 0]),
            (table > 0)[at.astype(jnp.uint8) % 9],
        ),
        (floats(9, 5), integers(-12, 12, 7, 3)),
    ),
    **{f"scatter_{name}": (scatter(name), ROWS) for name in ("add", "max", "multiply")},
    "scatter_set": (scatter("set"), (ROWS[0], np.int32([3, 8, 40, 0, 5, -8, 2]), ROWS[2])),
    "scatter_points": (
        with_gradient(lambda x: jnp.take_along_axis(x, integers(0, 5, 7, 3), 1)[[0, 6], [2, 1]]),
        (floats(7, 5),),
    ),
    "sorts": (lambda x: (jnp.sort(x), jnp.argsort(x, 0), lax.top_k(x, 2)), (floats(5, 3, 7),)),
    "convolution": (convolve((1, 2), "SAME"), (floats(3, 16, 13, 5), floats(3, 4, 5, 6))),
    "dilated_convolution": (
        convolve((2, 1), [(3, -1), (0, 2)], lhs_dilation=(3, 2), rhs_dilation=(1, 2)),
        (floats(2, 12, 8, 3), floats(4, 2, 3, 2)),
    ),
    "grouped_convolution": (
        convolve((1, 1), "VALID", feature_group_count=4),
        (floats(4, 9, 5, 8), floats(2, 2, 2, 16)),
    ),
    "max_pool": (
        lambda x: [
            with_gradient(pool(-np.inf, lax.max, size, (1, 2, 2), "SAME"))(x)
            for size in ((1, 2, 2), (1, 3, 2))
        ],
        (floats(3, 16, 9),),
    ),
    "sum_pool": (
        lambda x: (
            pool(0.0, lax.add, (3, 2), (2, 3), [(1, 2), (0, 0)], base_dilation=(2, 1))(x),
            lax.cumsum(x, 1),
        ),
        (floats(14, 11),),
    ),
    "scan": (
        with_gradient(
            lambda x, w: lax.scan(jax.checkpoint(lambda h, w: (jnp.tanh(h @ w), h)), x, w)[1]
        ),
        (floats(5, 6), floats(3, 6, 6)),
    ),
    "while": (halve, (floats(5, 7),)),
    "branches": (
        lambda x, at: [lax.switch(i, [jnp.sin, lambda x: x @ x, jnp.transpose], x) for i in at],
        (floats(6, 6), np.int32([1, 7])),
    ),
    "random": (
        lambda x: [
            x + jax.random.normal(jax.random.key(3, impl=impl), x.shape)
            for impl in ("threefry2x32", "rbg")
        ],
        (floats(5, 6),),
    ),
    "composite": (lax.composite(lambda x: jnp.tanh(x @ x.T), "my.gram"), (floats(5, 6),)),
    "solvers": (solve, (floats(8, 2, 3, 3), floats(8, 2, 3, 5))),
}


def constrain(tree, choose):
    def split(value):
        dims = [[] for _ in range(jnp.ndim(value))]
        for axis in choose.sample(MESH.axis_names, 2):
            if dims and choose.random() < 0.85:
                choose.choice(dims).append(axis)
        return lax.with_sharding_constraint(value, P(*map(tuple, dims)))

    return jax.tree.map(split, tree)


def assert_close(actual, expected):
    for got, want in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        assert got.dtype == want.dtype
        tolerance = 2e-5 * np.abs(want).max(initial=1) if want.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_any_sharding_gives_the_same_values(name):
    function, args = CASES[name]
    choose = random.Random(f"{name} {SEED}")

    def trials(*args):
        results = [function(*constrain(args, choose)) for _ in range(TRIALS)]
        return [*results[::2], *constrain(results[1::2], choose)]

    expected = jax.jit(function)(*args)
    for actual in mw.jax.jit(trials, mesh=MESH)(*args):
        assert_close(actual, expected)


@pytest.mark.parametrize(
    ("name", "specs"),
    [
        ("sorts", [P(None, "x")]),
        ("solvers", [P("y", "x"), P("y", "x")]),
        ("moves", [P(None, None, "y")]),
        ("updates", [P("y"), P(), P()]),
        ("scatter_add", [P("y"), P(), P()]),
        ("max_pool", [P("x")]),
    ],
)
def test_ops_work_on_their_blocks(name, specs):
    function, args = CASES[name]

    def split(*args):
        results = function(*map(lax.with_sharding_constraint, args, specs))
        return sum(result.sum() for result in jax.tree.leaves(results))

    # What is left is to add up one number for each result.
    collectives = mw.jax.jit(split, mesh=MESH).report(*args).collectives
    assert collectives
    assert all(each["bytes"] <= 8 for each in collectives)


def test_an_argmax_sends_only_the_winners():
    logits = jax.ShapeDtypeStruct((4, 4096), "f", sharding=jax.NamedSharding(MESH, P(None, "y")))
    assert 0 < mw.jax.jit(lambda x: x.argmax(1)).report(logits).bytes_sent < 256


BOTH = ("x", "y")
COLLECTIVES = [
    lambda x: lax.psum(x, "x"),
    lambda x: lax.pmax(x, BOTH),
    lambda x: lax.all_gather(x, ("y", "x"), axis=1, tiled=True),
    lambda x: lax.psum_scatter(x, "y", scatter_dimension=1, tiled=True),
    lambda x: lax.all_to_all(x, "x", 1, 0, tiled=True),
    lambda x: lax.all_to_all(x, "y", 1, 1, tiled=True),
    lambda x: lax.ppermute(x, BOTH, [(0, 1), (1, 3), (2, 2)]),
    lambda x: lax.ppermute(x, "y", [(i, (i + 1) % 4) for i in range(4)]),
    lambda x: x + lax.axis_index("y") + 10 * lax.axis_index(("y", "x")),
]


def test_shard_map():
    def function(x):
        specs = {"in_specs": P(BOTH), "out_specs": P(BOTH), "check_vma": False}
        partly = jax.shard_map(
            lambda x: lax.psum(lax.with_sharding_constraint(x, P(None, "y")), "x"),
            in_specs=P("x"),
            out_specs=P(),
            axis_names={"x"},
        )
        return partly(x), [jax.shard_map(body, **specs)(x) for body in COLLECTIVES]

    with jax.set_mesh(MESH):
        assert_close(mw.jax.jit(function)(floats(16, 8)), jax.jit(function)(floats(16, 8)))
