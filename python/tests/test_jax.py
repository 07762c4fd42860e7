import functools
import inspect

import numpy as np
import pytest

import meshwright as mw

jax = pytest.importorskip("jax", reason="needs JAX; run scripts/test frameworks")

import jax.numpy as jnp  # noqa: E402
from jax import P  # noqa: E402

import meshwright.jax  # noqa: E402

MESH = mw.Mesh(dp=2, tp=2)
MEGATRON = {"params.up": P(None, "tp"), "params.down.0": P("tp"), "x": P("dp")}


def mlp(params, x):
    hidden = jnp.tanh(x @ params["up"])
    return hidden @ params["down"][0]


def loss(params, x):
    return (mlp(params, x) ** 2).mean()


@pytest.fixture
def args(rng):
    up, down, x = (rng.standard_normal(s, np.float32) for s in ((4, 8), (8, 4), (6, 4)))
    return {"up": up, "down": [down], "unused": np.ones(3, np.float32)}, x


def assert_close(actual, expected, tolerance=1e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        got, want = np.asarray(got, np.float32), np.asarray(want, np.float32)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * max(np.abs(want).max(), 1))


def test_pytrees_and_source_lines(args):
    sharded = mw.jax.compile(mlp, args, mesh=MESH, shardings=MEGATRON)
    assert_close(sharded(*args), mlp(*args))
    assert sharded.check(*args)
    assert f"test_jax.py:{inspect.getsourcelines(mlp)[1] + 2}" in str(sharded.report)
    with pytest.raises(TypeError, match="compiled for"):
        sharded({"up": args[0]["up"]}, args[1])


def test_named_shardings_constraints_and_static_arguments():
    mesh = jax.sharding.AbstractMesh((512, 2), ("dp", "tp"), (jax.sharding.AxisType.Auto,) * 2)

    @functools.partial(jax.jit, static_argnums=0)
    def move(axis, x):
        return jax.lax.with_sharding_constraint(x, P("dp", axis)) * 2

    x = jax.ShapeDtypeStruct((1024, 8), jnp.float32, sharding=jax.NamedSharding(mesh, P("dp")))
    program = mw.jax.compile(move, ("tp", x)).program
    assert program.mesh == mw.Mesh(dp=512, tp=2)
    assert [port.sharding.spec for port in program.arguments] == [mw.P("dp")]
    assert program.results[0].sharding.spec == mw.P("dp", "tp")


@pytest.mark.parametrize("options", [{"shardings": MEGATRON}, {"auto": True}])
def test_gradients_are_sharded_like_their_parameters(args, options):
    sharded = mw.jax.compile(loss, args, mesh=MESH, grad=True, **options)
    value, gradients = sharded(*args)
    assert_close((value, gradients), jax.value_and_grad(loss)(*args))
    params, _ = sharded.put(*args)
    assert gradients["up"].sharding == params["up"].sharding


def test_a_gradient_keeps_static_arguments_and_shardings_of_jit(args):
    mesh = jax.sharding.AbstractMesh((2, 2), ("dp", "tp"), (jax.sharding.AxisType.Auto,) * 2)
    scaled = jax.jit(
        lambda kind, params, x: loss(params, x) * len(kind),
        static_argnames="kind",
        in_shardings=(None, jax.NamedSharding(mesh, P("dp"))),
    )
    with jax.sharding.use_abstract_mesh(mesh):
        sharded = mw.jax.compile(scaled, ("two", *args), grad=True)
    expected = jax.tree.map(lambda leaf: 3 * leaf, jax.value_and_grad(loss)(*args))
    assert_close(sharded(*args), expected)
    assert sharded.program.arguments[-1].sharding.spec == mw.P("dp")


def test_stop_gradient_and_custom_derivatives_count(args):
    @jax.custom_vjp
    def reverse(x):
        return x

    reverse.defvjp(lambda x: (x, None), lambda _, g: (-3 * g,))

    def tricky(params, x):
        return (reverse(mlp(params, x)) * jax.lax.stop_gradient(params["up"].sum())).sum()

    sharded = mw.jax.compile(tricky, args, mesh=MESH, shardings=MEGATRON, grad=True)
    assert_close(sharded(*args), jax.value_and_grad(tricky)(*args))
    forward = mw.jax.compile(tricky, args, mesh=MESH).program.ir("input")
    with pytest.raises(mw.CompileError, match=r"pass grad=True to meshwright\.jax\.compile"):
        mw.compile(forward, params="params.*", grad=True)


