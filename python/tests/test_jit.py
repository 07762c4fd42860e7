"""`meshwright.jax.jit` behaves as `jax.jit` does."""

import dataclasses
import functools
import inspect

import numpy as np
import pytest

import meshwright as mw

jax = pytest.importorskip("jax", reason="needs JAX; run scripts/test frameworks")

import jax.numpy as jnp  # noqa: E402
from jax import P  # noqa: E402
from jax.experimental import io_callback  # noqa: E402
from jax.experimental.custom_partitioning import custom_partitioning  # noqa: E402

import meshwright.jax  # noqa: E402

MESH = jax.make_mesh((2, 4), ("dp", "tp"), (jax.sharding.AxisType.Auto,) * 2)
EXPLICIT = jax.make_mesh((2, 4), ("dp", "tp"), (jax.sharding.AxisType.Explicit,) * 2)
MEGATRON = {"params.up": P(None, "tp"), "params.down": P("tp"), "x": P("dp")}


def loss(params, x):
    return ((jnp.tanh(x @ params["up"]) @ params["down"]) ** 2).mean()


def descend(params, momentum, x):
    momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, jax.grad(loss)(params, x))
    return jax.tree.map(lambda w, m: w - 0.01 * m, params, momentum), momentum


@pytest.fixture
def args(rng):
    up, down, x = (rng.standard_normal(s, np.float32) for s in ((4, 16), (16, 4), (6, 4)))
    return {"up": up, "down": down}, x


def put(value, *dims, mesh=MESH):
    return jax.device_put(value, jax.NamedSharding(mesh, P(*dims)))


def place(args, mesh=MESH):
    params, x = args
    up, down = put(params["up"], None, "tp", mesh=mesh), put(params["down"], "tp", mesh=mesh)
    return {"up": up, "down": down}, put(x, "dp", mesh=mesh)


def assert_close(actual, expected):
    close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)
    jax.tree.map(close, actual, expected)


def test_arrays_bring_their_layouts_and_xla_runs_the_plans_collectives(args):
    step, placed = mw.jax.jit(jax.value_and_grad(loss)), place(args)
    value, gradients = step(*placed)
    assert_close((value, gradients), jax.value_and_grad(loss)(*args))
    assert gradients["up"].sharding == placed[0]["up"].sharding
    report = step.report(*placed)
    assert f"test_jit.py:{inspect.getsourcelines(loss)[1] + 1}" in str(report)
    assert step.lower(*placed).as_text().count("stablehlo.all_reduce") == len(report.collectives)


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": MESH, "shardings": MEGATRON},
        {"mesh": mw.Mesh(dp=2, tp=4), "shardings": MEGATRON, "donate_argnums": (0, 1)},
        {"mesh": EXPLICIT, "shardings": MEGATRON},
        {"mesh": MESH, "auto": True, "memory_limit": 1500},
    ],
)
def test_state_stays_sharded_and_is_planned_once(args, options, monkeypatch):
    params, x = args
    ours = expected = params, jax.tree.map(np.zeros_like, params)
    step = mw.jax.jit(descend, **options)
    for _ in range(3):
        ours, expected = step(*ours, x), descend(*expected, x)
        monkeypatch.setattr(mw.compiler, "compile", None)
    assert_close(ours, expected)
    for name, weight in ours[0].items():
        assert not weight.sharding.is_fully_replicated
        assert ours[1][name].sharding == weight.sharding


def test_recomputation():
    def deep(weights, x):
        for weight in weights:
            x = x + jnp.tanh(jnp.tanh(x @ weight) @ weight)
        return x.mean()

    args = [np.eye(8, dtype=np.float32) / n for n in range(1, 7)], put(np.ones((64, 8)), "dp")
    keeping, repeating = (
        mw.jax.jit(jax.value_and_grad(deep), params="weights.*", recompute=level)
        for level in ("none", "full")
    )
    assert_close(repeating(*args), jax.value_and_grad(deep)(*args))
    assert repeating.report(*args).peak_bytes < 0.75 * keeping.report(*args).peak_bytes
    assert "optimization_barrier" in repeating.lower(*args).as_text()


def test_donated_arrays_are_reused(args):
    params, x = place(args)
    momentum = jax.tree.map(jnp.zeros_like, params)
    where = params["up"].addressable_data(0).unsafe_buffer_pointer()
    new, _ = mw.jax.jit(descend, donate_argnames="params")(params, momentum, x)
    assert params["up"].is_deleted() and not momentum["up"].is_deleted()
    assert new["up"].addressable_data(0).unsafe_buffer_pointer() == where


