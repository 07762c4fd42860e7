import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from programs import BLOCK, LOSS, identity, matmul

import meshwright as mw
from meshwright import Mesh, P, _worker

MESH = Mesh(dp=2, tp=2)


@pytest.fixture(scope="module")
def uneven():
    return mw.compile(
        matmul(5, 7, 3), MESH, in_shardings=[P("dp", "tp"), P("tp")], out_shardings=P("dp")
    )


def test_results_are_numpys(uneven, rng):
    # Doubles, in column-major order.
    x, w = rng.normal(size=(7, 5)).T, rng.normal(size=(7, 3))
    y = uneven(x, w=w)
    assert (y.shape, y.dtype, y.sharding.spec) == ((5, 3), np.float32, P("dp"))
    np.testing.assert_allclose(y, x @ w, atol=1e-5)
    np.testing.assert_array_equal(y.shard(3)[:2], y.numpy()[3:])
    with pytest.raises(IndexError):
        y.shard(4)


def test_a_run_sends_what_the_report_says(uneven):
    run = uneven.run(uneven.random_inputs())
    assert run.bytes_sent == uneven.report.bytes_sent > 0
    assert run.calls == {"ncclAllReduce": 1}


def test_gradients_are_numpys(rng):
    program = mw.compile(LOSS, MESH, in_shardings=[P("dp"), P(None, "tp")], params="w", grad=True)
    x, w = rng.normal(size=(4, 6)), rng.normal(size=(6, 8))
    loss, gradients = program(x, w)
    assert float(loss) == pytest.approx(np.sum((x @ w) ** 2), rel=1e-5)
    assert list(gradients) == ["w"]
    assert gradients["w"].sharding.spec == P(None, "tp")
    np.testing.assert_allclose(gradients["w"], 2 * x.T @ x @ w, atol=1e-4)


def test_values_stay_on_their_devices():
    """A pending sum shows it: joined and split again, it would be all on the first device."""
    pending = P(unreduced={"tp"})
    split = [P(None, "tp"), P("tp")]
    product = mw.compile(matmul(1, 2, 1), Mesh(tp=2), in_shardings=split, out_shardings=pending)
    forward = mw.compile(
        identity("tensor<1x1xf32>"), Mesh(tp=2), in_shardings=pending, out_shardings=pending
    )
    y = forward(product([[1, 2]], [[10], [100]]))
    assert [y.shard(device).item() for device in range(2)] == [10, 200]
    assert (float(y), y.item(), f"{y:.1f}") == (210, 210, "210.0")
    moved = forward.put({"arg0": y})["arg0"]
    assert [moved.shard(device).item() for device in range(2)] == [210, 0]