def test_donated_state_stays_on_its_devices(args):
    @functools.partial(jax.jit, donate_argnums=0)
    def step(params, x):
        return jax.tree.map(lambda w, g: w - 0.1 * g, params, jax.grad(loss)(params, x))

    sharded = mw.jax.compile(step, args, mesh=MESH, shardings=MEGATRON)
    first, x = sharded.put(*args)
    second = sharded(first, x)
    assert second["up"].sharding == first["up"].sharding
    assert_close(sharded(second, x), step(step(*args), args[1]))
    with pytest.raises(ValueError, match="donated"):
        sharded(first, x)


def test_keys_go_in_and_out():
    key = jax.random.key(7)
    halves = mw.jax.compile(jax.random.split, [key], mesh=MESH)(key)
    assert (halves == jax.random.split(key)).all()


@pytest.mark.parametrize(
    ("function", "callee"),
    [
        (lambda x: jnp.linalg.eigvalsh(x), "lapack"),
        (lambda x: jax.debug.print("{}", x, ordered=True) or x, "callback"),
    ],
)
def test_an_op_that_cannot_be_imported_is_named_with_its_line(function, callee):
    with pytest.raises(mw.CompileError, match=rf"stablehlo\.custom_call.*{callee}") as error:
        mw.jax.compile(function, [np.eye(4, dtype=np.float32)], mesh=MESH)
    location = error.value.diagnostics[0].location
    assert (location.file, location.line) == (__file__, function.__code__.co_firstlineno)


def test_bad_arguments(args):
    with pytest.raises(ValueError, match=r"did you mean 'params\.up'"):
        mw.jax.compile(mlp, args, mesh=MESH, shardings={"params.upp": P()})
    with pytest.raises(ValueError, match=r"'params\.up' has the shape \(4, 8\)"):
        mw.jax.compile(mlp, args, mesh=MESH, chunks={"*.up": (1, 3)})
    with pytest.raises(ValueError, match="has no mesh"):
        mw.jax.compile(mlp, args)


def test_specs_of_arguments_that_jax_prunes(args):
    specs = {**MEGATRON, "params.unused": P("tp")}
    step = mw.jax.compile(loss, args, mesh=MESH, shardings=specs, grad=True)
    value, gradients = step(*step.put(*args))
    assert_close((value, gradients), jax.value_and_grad(loss)(*args))
    assert gradients["unused"].sharding.spec == mw.P("tp")
    with pytest.raises(ValueError, match="matches no argument"):
        mw.jax.compile(loss, args, mesh=MESH, shardings={"params.absent": P("tp")})


def test_check_passes_a_gradient_that_is_only_rounding(rng):
    def attend(params, queries, keys):
        scores = queries @ (keys @ params["w"] + params["bias"]).T
        return (jax.nn.softmax(scores) @ keys).var()

    w, bias, queries, keys = (
        rng.standard_normal(shape, np.float32) for shape in ((4, 4), (4,), (8, 4), (16, 4))
    )
    args = {"w": w, "bias": bias}, queries, keys
    step = mw.jax.compile(attend, args, mesh=MESH, shardings={"keys": P("dp")}, grad=True)
    verdict = step.check(*args)["result1"]
    assert "rounding moves" in verdict and verdict.endswith("[the gradient of 'params.bias']")


def test_a_shard_map_may_bring_its_own_mesh():
    device = jax.sharding.AbstractDevice("cpu", None, "cpu")
    kinds = (jax.sharding.AxisType.Auto,)
    own = jax.sharding.AbstractMesh((2,), ("x",), kinds, abstract_device=device)

    def total(x):
        return jax.shard_map(
            lambda block: jax.lax.psum(block, "x"),
            mesh=own,
            in_specs=jax.P("x"),
            out_specs=jax.P(),
            check_vma=False,
        )(x)

    x = np.float32([1, 2, 3, 4])
    np.testing.assert_array_equal(mw.jax.compile(total, (x,), mesh=mw.Mesh(x=2))(x), [4, 6])
    with pytest.raises(mw.CompileError):
        mw.jax.compile(total, (x,), mesh=mw.Mesh(x=4))
