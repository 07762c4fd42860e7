import codecs
import html
import json
import re
import resource

import numpy as np
import pytest
from programs import BLOCK, LOSS, ROOT, identity, matmul

import meshwright as mw
from meshwright import Mesh, NamedSharding, P
from meshwright._tools import run_tool

ROW_PARALLEL = {"in_shardings": {"x": P(None, "tp"), "w": P("tp")}, "out_shardings": P()}


@pytest.fixture(scope="module")
def program():
    return mw.compile(matmul(), Mesh(tp=2), **ROW_PARALLEL)


def test_the_ir_is_that_of_mw_opt():
    expected = run_tool("mw-opt", BLOCK, "--mw-pipeline=grad regather")
    assert mw.compile(BLOCK, grad=True, regather=True).ir().strip() == expected.strip()


@pytest.mark.parametrize(
    ("stage", "present", "absent"),
    [
        ("input", "mw.mesh @mesh", "unreduced"),
        ("mw-propagate", 'unreduced={"tp"}', "mw.reshard"),
        ("mw-insert-reshards", "mw.reshard", "mw.all_reduce"),
        ("mw-partition", "mw.all_reduce", "mw.reshard"),
        (None, "tensor<4x3xf32>", "memref"),
        ("mw-bufferize", "memref<4x3xf32>", "ncclAllReduce"),
        ("mw-lower-to-nccl", "llvm.call @ncclAllReduce", "@mw_entry"),
        ("mw-cpu-pipeline", "llvm.func @mw_entry", "linalg.matmul"),
    ],
)
def test_the_ir_at_a_stage(program, stage, present, absent):
    assert stage is None or stage in program.stages
    assert present in program.ir(stage)
    assert absent not in program.ir(stage)


def test_an_unknown_stage_lists_the_stages(program):
    with pytest.raises(ValueError, match="choose from input, mw-import"):
        program.ir("partition")


def test_locations_are_printed_on_request(program):
    assert '"<string>":4:8' in program.ir(locations=True)
    assert "loc(" not in program.ir()


def test_a_partitioned_program_is_taken_as_it_is(program):
    again = mw.compile(program.ir())
    assert again.arguments == program.arguments
    with pytest.warns(mw.MeshwrightWarning, match="no value is checked"):
        assert again.check() == {"result0": "no value was checked, only that replicas agree"}
    assert again.check(reference=program)["result0"].startswith("ok, largest difference")
    with pytest.raises(ValueError, match="already partitioned"):
        mw.compile(program.ir(), Mesh(tp=3))


def test_a_mesh_replaces_that_of_the_module():
    program = mw.compile(str(BLOCK), Mesh(dp=4096, tp=4))
    assert program.mesh.size == 16384
    assert program.report.bytes_sent > 0
    with pytest.raises(mw.CompileError, match="16384 devices"):
        program.random_inputs()


def test_named_shardings_bring_their_mesh():
    first, second = NamedSharding(Mesh(x=2), P("x")), NamedSharding(Mesh(x=4), P("x"))
    assert mw.compile(matmul(), in_shardings=[first, None]).mesh == Mesh(x=2)
    with pytest.raises(ValueError, match="one mesh"):
        mw.compile(matmul(), in_shardings=[first, second])
    with pytest.raises(ValueError, match="has no mesh; pass one"):
        mw.compile(matmul())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(program, tmp_path, encoding):
    path = tmp_path / "a model.mlir"
    path.write_bytes(codecs.encode(matmul().replace("\n", "\r\n"), encoding))
    assert mw.compile(path, Mesh(tp=2), **ROW_PARALLEL).ir() == program.ir()


def test_bytecode(tmp_path):
    run_tool("mw-opt", BLOCK, "--emit-bytecode", "-o", tmp_path / "block.mlirbc")
    assert mw.compile((tmp_path / "block.mlirbc").read_bytes()).ir() == mw.compile(BLOCK).ir()