def test_a_call_leaves_its_arguments_alone():
    code = """
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = linalg.add ins(%x, %x : tensor<4xf32>, tensor<4xf32>)
                      outs(%x : tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    double = mw.compile(code, MESH, in_shardings=P("dp"))
    x = double.put({"arg0": [1, 2, 3, 4]})["arg0"]
    assert double(double(x)).numpy().tolist() == [4, 8, 12, 16]
    assert x.numpy().tolist() == [1, 2, 3, 4]


def count_residents():
    return len(_worker._server._residents)


def test_arrays_are_freed_with_their_last_reference(uneven):
    inputs = uneven.random_inputs()
    before = _worker.devices.call(count_residents)
    for _ in range(10):
        uneven(**inputs)
    assert _worker.devices.call(count_residents) <= before


def test_an_array_in_another_sharding_needs_put():
    rows, columns, elsewhere = (
        mw.compile(identity("tensor<2x2xi32>"), mesh, in_shardings=spec)
        for mesh, spec in ((MESH, P("dp")), (MESH, P(None, "dp")), (Mesh(dp=2), P("dp")))
    )
    x = rows([[1, 2], [3, 4]])
    with pytest.raises(mw.RunError, match=r'sharded as \[{"dp"}, {}\], but .* \[{}, {"dp"}\]'):
        columns(x)
    with pytest.raises(mw.RunError, match="another mesh"):
        elsewhere(x)
    assert columns(**columns.put({"arg0": x})).shard(0).tolist() == [[1], [3]]


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("tensor<3xbf16>", np.array([1, -2.5, 3], ml_dtypes.bfloat16)),
        ("tensor<3xf16>", np.array([1, -2.5, 3], np.float16)),
        ("tensor<3xi1>", np.array([True, False, True])),
        ("tensor<2xui64>", np.array([0, 2**64 - 1], np.uint64)),
        ("tensor<0x2xf64>", np.zeros((0, 2))),
        ("tensor<?xindex>", np.arange(5)),
        ("i8", np.int8(-3)),
    ],
)
def test_types(type_, value):
    result = mw.compile(identity(type_), MESH)(value)
    np.testing.assert_array_equal(result.numpy(), value, strict=True)


@pytest.mark.parametrize(
    ("args", "named", "error", "message"),
    [
        ((), {}, TypeError, "missing argument.*'arg0'"),
        (([1, 2], [1, 2]), {}, TypeError, "takes 1 argument"),
        (([1, 2],), {"arg0": [1, 2]}, TypeError, "given twice"),
        ((), {"arg1": [1, 2]}, TypeError, "no argument 'arg1'; did you mean 'arg0'"),
        (([1, 2, 3],), {}, ValueError, r"shape \(2,\), not \(3,\)"),
        (([1.5, 2],), {}, TypeError, "must hold int8, not float64"),
        ((["a", "b"],), {}, TypeError, "must hold int8"),
        (([None, None],), {}, TypeError, "must hold int8"),
        (([1, 200],), {}, ValueError, "values that int8 cannot hold"),
    ],
)
def test_bad_arguments_are_refused(args, named, error, message):
    with pytest.raises(error, match=message):
        mw.compile(identity("tensor<2xi8>"), MESH)(*args, **named)


def test_bad_requests_to_check_are_refused(uneven):
    with pytest.raises(TypeError, match="dictionary by name, not a list"):
        uneven.check([np.ones((5, 7))])
    with pytest.raises(ValueError, match="tolerance must be at least 0"):
        uneven.check(rtol=float("nan"))
    for take_seed in (uneven.check, uneven.random_inputs):
        with pytest.raises(ValueError, match="the seed must be"):
            take_seed(seed=2**64)


def test_a_program_that_has_run_can_be_pickled(uneven):
    inputs = uneven.random_inputs()
    expected = uneven(**inputs)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(uneven))(**inputs), expected)


def test_threads_share_a_program(uneven):
    def multiply(factor):
        return uneven(np.full((5, 7), factor), np.ones((7, 3))).numpy()[0, 0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(multiply, range(16))) == [7 * factor for factor in range(16)]


def test_check_passes_on_a_training_step():
    verdicts = mw.compile(BLOCK, grad=True).check(seed=1)
    assert len(verdicts) == 9
    assert all(text.startswith("ok, largest difference") for text in verdicts.values())


def test_check_names_gradients_and_needs_finite_values():
    code = """
    func.func @main(%w: tensor<64xf32> {mw.name = "w", mw.param}) -> tensor<f32> {
      %logs = math.log %w : tensor<64xf32>
      %zero = arith.constant dense<0.0> : tensor<f32>
      %sum = linalg.reduce { arith.addf } ins(%logs : tensor<64xf32>)
          outs(%zero : tensor<f32>) dimensions = [0]
      return %sum : tensor<f32>
    }"""
    program = mw.compile(code, Mesh(x=2), in_shardings=P("x"), grad=True)
    with pytest.raises(mw.CheckError, match=r"(?s)result0: NOT CHECKED.*allow_nonfinite=True"):
        program.check()
    assert program.check(allow_nonfinite=True)
    assert program.check({"w": np.linspace(2, 3, 64)})["result1"].endswith("[the gradient of 'w']")


def test_check_finds_a_doubled_sum_by_a_reference():
    source = """
    mw.mesh @mesh = <["x"=2]>
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      return %x : tensor<4xf32>
    }"""
    doubled = source.replace("> {", "> attributes {mw.partitioned = @mesh} {").replace(
        "return %x", '%y = mw.all_reduce sum %x @mesh {"x"} : tensor<4xf32>\n return %y'
    )
    with pytest.raises(mw.CheckError, match=r"result0: MISMATCH.*\(1 relative\)"):
        mw.compile(doubled).check(reference=mw.compile(source))
    with pytest.raises(ValueError, match=r"reference has the arguments \['float32\[8\]'\]"):
        mw.compile(doubled).check(reference=mw.compile(source.replace("4x", "8x")))


def test_check_fails_when_the_order_of_a_sum_matters():
    code = """
    func.func @main(%x: tensor<4xf32>) -> tensor<f32> {
      %zero = arith.constant dense<0.0> : tensor<f32>
      %sum = linalg.reduce { arith.addf } ins(%x : tensor<4xf32>)
          outs(%zero : tensor<f32>) dimensions = [0]
      return %sum : tensor<f32>
    }"""
    program = mw.compile(code, Mesh(x=2), in_shardings=P("x"))
    cancelling = {"arg0": [1e30, 1, -1e30, 1]}
    with pytest.raises(mw.CheckError, match=r"result0: MISMATCH.* is 0, expected 1"):
        program.check(cancelling)
    assert program.check(cancelling, atol=1)
