"""Every op that StableHLO's own lowering leaves behind, sharded and compared with JAX."""

import numpy as np
import pytest

import meshwright as mw

jax = pytest.importorskip("jax", reason="needs JAX; run scripts/test frameworks")

import jax.numpy as jnp  # noqa: E402
from jax import P, lax  # noqa: E402

import meshwright.jax  # noqa: E402

MESH = jax.make_mesh((2, 2), ("x", "y"), (jax.sharding.AxisType.Auto,) * 2)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def compare(function, *pairs, tolerance=1e-5, on_one_device=False):
    """Each pair is an argument and its spec. JAX shards too, unless it is `on_one_device`."""
    args = [jax.device_put(value, jax.NamedSharding(MESH, spec)) for value, spec in pairs]
    sharded = mw.jax.compile(function, args)
    with jax.set_mesh(MESH):
        expected = jax.jit(function)(*(map(np.asarray, args) if on_one_device else args))
    for got, want in zip(*map(jax.tree.leaves, (sharded(*args), expected)), strict=True):
        assert got.dtype == want.dtype
        got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    return sharded


def test_scan_is_a_counted_loop_that_stays_split():
    def layers(x, weights):
        return lax.scan(lambda h, w: (jnp.tanh(h @ w), h.sum(1)), x, weights)

    sharded = compare(layers, (floats(8, 4), P("x")), (floats(3, 4, 4), P()))
    assert "scf.for" in sharded.program.ir()
    assert sharded.report.bytes_sent == 0


def test_scan_gradient():
    def loss(weights, x):
        return lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, weights)[0].sum()

    compare(jax.grad(loss), (floats(3, 4, 4), P(None, None, "y")), (floats(8, 4), P("x")))


def test_while_with_a_condition_on_split_data():
    def halve(x):
        return lax.while_loop(
            lambda s: jnp.abs(s[0]).max() > 0.1, lambda s: (s[0] / 2, s[1] + 1), (x, 0)
        )

    compare(halve, (floats(8, 4), P("x", "y")))


@pytest.mark.parametrize("index", [-1, 1, 7])
def test_switch_and_cond(index):
    def branch(i, x):
        return lax.switch(i, [jnp.sin, jnp.cos, jnp.negative], x), lax.cond(
            i > 0, jnp.exp, jnp.abs, x
        )

    compare(branch, (np.int32(index), P()), (floats(8, 4), P("x")))


@pytest.mark.parametrize("method", ["add", "subtract", "multiply", "min", "max"])
def test_scatter_with_repeated_negative_and_dropped_indices(method):
    indices = np.array([0, 5, 5, -1, 99, 2], np.int32)
    compare(
        lambda table, at, rows: getattr(table.at[at], method)(rows),
        (floats(8, 4), P("y")),
        (indices, P("x")),
        (floats(6, 4), P("x")),
    )


def test_scatter_that_replaces_batched_windows():
    def write(cache, rows, starts):
        return jax.vmap(lambda c, r, s: lax.dynamic_update_slice(c, r, (s, 0)))(cache, rows, starts)

    starts = np.array([0, 4, 7, 2], np.int32)
    pairs = (floats(4, 8, 2), P("x", "y")), (floats(4, 3, 2), P("x")), (starts, P("x"))
    assert compare(write, *pairs).report.bytes_sent == 0


def test_scatter_with_unsigned_indices():
    numbers = lax.ScatterDimensionNumbers((), (0,), (0,))
    compare(
        lambda table, at: lax.scatter_add(table, at, jnp.ones(2), numbers),
        (floats(256), P("x")),
        (np.array([[200], [3]], np.uint8), P()),
    )


def test_gradient_of_a_batched_lookup_sends_nothing():
    def loss(x, at):
        return jnp.sin(jnp.take_along_axis(x, at, 1)).sum()

    at = np.array([[0], [3], [1], [1]], np.int32)
    assert compare(jax.grad(loss), (floats(4, 4), P("x")), (at, P("x"))).report.bytes_sent == 0


@pytest.mark.parametrize("spec", [P("x"), P("x", "y")])
def test_sort_is_stable_and_puts_nan_last(spec):
    keys = np.round(floats(4, 22))
    keys[0, 3], keys[1, :2] = np.nan, (-0.0, 0.0)
    sharded = compare(lambda x: (jnp.sort(x), jnp.argsort(x), lax.top_k(x, 3)), (keys, spec))
    assert (sharded.report.bytes_sent == 0) == (spec == P("x"))


def test_sort_by_two_keys_along_the_first_dimension():
    first = np.array([[4_000_000_000, 1], [2, 1], [2, 0]], np.uint32)
    compare(
        lambda a, b: lax.sort((a, b), 0, num_keys=2), (first, P(None, "x")), (floats(3, 2), P())
    )


