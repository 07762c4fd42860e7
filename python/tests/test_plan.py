"""The search for plans, on programs in MLIR, and the file that holds its results."""

import json
import os
import re
import subprocess
import sys

import pytest
from programs import ROOT

import meshwright as mw
from meshwright import plan
from meshwright.plan import _names
from meshwright.plan._recipes import Outline, Recipe, list_recipes, list_schedules


def make_chain(depth=4, batch=8, width=16):
    x, w = f"tensor<{batch}x{width}xf32>", f"tensor<{width}x{width}xf32>"
    weights = "".join(f', %w{n}: {w} {{mw.name = "layers.{n}.w", mw.param}}' for n in range(depth))
    layers = "".join(
        f"%y{n} = linalg.matmul ins(%x{n}, %w{n} : {x}, {w}) outs(%zeros : {x}) -> {x}\n"
        f"%x{n + 1} = math.tanh %y{n} : {x}\n"
        for n in range(depth)
    )
    return f"""func.func @main(%x0: {x} {{mw.name = "x"}}{weights}) -> tensor<f32> {{
%zeros = arith.constant dense<0.0> : {x}
%zero = arith.constant dense<0.0> : tensor<f32>
{layers}%loss = linalg.reduce {{ arith.addf }} ins(%x{depth} : {x}) outs(%zero : tensor<f32>)
    dimensions = [0, 1]
return %loss : tensor<f32>
}}"""


LARGE = make_chain(depth=8, batch=4096, width=8192)


@pytest.fixture(scope="module")
def plans():
    return plan.search(LARGE, devices=16)