def test_static_arguments_keywords_and_methods():
    traces = []

    class Scaler:
        @mw.jax.jit(static_argnums=(0, 1), static_argnames="names")
        def apply(self, powers, x, *, names, shift=0):
            traces.append(powers)
            return {name: x**power + shift for name, power in zip(names, powers, strict=True)}

    scaler, x = Scaler(), np.arange(8.0)
    for powers in ((1, 2), (3, 0), (1, 2)):
        result = scaler.apply(powers, put(x, "tp"), shift=put(x, "dp"), names=("a", "b"))
        assert_close(result, {"a": x ** powers[0] + x, "b": x ** powers[1] + x})
    assert traces == [(1, 2), (3, 0)]


def test_in_and_out_shardings(args):
    named = functools.partial(jax.NamedSharding, MESH)
    step = mw.jax.jit(
        jax.grad(loss), in_shardings=(None, named(P("dp"))), out_shardings=named(P("tp"))
    )
    assert_close(step(*args), jax.grad(loss)(*args))
    assert step(*args)["up"].sharding == named(P("tp"))


def test_inside_jit_with_a_closure(args):
    @jax.jit
    def outer(params, x):
        inner = mw.jax.jit(lambda x: loss(params, x), mesh=MESH, shardings={"x": P("dp")})
        return jax.lax.scan(lambda total, _: (total + inner(x), None), inner(2 * x), length=2)[0]

    assert "stablehlo.all_reduce" in outer.lower(*args).as_text()
    assert_close(outer(*args), loss(args[0], 2 * args[1]) + 2 * loss(*args))


def test_transformations_from_outside_are_right_but_unplanned(args):
    jitted = mw.jax.jit(loss, mesh=MESH, shardings=MEGATRON)
    with pytest.warns(mw.MeshwrightWarning, match="outside differentiation"):
        assert_close(jax.grad(jitted)(*args), jax.grad(loss)(*args))
    with pytest.warns(mw.MeshwrightWarning, match=r"outside jax\.vmap"):
        both = jax.vmap(jitted, (None, 0))(args[0], np.stack([args[1]] * 2))
    assert_close(both, np.stack([loss(*args)] * 2))


def test_explicit_axes(args):
    def project(params, x):
        return jnp.matmul(x @ params["up"], params["down"], out_sharding=P("dp", "tp"))

    with jax.set_mesh(EXPLICIT):
        placed = place(args, EXPLICIT)
        result, expected = mw.jax.jit(project)(*placed), jax.jit(project)(*placed)
    assert_close(result, expected)
    assert jax.typeof(result) == jax.typeof(expected)


def test_a_shard_map_may_bring_its_own_mesh():
    total = jax.shard_map(lambda x: jax.lax.psum(x, "tp"), mesh=EXPLICIT, out_specs=P())
    x = put(np.arange(8), "tp", mesh=EXPLICIT)
    np.testing.assert_array_equal(mw.jax.jit(total)(x), [12, 16])


def test_a_mesh_that_only_a_constraint_names():
    backwards = jax.sharding.Mesh(np.array(jax.devices()[::-1]), "x")
    split = jax.NamedSharding(backwards, P("x"))
    jitted = mw.jax.jit(lambda x: jax.lax.with_sharding_constraint(x, split) + jnp.arange(8))
    result = jitted(np.arange(8))
    np.testing.assert_array_equal(result, 2 * np.arange(8))
    assert result.sharding == split


def test_without_a_mesh_it_runs_on_one_device_or_searches_for_one(args):
    assert_close(mw.jax.jit(loss)(*args), loss(*args))
    with pytest.warns(mw.MeshwrightWarning, match="best meshes of 8 devices"):
        result = mw.jax.jit(loss, auto=True)(*args)
    assert_close(result, loss(*args))
    assert len(result.devices()) == 8


def test_arrays_get_layouts_that_jax_has():
    def uneven(key, x):
        x = jax.lax.with_sharding_constraint(x, P(("dp", "tp")))
        return jax.random.split(key, 8), x + jax.random.uniform(key, x.shape)

    args = jax.random.key(1), np.ones(6, np.float32)
    keys, result = mw.jax.jit(uneven, mesh=MESH)(*args)
    assert (keys == jax.random.split(args[0], 8)).all()
    assert_close(result, 1 + jax.random.uniform(args[0], (6,)))
    assert result.sharding.spec == P("dp")