@pytest.mark.parametrize("spec", [P("x", None, None, "y"), P("x", "y")])
def test_max_pool_gradient(spec):
    def loss(x):
        pooled = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        return (pooled**2).sum()

    sharded = compare(jax.grad(loss), (np.round(2 * floats(2, 8, 7, 2)), spec))
    assert spec[1] or sharded.report.bytes_sent == 0


def test_associative_scan_with_its_empty_slices():
    compare(lambda x: lax.associative_scan(jnp.add, x), (floats(8, 6), P("x", "y")))


def test_floats_saturate_when_they_become_integers():
    values = np.array([np.nan, np.inf, -np.inf, 3e10, 2.0**31, -200.5, 200.5, -0.5], np.float32)

    def convert(x):
        types = jnp.int8, jnp.uint8, jnp.int32, jnp.uint32
        return [source.astype(type) for source in (x, x.astype(jnp.float16)) for type in types]

    compare(convert, (values, P("x")), tolerance=0)


def test_products_of_unsigned_integers():
    def multiply(x):
        wide, image = {"preferred_element_type": jnp.int32}, x[None, None]
        return jnp.matmul(x, x.T, **wide), lax.conv(image, image, (1, 1), "SAME", **wide)

    compare(multiply, (np.array([[255, 128], [3, 200]], np.uint8), P()), tolerance=0)


def test_unique_reduces_over_no_dimension():
    compare(lambda x: jnp.unique(x, size=3), (np.array([5, 1, 5, 2], np.int32), P("x")))


def test_a_mesh_with_explicit_axes():
    mesh = jax.make_mesh((2, 2), ("x", "y"), (jax.sharding.AxisType.Explicit,) * 2)
    x = jax.device_put(floats(4, 6), jax.NamedSharding(mesh, P("x", "y")))
    result = mw.jax.compile(lambda x: jnp.matmul(x, x.T, out_sharding=P("y")), [x])(x)
    np.testing.assert_allclose(result, floats(4, 6) @ floats(4, 6).T, atol=1e-5)
    assert result.sharding.spec == mw.P("y")


def test_checkpoint_keeps_its_barrier():
    def loss(x):
        return jax.checkpoint(lambda x: jnp.sin(jnp.sin(x)))(x).sum()

    assert "mw.barrier" in compare(jax.grad(loss), (floats(8, 4), P("x"))).program.ir()


def test_bf16_attention():
    heads = floats(2, 8, 2, 4).astype(jnp.bfloat16), P("x", None, "y")
    attend = lambda q: jax.nn.dot_product_attention(q, q, q, is_causal=True)  # noqa: E731
    assert compare(attend, heads, tolerance=2e-2).report.bytes_sent == 0