def run_tool(*arguments):
    command = [sys.executable, "-m", "meshwright.plan", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def test_plans_come_best_first_and_differ(plans):
    times = [each.simulated_step_s for each in plans]
    assert len(plans) > 1 and times == sorted(times)
    assert len({str(each.recipe) for each in plans}) == len(plans)
    assert all(each.mesh.size == 16 and 0 < each.mfu < 1 for each in plans)
    assert sum(plans[0].figures["time_s"].values()) == pytest.approx(times[0])


def test_the_number_of_processes_changes_nothing(plans):
    assert plan.search(LARGE, devices=16, processes=1) == plans


def test_the_best_plan_beats_what_is_pinned(plans):
    for pins in ({"dp": 16, "zero": 3}, {"pp": 4, "tp": 4, "schedule": "gpipe"}):
        (pinned,) = plan.search(LARGE, devices=16, pin=pins, count=1)
        assert pinned.recipe.items() >= pins.items()
        assert plans[0].simulated_step_s < pinned.simulated_step_s


def test_a_saved_plan_compiles_to_its_figures(plans, tmp_path):
    plan.save(plans, path := tmp_path / "plans.json")
    assert plan.load(path) == plans
    for each in plans:
        each.save(path)
        report = mw.compile(LARGE, plan=path).report
        assert (report.simulated_step_s, report.peak_bytes) == (
            each.simulated_step_s,
            each.peak_bytes,
        )


def test_a_planned_pipeline_has_one_devices_results(tmp_path):
    (best,) = plan.search(make_chain(), devices=4, pin={"pp": 2, "microbatches": 2}, count=1)
    best.save(path := tmp_path / "plan.json")
    program = mw.compile(make_chain(), plan=path)
    assert len(program.report.data["ranks"]) == 2
    program.check()


def test_a_plan_replaces_a_programs_annotations(tmp_path):
    program = ROOT / "examples" / "train_transformer.mlir"
    (best,) = plan.search(program, devices=8, pin={"dp": 8, "zero": 3}, count=1)
    best.save(path := tmp_path / "plan.json")
    assert mw.compile(program, plan=path).report.simulated_step_s == best.simulated_step_s
    with pytest.raises(ValueError, match="has a mesh of 8 devices, and so would refuse"):
        plan.search(program, devices=4)


def test_only_a_program_with_one_result_is_differentiated():
    whole = mw.run_passes(make_chain(), "mw-grad")
    plans = [plan.search(code, devices=1, count=1)[0] for code in (make_chain(), whole)]
    assert [each.options["grad"] for each in plans] == [True, False]


def test_what_fits_nowhere_says_how_many_devices_would_do():
    options = {"memory_limit": 3e9, "count": 1}
    with pytest.raises(plan.NothingFitsError, match="It would fit on") as caught:
        plan.search(LARGE, devices=2, **options)
    assert plan.search(LARGE, devices=caught.value.devices, **options)[0].peak_bytes <= 3e9
    with pytest.raises(plan.NothingFitsError):
        plan.search(LARGE, devices=caught.value.devices // 2, **options)


def test_the_advice_names_the_pins_that_it_drops():
    with pytest.raises(plan.NothingFitsError, match="devices, with dp left open"):
        plan.search(LARGE, devices=2, pin={"dp": 2}, memory_limit=3e9, count=1)


def test_examples_that_affect_each_other_get_no_micro_batches():
    square = make_chain(batch=16).replace("ins(%x1, %w1 :", "ins(%x1, %x1 :")
    plans = plan.search(square, devices=2, on_progress=(told := []).append)
    assert {each.recipe["microbatches"] for each in plans} == {1}
    assert any("leaving a recipe out" in line and "micro-batches" in line for line in told)


@pytest.mark.parametrize(
    ("pins", "message"),
    [
        ({"dp": 3}, "dp is 3, which does not make 4 devices"),
        ({"dp": 2, "tp": 1, "pp": 1, "cp": 1}, r"dp \* tp \* pp \* cp is 2"),
        ({"microbatches": 3}, "a batch of 8 does not go into"),
        ({"ep": 2}, "of which it has none"),
        ({"cp": 2}, "cp splits the sequence"),
        ({"pp": 2, "schedule": "zb-v", "stages_per_rank": 1}, "zb-v cannot have stages_per_rank=1"),
        ({"zero": 4}, "zero must be from 0 to 3"),
        ({"recompute": "some"}, "recompute must be one of"),
        ({"ttp": 2}, "did you mean 'tp'"),
    ],
)
def test_pins_that_make_no_recipe(pins, message):
    with pytest.raises(ValueError, match=message):
        plan.search(make_chain(), devices=4, pin=pins)


def test_every_recipe_takes_all_devices_and_examples():
    outline = Outline(48, layers=6, dense_bytes=1, width=2, experts=8, heads=12, sequence=1024)
    recipes = list_recipes(outline, 24, {})
    for r in recipes:
        assert r.mesh.size == 24 and 48 % (r.dp * r.microbatches) == 0 and 12 % r.tp == 0
        assert mw.Mesh({axis: r.mesh.shape[axis] for axis in r.expert_axes}).size == r.ep
    assert {r.pp for r in recipes} == {1, 2, 3, 4, 6} and {r.ep for r in recipes} == {1, 2, 4, 8}


def test_ranks_that_share_examples_load_the_same(plans):
    mesh = mw.Mesh(pp=2, dp=2, ep=2, tp=2)
    each = plan.Plan(plans[0].job, {}, {}, mesh, {}, {})
    assert [each.locate_batch(rank) for rank in range(16)] == [(n // 2 % 4, 4) for n in range(16)]


def test_names_of_layers_fold():
    named = {"a.0.w": 1, "a.1.w": 1, "a.2.w": 2, "a.10.w": 2, "a.11.w": 2, "a.01": 3, "b2": 4}
    folded = {"a.{0..1}.w": 1, "a.2.w": 2, "a.{10..11}.w": 2, "a.01": 3, "b2": 4}
    assert _names.fold(named) == folded and _names.unfold(folded) == named
    assert _names.to_patterns({"a.0.w": 1, "a.1.w": 1}) == {"a.*.w": 1}
    # The pattern would also take the third.
    assert "a.*.w" not in _names.to_patterns({"a.0.w": 1, "a.1.w": 1, "a.0.b.w": 2})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_has_saved(plans, tmp_path, encoding):
    plan.save(plans, path := tmp_path / "plans.json")
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert plan.load(path) == plans


def test_a_file_that_another_program_has_written(plans, tmp_path):
    plan.save(plans, path := tmp_path / "plans.json")
    document = json.loads(path.read_text(), parse_int=float)
    document["job"]["note"] = "mine"
    document["plans"][0]["options"]["effort"] = None
    path.write_text(json.dumps(document))
    assert plan.load(path) == plans


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], r"line \d+ column"),
        (lambda _: "[]", "not a plan file"),
        (lambda text: text.replace('_plans": 1', '_plans": 2'), "has version 2"),
        (lambda text: text.replace('"mesh"', '"grid"'), r"plans\[0\] has no 'mesh'"),
        (lambda text: text.replace('[["dp"]', '["dp"'), r"plans\[0\] is damaged"),
        (lambda text: text.replace("[[4096,", '[["4096",'), "an extent must be an integer"),
        (lambda text: text.replace("{0..7}", "{0..7000000000}"), "more than 100,000 names"),
    ],
)
def test_a_damaged_file(plans, tmp_path, damage, message):
    plan.save(plans, path := tmp_path / "plans.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}: .*{message}"):
        plan.load(path)


