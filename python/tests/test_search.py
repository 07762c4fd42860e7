import pytest
from programs import BLOCK, LOSS, matmul

import meshwright as mw
from meshwright import Mesh, P


def test_a_search_splits_what_propagation_leaves_whole():
    code, flops = matmul(4096, 4096, 4096), 2 * 4096**3
    assert mw.compile(code, Mesh(x=4)).report.matmul_flops == flops
    searched = mw.compile(code, Mesh(x=4), auto=True, effort=0.5)
    assert searched.report.matmul_flops == flops / 4
    assert "mw.search" in searched.ir("mw-auto-shard")


def test_a_search_keeps_specs():
    program = mw.compile(LOSS, Mesh(x=2), in_shardings={"w": P("x")}, auto=True)
    assert program.arguments[1].sharding.spec == P("x")


def test_a_plan_meets_the_memory_limit_and_is_right():
    options = {"in_shardings": {"*": None}, "grad": True, "auto": True}
    assert mw.compile(BLOCK, **options).report.peak_bytes > 1e6
    program = mw.compile(BLOCK, memory_limit=1e6, **options)
    assert program.report.peak_bytes <= 1e6
    assert len(program.check()) == 9
    with pytest.raises(mw.CompileError, match="memory limit of 10000 bytes"):
        mw.compile(BLOCK, memory_limit=1e4, **options)


def test_a_search_for_the_mesh():
    with pytest.warns(mw.MeshwrightWarning, match="best meshes of 4 devices"):
        program = mw.compile(matmul(64, 64, 64), devices=4)
    assert program.mesh.size == 4
    assert program.report.matmul_flops == 2 * 64**3 / 4
    assert program.check()["result0"].startswith("ok")
    with pytest.raises(ValueError, match="has no mesh"):
        mw.compile(matmul(), in_shardings=P("x"), devices=4)