BOTH = ("x", "y")
COLLECTIVES = {
    "psum": lambda x: lax.psum(x, "x"),
    "pmax": lambda x: lax.pmax(x, BOTH),
    "psum_in_groups": lambda x: lax.psum(x, BOTH, axis_index_groups=[[0, 1], [2, 3]]),
    "all_gather": lambda x: lax.all_gather(x, ("y", "x"), axis=1, tiled=True),
    "psum_scatter": lambda x: lax.psum_scatter(x, "y", tiled=True),
    "all_to_all": lambda x: lax.all_to_all(x, "x", 1, 0, tiled=True),
    "all_to_all_in_place": lambda x: lax.all_to_all(x, "y", 1, 1, tiled=True),
    "ring": lambda x: lax.ppermute(x, BOTH, [(i, (i + 1) % 4) for i in range(4)]),
    "pipeline": lambda x: lax.ppermute(x, "x", [(1, 0)]),
    "any_permutation": lambda x: lax.ppermute(x, BOTH, [(0, 1), (1, 3), (2, 2)]),
    "axis_index": lambda x: x + lax.axis_index("y") + 10 * lax.axis_index(("y", "x")),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_shard_map(name):
    body = jax.jit(COLLECTIVES[name])
    function = jax.shard_map(body, mesh=MESH, in_specs=P(BOTH), out_specs=P(BOTH), check_vma=False)
    compare(function, (floats(8, 4), P(BOTH)))


def test_shard_map_over_one_axis_with_its_gradient():
    def body(x, w):
        y = lax.with_sharding_constraint(x @ w, P("y"))
        return lax.psum(y * (1 + lax.axis_index("x")), "x")

    specs = P(None, "x"), P("x")
    product = jax.shard_map(body, mesh=MESH, in_specs=specs, out_specs=P(), axis_names={"x"})
    loss = jax.value_and_grad(lambda x, w: jnp.sin(product(x, w)).sum(), (0, 1))
    compare(loss, (floats(8, 4), specs[0]), (floats(4, 6), specs[1]))


@pytest.mark.parametrize(
    ("mesh", "spec"),
    [(mw.Mesh(x=1), P()), (mw.Mesh(x=2, y=2), P("x", "y")), (mw.Mesh(x=3), P(None, "x"))],
)
def test_dropout_has_the_same_bits_on_any_mesh_and_sends_nothing(mesh, spec):
    def drop(key, x):
        return jnp.where(jax.random.bernoulli(jax.random.fold_in(key, 3), 0.7, x.shape), x, 0)

    args = jax.random.key(1), floats(6, 16)
    sharded = mw.jax.compile(drop, args, mesh=mesh, shardings={"x": spec})
    result = sharded(*args)
    np.testing.assert_array_equal(result, drop(*args))
    assert result.sharding.spec == mw.P(*spec)
    assert sharded.report.bytes_sent == 0


def sum_round_a_ring(x):
    return x + lax.ppermute(x, "x", [(0, 1), (1, 0)])


def fill_by_index(x):
    whole = lax.dynamic_update_slice(jnp.zeros((8, 4)), x, (4 * lax.axis_index("x"), 0))
    return sum_round_a_ring(whole)


@pytest.mark.parametrize("body", [sum_round_a_ring, fill_by_index])
@pytest.mark.parametrize("out_specs", [P(), P("y")])
def test_shard_map_whose_results_agree_only_by_arithmetic(body, out_specs):
    function = jax.shard_map(body, mesh=MESH, in_specs=P("x"), out_specs=out_specs, check_vma=False)
    x = floats(8, 4)
    assert compare(function, (x, P("x"))).check(x)
    compare(jax.grad(lambda x: jnp.sin(function(x)).sum()), (x, P("x")))


FLOAT8 = ["e4m3fn", "e5m2", "e4m3", "e3m4", "e4m3fnuz", "e5m2fnuz", "e4m3b11fnuz"]


@pytest.mark.parametrize("name", FLOAT8)
def test_float8_rounds_as_jax_does(name):
    narrow = getattr(jnp, f"float8_{name}")
    exact = np.arange(256, dtype=np.uint8).view(narrow).astype(np.float32)
    finite = np.sort(exact[np.isfinite(exact)])
    step = finite[-1] - finite[-2]
    ties = np.append((finite[1:] + finite[:-1]) / 2, finite[-1] + step / 2)
    neighbours = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    values = np.concatenate([exact, ties, *neighbours, np.float32([1e30, -np.inf, -1e-30])])
    sharded = mw.jax.compile(
        lambda x: x.astype(narrow).astype(jnp.float32),
        (values,),
        mesh=MESH,
        shardings={"x": P("x")},
    )
    got, want = np.asarray(sharded(values)), values.astype(narrow).astype(np.float32)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def test_float8_enters_and_leaves():
    x = np.linspace(-4, 4, 32).reshape(8, 4).astype(jnp.float8_e4m3fn)
    compare(lambda x: (x.T, x.astype(jnp.float8_e5m2)), (x, P("x", "y")), tolerance=0)


def test_float8_scales_round_as_jax_does():
    exact = np.arange(256, dtype=np.uint8).view(jnp.float8_e8m0fnu).astype(np.float32)
    ties = exact * np.float32(1.5)
    neighbours = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    values = np.concatenate([exact, ties, *neighbours, np.float32([0, -1, np.inf, 1e-44])])

    def round_to_scale(x):
        return x.astype(jnp.float8_e8m0fnu).astype(np.float32)

    sharded = mw.jax.compile(round_to_scale, (values,), mesh=MESH, shardings={"x": P("x")})
    np.testing.assert_array_equal(np.asarray(sharded(values)), round_to_scale(values))


def test_float8_arithmetic_and_split_products():
    def products(x, w):
        x, w = x.astype(jnp.float8_e4m3fn), w.astype(jnp.float8_e4m3fn)
        wide = jnp.dot(x, w, preferred_element_type=jnp.float32)
        others = x @ w, jnp.maximum(x * 2, 0), jnp.exp(x), x.max(1), x.astype(jnp.float8_e5m2)
        return wide, x.astype(jnp.int32), [other.astype(jnp.bfloat16) for other in others]

    compare(products, (floats(4, 8), P("x", "y")), (floats(8, 4), P("y")), on_one_device=True)


def test_indices_out_of_range_clamp_or_drop_on_split_tensors():
    def reach(table, ids):
        row = table[:1] * 2
        return (
            [table.at[ids].get(mode=mode) for mode in ("clip", "fill")],
            [table.at[ids].add(1, mode=mode) for mode in ("clip", "drop")],
            [lax.dynamic_slice(table, (ids[k], ids[k]), (1, 2)) for k in (0, 1)],
            [lax.dynamic_update_slice(table, row, (ids[k], ids[k])) for k in (0, 1)],
            jnp.argmax(jnp.where(table > 1, jnp.nan, table), axis=0),
            ids // (ids % 2),
        )

    compare(
        reach, (floats(8, 4), P("x", "y")), (np.int32([100, -100, 8, 3]), P()), on_one_device=True
    )