def test_the_tool_writes_a_table_a_file_and_a_page(tmp_path):
    (program := tmp_path / "chain.mlir").write_text(LARGE)
    file, page = tmp_path / "plans.json", tmp_path / "plans.html"
    run = run_tool(program, "--devices=4", "--pin=tp=1, zero=1", "--json", file, "--html", page)
    assert run.returncode == 0, run.stderr
    listed = json.loads(file.read_text())["plans"]
    assert all(each.keys() >= {"simulated_step_s", "mfu", "peak_bytes"} for each in listed)
    assert f"{listed[0]['simulated_step_s']:.4g} s" in run.stdout.splitlines()[3]
    assert "simulating" in run.stderr and "plans.json" in page.read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--devices=0"], "'0' is not a number from 1"),
        (["--devices=2", "--pin=dp"], "--pin takes each choice once"),
        (["--devices=2", "--pin=dp=two"], "dp must be an integer"),
        (["--devices=2", "--machine=h1000"], "h1000"),
        (["--devices=2", "--batch=8"], "a program has its own sizes"),
        (["--devices=2", "--json=/no/such/folder/plans.json"], "cannot write"),
        (["--devices=2", "--json=plans", "--html=./plans"], "is the file for the plans"),
        (["--devices=1", "--memory-limit=100"], "no plan fits"),
    ],
)
def test_the_tool_refuses_with_status_1(tmp_path, flags, message):
    (program := tmp_path / "chain.mlir").write_text(make_chain())
    run = run_tool(program, *flags)
    assert run.returncode == 1 and message in run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("layers", "expected"), [(7, []), (12, [2, 3]), (13, [2]), (20, [2, 4, 5]), (64, [2, 4, 8])]
)
def test_interleaving_goes_down_to_one_layer_in_a_stage(layers, expected):
    recipes = list_schedules(Recipe(pp=4), Outline(8, layers, dense_bytes=1, width=2), {})
    assert [r.stages_per_rank for r in recipes if r.schedule == "interleaved"] == expected


def test_a_killed_search_leaves_no_process(tmp_path):
    (path := tmp_path / "model.mlir").write_text(LARGE)
    command = [sys.executable, "-m", "meshwright.plan", path, "--devices=64"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as tool:
        assert "round 1" in tool.stderr.readline()
        tool.kill()
        # The pipe ends only when all that share it have ended.
        tool.communicate(timeout=60)
    assert tool.returncode < 0