def test_a_callback_runs_once_on_whole_arrays():
    seen = []

    def watch(x):
        jax.debug.callback(lambda x: seen.append(x.tolist()), x)
        return x + io_callback(lambda: seen.append("io") or np.int32(5), jnp.int32(0))

    @jax.jit
    def outer(x):
        jax.debug.callback(lambda: seen.append("outer"))
        return mw.jax.jit(watch)(x)

    np.testing.assert_array_equal(outer(put(np.arange(4), "tp")), 5 + np.arange(4))
    jax.effects_barrier()
    assert sorted(seen, key=str) == [[0, 1, 2, 3], "io", "outer"]


def test_custom_partitioning_is_split_by_its_definition():
    double = custom_partitioning(lambda x: 2 * x)
    double.def_partition(partition=None, sharding_rule="i -> i")
    result = mw.jax.jit(double)(put(np.arange(8), "tp"))
    np.testing.assert_array_equal(result, 2 * np.arange(8))
    assert result.sharding.spec == P("tp")


def test_a_report_needs_no_devices():
    mesh = jax.sharding.AbstractMesh((512, 8), ("dp", "tp"), MESH.axis_types)
    shapes = [
        jax.ShapeDtypeStruct(s, jnp.bfloat16) for s in ((512, 2048), (2048, 512), (2**20, 512))
    ]
    step = mw.jax.jit(loss, mesh=mesh, shardings=MEGATRON)
    report = step.report({"up": shapes[0], "down": shapes[1]}, shapes[2])
    assert report.matmul_flops == 2 * 2 * 2**20 * 512 * 2048 / mesh.size


def test_bad_arguments(args):
    with pytest.raises(TypeError, match=r"pass jax\.value_and_grad"):
        mw.jax.jit(loss, grad=True)
    with pytest.raises(TypeError, match="mesh must be"):
        mw.jax.jit(loss, mesh=(2, 4))
    with pytest.raises(ValueError, match="no such option donate"):
        mw.jax.jit(loss, mesh=MESH, donate=0)(*args)
    with pytest.raises(ValueError, match=r"did you mean 'params\.up'"):
        mw.jax.jit(loss, mesh=MESH, shardings={"params.upp": P()})(*args)
    with pytest.raises(ValueError, match="16 devices, but JAX has 8"):
        mw.jax.jit(loss, mesh=mw.Mesh(dp=16))(*args)
    with pytest.raises(mw.CompileError, match="ordered effects"):
        mw.jax.jit(lambda x: jax.debug.print("{}", x, ordered=True) or x, mesh=MESH)(args[1])


def add_up(mesh):
    return jax.shard_map(
        lambda v: jax.lax.psum(v, "dp"), mesh=mesh, in_specs=P(), out_specs=P(), check_vma=False
    )


def test_what_no_plan_describes_is_left_to_xla():
    x, other = (
        put(np.ones(8, np.float32), "tp"),
        jax.make_mesh((4, 2), MESH.axis_names, MESH.axis_types),
    )
    with pytest.warns(mw.MeshwrightWarning, match="several meshes"):
        np.testing.assert_array_equal(meshwright.jax.jit(add_up(other))(x), 4 * x)
    np.testing.assert_array_equal(meshwright.jax.jit(add_up(MESH))(x), 2 * x)
    inner = meshwright.jax.jit(lambda v: jax.lax.psum(v, "tp"))
    with pytest.warns(mw.MeshwrightWarning, match="inside a shard_map"):
        total = jax.shard_map(inner, mesh=MESH, in_specs=P("tp"), out_specs=P())(x)
    np.testing.assert_array_equal(total, [4, 4])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Positive:
    number: int

    def __post_init__(self):
        assert self.number > 0


def test_references_static_pytrees_and_disable_jit():
    x = put(np.ones(8, np.float32), "tp")
    np.testing.assert_array_equal(meshwright.jax.jit(lambda x: jax.new_ref(x)[...])(x), x)
    scale = meshwright.jax.jit(lambda by, x: x * by.number, static_argnums=0)
    np.testing.assert_array_equal(scale(Positive(3), x=x), 3 * x)
    with jax.disable_jit():
        np.testing.assert_array_equal(meshwright.jax.jit(lambda x: x if x.sum() < 0 else -x)(x), -x)