def test_run_passes():
    assert "call @" not in mw.run_passes(BLOCK, "mw-prepare,cse")
    with pytest.raises(ValueError, match="'mw-nothing' does not refer to a registered pass"):
        mw.run_passes(BLOCK, "mw-nothing")
    with pytest.raises(TypeError, match="the pipeline must be a str"):
        mw.run_passes(BLOCK, ["cse"])


@pytest.mark.parametrize("anchored", ["builtin.module({})", " builtin.module (\n  {}\n)\n"])
def test_a_pipeline_as_mlir_opt_takes_it(anchored):
    partitioned = mw.run_passes(BLOCK, anchored.format("mw-pipeline"))
    assert "mw.all_reduce" in partitioned
    assert partitioned == mw.run_passes(BLOCK, "mw-pipeline")


def test_a_pass_writes_to_the_current_folder(program, tmp_path, monkeypatch):
    partitioned = program.ir()
    monkeypatch.chdir(tmp_path)
    mw.run_passes(partitioned, "mw-report{file=plan.json}")
    assert json.loads((tmp_path / "plan.json").read_text())["bytes_sent"] == 128


def test_a_diagnostic_is_an_exception_with_its_place(tmp_path):
    path = tmp_path / "bad.mlir"
    path.write_text(matmul().replace("return %y", "return %z"))
    with pytest.raises(mw.CompileError) as caught:
        mw.compile(path, Mesh(x=2))
    [diagnostic] = caught.value.diagnostics
    assert str(diagnostic.location) == f"{path}:5:10"
    assert str(caught.value).splitlines()[1:] == ["  return %z : tensor<4x8xf32>", "         ^"]


def test_a_remark_is_a_warning():
    code = """
    func.func private @opaque(tensor<4xf32>) -> tensor<4xf32>
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = call @opaque(%x) : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    with pytest.warns(mw.MeshwrightWarning, match="<string>:4:12: remark: .*whole") as caught:
        mw.compile(code, Mesh(x=2), in_shardings=P("x"))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("code", "options", "error", "message"),
    [
        ("absent.mlir", {}, FileNotFoundError, "absent.mlir"),
        (42, {}, TypeError, "not int"),
        ("", {}, mw.CompileError, "no function @main"),
        ("func.func private @main(tensor<4xf32>)\n", {}, mw.CompileError, "must have a body"),
        ("/dev/null", {}, ValueError, "is a device"),
        (
            'func.func @main(%x: f32 {mw.name = "arg1"}, %y: f32) { return }',
            {},
            mw.CompileError,
            "arguments 0 and 1 of @main are both named 'arg1'",
        ),
        (LOSS, {"devices": 0}, ValueError, "devices must be at least 1"),
        (LOSS, {"in_shardings": "x"}, TypeError, "a sharding is a PartitionSpec"),
        (LOSS, {"in_shardings": P("y")}, mw.CompileError, 'unknown axis "y"'),
        (LOSS, {"params": "weight"}, ValueError, "'weight' matches no argument"),
        (matmul(), {"grad": True, "params": "w"}, mw.CompileError, "loss"),
        (LOSS, {"machine": "abacus"}, mw.CompileError, "abacus.*preset"),
        (LOSS, {"memory_limit": "1GB"}, ValueError, "number of bytes"),
        (LOSS, {"memory_limit": -1}, ValueError, "number of bytes"),
        (LOSS, {"regatherr": True}, ValueError, "no such option regatherr"),
        (LOSS, {"machine": '"},cse,mw-pipeline{'}, mw.CompileError, "cse.*preset"),
        (LOSS, {"effort": "much"}, ValueError, "effort cannot be 'much'"),
        (identity("tensor<?xf32>"), {"in_shardings": P("x")}, mw.CompileError, "dynamic"),
    ],
    ids=lambda value: "" if isinstance(value, str) and len(value) > 40 else None,
)
def test_bad_requests_are_refused(code, options, error, message):
    with pytest.raises(error, match=message):
        mw.compile(code, Mesh(x=2), **options)


def test_a_hinted_dimension_is_split_at_any_even_size():
    code = """func.func @main(%x: tensor<?xf32> {mw.size_hint = array<i64: 8>}) -> tensor<?xf32> {
      %y = arith.addf %x, %x : tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    double = mw.compile(code, Mesh(x=2), in_shardings=P("x"))
    for size in (0, 2, 14):
        x = np.arange(size, dtype=np.float32)
        np.testing.assert_array_equal(np.asarray(double(x)), 2 * x, strict=True)
    with pytest.raises(mw.MeshwrightError, match="multiple of that, not 3"):
        double(np.ones(3, np.float32))


def test_the_report(program, tmp_path):
    report = program.report
    # An all-reduce of 4 x 8 floats on two devices, and half of 4 x 6 x 8 multiply-adds.
    assert (report.bytes_sent, report.matmul_flops) == (128, 192)
    assert [entry["kind"] for entry in report.collectives] == ["all_reduce"]
    assert 'all_reduce over {"tp"} at <string>:' in str(report)
    report.save(tmp_path / "plan.json")
    assert json.loads((tmp_path / "plan.json").read_text()) == report.data

    report.save(tmp_path / "plan.html")
    framed = re.fullmatch(r'<iframe [^<>]* srcdoc="([^"]*)"></iframe>', report._repr_html_())
    assert html.unescape(framed[1]) == (tmp_path / "plan.html").read_text()


def test_a_failed_save_leaves_the_old_file(program, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    path = tmp_path / "old"
    for result in (program.report, program.draw("w")):
        path.write_text("old")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            with pytest.raises(OSError, match=r"File too large: .*old"):
                result.save(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_saving_keeps_a_link_and_the_permissions(program, tmp_path):
    (tmp_path / "plan").touch(0o600)
    (tmp_path / "link").symlink_to("plan")
    program.report.save(tmp_path / "link")
    assert json.loads((tmp_path / "plan").read_text()) == program.report.data
    assert (tmp_path / "plan").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ['Bob\'s "fast" one', "a} grad={1", "'a'\t\\,\n\x1b "])
def test_an_option_is_text(name, tmp_path):
    (tmp_path / name).write_bytes((ROOT / "machines/a100.json").read_bytes())
    named, preset = (
        mw.compile(matmul(), Mesh(tp=2), machine=machine, **ROW_PARALLEL).report
        for machine in (tmp_path / name, "a100")
    )
    assert named.estimated_step_s == preset.estimated_step_s


def test_a_machine_file_is_found_from_the_current_folder(program, tmp_path, monkeypatch):
    machine = json.loads((ROOT / "test/Report/Inputs/release-0.1-h100.json").read_text())
    machine["flops"] = 192
    (tmp_path / "slow one.json").write_text(json.dumps(machine))
    monkeypatch.chdir(tmp_path)
    slow = mw.compile(matmul(), Mesh(tp=2), machine="slow one.json", **ROW_PARALLEL)
    assert slow.report.data["compute_s"] == 1


def test_a_huge_machine_file_is_not_read(tmp_path):
    (tmp_path / "weights").write_bytes(bytes(2**21))
    with pytest.raises(mw.CompileError, match="too large for a machine file"):
        mw.compile(matmul(), Mesh(x=2), machine=tmp_path / "weights")


def test_the_mesh_gets_a_free_name():
    code = "func.func @mesh() { return }" + matmul()
    assert mw.compile(code, Mesh(x=2), in_shardings=P("x")).results[0].sharding.spec == P("x")


def test_a_plan_file_gives_the_mesh_and_the_options():
    folder = ROOT / "test/Transforms/PlanFile/Inputs"
    model, plan = folder / "model.mlir", folder / "plan.json"
    program = mw.compile(model, plan=plan)
    assert program.mesh == Mesh(tp=4, dp=2)
    assert len(program.check()) == 4
    assert len(mw.compile(model, plan=plan, grad=False).check()) == 1
    with pytest.raises(mw.CompileError, match="is for 8 devices, but @mesh has 2"):
        mw.compile(model, Mesh(x=2), plan=plan)
    with pytest.raises(ValueError, match="in_shardings cannot go with it"):
        mw.compile(model, plan=plan, in_shardings=P())
