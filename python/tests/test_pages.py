"""The page of plans and the report's page, opened as files in Chromium."""

import re
import shutil
import sys
from itertools import count
from subprocess import check_output

import pytest
from programs import BLOCK, ROOT

import meshwright as mw
from meshwright.plan._page import format_page
from meshwright.schedule import Schedule

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = "</script><img src=x onerror=alert(1)><!-- /* script */ $& \\1 \u2028"


@pytest.fixture(scope="module")
def browser():
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        pytest.skip("there is no Chromium")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML. The test fails if the page logs, throws, opens a dialog or asks for a file."""
    faults, pages, numbers = [], [], count()

    def open_page(html, width=1300):
        path = tmp_path / f"{next(numbers)}.html"
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        pages.append(page)
        for event in ("console", "pageerror"):
            page.on(event, lambda fault: faults.append(str(fault)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url == path.as_uri() or faults.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def get_picture(canvas):
    return canvas.evaluate("canvas => canvas.toDataURL()")


def point_at(panel, left, share, y):
    """Moves the pointer to that share of a time chart's width, and returns the readout."""
    canvas = panel.locator("canvas")
    canvas.hover(position={"x": left + share * (canvas.bounding_box()["width"] - left), "y": y})
    return panel.locator(".readout").text_content()


def assert_fits_its_window(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def assert_follows_the_theme(page, canvas):
    def get_brightness():
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", color)))

    assert get_brightness() > 200
    light = get_picture(canvas)
    page.emulate_media(color_scheme="dark")
    assert get_brightness() < 50
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert get_picture(canvas) != light


# The page of plans


def make_plan(step_s, peak_gb, schedule=None, ranks=2, chunks=1, microbatches=4):
    plan = {
        "recipe": {"dp": 8, "tp": 8},
        "simulated_step_s": step_s,
        "mfu": 0.5 / step_s,
        "peak_bytes": peak_gb * 10**9,
        "bubble": 0,
        "limit": f"the limit at {step_s}",
        "time_s": {"compute": 0.75 * step_s, "communication": 0.25 * step_s},
        "peak_bytes_by_kind": {"weights": 10**10, "activations": (peak_gb - 10) * 10**9},
        "mesh": {"dp": 8, "tp": 8},
        "options": {"zero": 1},
        "shardings": {"*.weight": [["tp", {"axis": "dp", "pre_size": 1, "size": 2}], None, []]},
    }
    if schedule:
        stage = {"forward_s": 0.01, "input_gradient_s": 0.013, "weight_gradient_s": 0.007}
        plan["stages"] = [{**stage, "transfer_s": 0.001, "after_s": 0.02}] * (ranks * chunks)
        plan["recipe"] = {"pp": ranks, "schedule": schedule}
        plan["mesh"] = {"pp": ranks, "dp": 64 // ranks}
        plan["options"] = {"stages": "pp", "schedule": schedule, "microbatches": microbatches}
    return plan


def make_document(*plans):
    job = {"model": "tiny", "devices": 64, "machine": "h100", "memory_limit": 80 * 10**9}
    return {"meshwright_plans": 1, "job": job, "parameters": {}, "plans": list(plans)}


THREE = make_document(
    {**make_plan(1.0, 70, "1f1b"), "tokens_per_s": 64000.0},
    make_plan(1.25, 40),
    make_plan(2.0, 90, "zb-v", ranks=4, chunks=2, microbatches=8),
)


def test_plans_are_compared(visit):
    page = visit(format_page(THREE))
    expect(page.locator("header")).to_contain_text("All figures are simulated")
    assert [row.locator("td").all_inner_texts() for row in page.locator("#rows tr").all()][1] == [
        *("2", "\u2013", "\u2013", "8", "8", "1.250\xa0s", "+25.0%", "40.0%", "\u2013"),
        *("40.0\xa0GB", "the limit at 1.25"),
    ]
    expect(page.locator("#rows .warning")).to_have_text(["90.0 GB"])

    first, second, third = (dot.bounding_box() for dot in page.locator("#scatter .dot").all())
    limit = page.locator("#scatter .limit rect").bounding_box()["x"]
    assert second["x"] < first["x"] < limit < third["x"]
    assert (first["y"] - third["y"]) / (first["y"] - second["y"]) == pytest.approx(4, rel=0.01)
    widths = [part.bounding_box()["width"] for part in page.locator("#time .track i").all()]
    shares = [width / widths[1] for width in widths]
    assert shares == pytest.approx([3, 1, 3.75, 1.25, 6, 2], rel=0.01)


def test_clicks_and_keys_choose_a_plan(visit):
    page = visit(format_page(THREE, 'my "plans".json'))
    run = page.locator("#run")
    expect(run).to_contain_text(r'parallelize(model, plan="my \"plans\".json")')
    expect(page.locator("#pipeline .readout")).to_contain_text("1f1b: 4 micro-batches through 2")

    page.locator("#scatter .tag").nth(2).click()
    expect(run).to_contain_text(r'plan = meshwright.plan.load("my \"plans\".json")[2]')
    expect(page.locator("#totals")).to_contain_text("10 GB over the limit")
    expect(page.locator("#pipeline .readout")).to_contain_text("8 stages on 4 ranks")

    page.keyboard.press("ArrowUp")
    expect(run).to_contain_text("[1]")
    expect(page.locator("#pipeline")).to_be_hidden()
    expect(page.locator("#no-pipeline")).to_contain_text("no pipeline")
    expect(page.locator("#memory .legend")).to_contain_text("activations 30.0 GB")
    expect(page.locator("#time .selected")).to_contain_text("1.250 s")
    page.get_by_text("Shardings of arguments").click()
    expect(page.get_by_text("[{tp, dp:(1)2}, {?}, {}]")).to_be_visible()

    for place, number in (("#rows tr", 1), ("#time .stack", 3), ("#memory .stack", 2)):
        page.locator(place).nth(number - 1).click()
        expect(page.locator("#chosen")).to_contain_text(f"Plan {number}")
        expect(page.get_by_role("radio", name=f"Plan {number}")).to_be_checked()


@pytest.mark.parametrize(("name", "chunks"), [("interleaved", 3), ("dualpipe-v", 2)])
def test_the_schedule_is_the_one_that_was_played(visit, name, chunks):
    plan = make_plan(1.0, 70, name, chunks=chunks)
    panel = visit(format_page(make_document(plan))).locator("#pipeline")
    step = Schedule(name, 2, 4, chunks).play(plan["stages"], timeline=True)
    titles = {"F": "forward", "B": "backward", "I": "input gradient", "W": "weight gradient"}
    for rank, row in enumerate(step.timeline):
        for action, start, end in row[::-5]:
            text = point_at(panel, 56, (start + end) / 2 / step.step_s, 22 * rank + 10)
            assert text == (
                f"{1000 * (end - start):.0f}\xa0ms: stage {action.stage}, "
                f"{titles[action.kind]} of micro-batch {action.microbatch}"
            )
    assert "after the micro-batches" in point_at(panel, 56, 0.99, 10)


def test_a_long_schedule_is_small_and_zooms(visit):
    plan = make_plan(1.0, 70, "interleaved", ranks=16, chunks=8, microbatches=512)
    html = format_page(make_document(plan))
    assert len(html) < 100_000
    panel = visit(html).locator("#pipeline")
    canvas = panel.locator("canvas")
    expect(panel.locator(".readout")).to_contain_text("Until you zoom in")
    whole = get_picture(canvas)
    for key in "++":
        canvas.press(key)
    middle = get_picture(canvas)
    for _ in range(17):
        canvas.press("ArrowRight")
    assert whole != middle != get_picture(canvas)
    assert "micro-batch 5" in point_at(panel, 56, 0.9, 22 * 15 + 10)
    canvas.press("0")
    assert get_picture(canvas) == whole


def test_a_schedule_from_a_file(visit, tmp_path):
    Schedule("gpipe", 2, 3).save(tmp_path / "own.csv")
    plans = (make_plan(1.0, 70, str(tmp_path / name)) for name in ("own.csv", "absent.csv"))
    page = visit(format_page(make_document(*plans)))
    expect(page.locator("#pipeline .readout")).to_contain_text("3 micro-batches")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#no-pipeline")).to_contain_text(re.compile("cannot be drawn.*absent.csv"))


def test_plans_that_tie_can_each_be_clicked(visit):
    page = visit(format_page(make_document(*[make_plan(1.0, 80)] * 10)))
    for index in reversed(range(10)):
        page.locator("#scatter .tag").nth(index).click()
        expect(page.get_by_role("radio").nth(index)).to_be_checked()


def test_a_small_mlir_program(visit):
    plan = {**make_plan(1.0, 20), "options": {"grad": True}}
    page = visit(format_page(make_document(plan, plan), "p.json"))
    expect(page.locator("#run")).to_contain_text('meshwright.compile(code, plan="p.json")')
    page.keyboard.press("ArrowDown")
    expect(page.locator("#run")).to_contain_text('load("p.json")[1].save("chosen.json")')
    # Far under the limit, the bars still use their room.
    track = page.locator("#memory .track").first
    half = track.locator("i").first.bounding_box()["width"]
    assert half == pytest.approx(track.bounding_box()["width"] / 2, abs=1)


def test_no_plans(visit):
    expect(visit(format_page(make_document())).get_by_text("No plan fits")).to_be_visible()


def test_markup_in_a_plan_file_stays_text(visit):
    plan = make_plan(1.0, 70)
    plan |= {"limit": MARKUP, "shardings": {MARKUP: [[MARKUP], {"sum": [MARKUP]}]}}
    for key in ("recipe", "time_s", "peak_bytes_by_kind", "mesh", "options"):
        plan[key] |= {MARKUP: 1, "constructor": 1, "__proto__": 1}
    document = make_document(plan, make_plan(2.0, 70))
    document["job"] |= {"model": MARKUP, "machine": MARKUP}
    page = visit(format_page(document, MARKUP))
    assert page.locator("h1").text_content() == f"{MARKUP} on 64 devices"
    assert page.locator("img").count() == 0
    assert not re.search(r"NaN|undefined|\[object|native", page.locator("main").text_content())


def test_plans_in_a_narrow_window_and_in_the_dark(visit):
    page = visit(format_page(THREE), width=360)
    expect(page.locator("#pipeline")).to_be_visible()
    assert_fits_its_window(page)
    assert_follows_the_theme(page, page.locator("#pipeline canvas"))


# The report's page


def get_page(report, tmp_path):
    report.save(tmp_path / "report.html")
    return (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def block():
    return mw.compile(BLOCK, grad=True).report


@pytest.fixture(scope="module")
def pipeline():
    layers = ROOT / "test/Transforms/Stages/Inputs/layers.py"
    code = check_output([sys.executable, layers, "pp=2", "dp=2", "--batch=16"], text=True)
    code = code.partition("func.func @update")[0]
    return mw.compile(code, grad=True, stages="pp", microbatches=4, schedule="zb-h1").report


def test_the_lists_are_searched_and_filtered(visit, pipeline, tmp_path):
    page = visit(get_page(pipeline, tmp_path))
    rows, kinds = page.locator("#rows tr"), [entry["kind"] for entry in pipeline.collectives]
    page.get_by_label("Group repeats").uncheck()
    expect(rows).to_have_count(len(kinds))
    page.get_by_label("Kind").select_option("all_reduce")
    expect(rows).to_have_count(kinds.count("all_reduce"))
    page.get_by_label("Kind").select_option("")
    page.get_by_label("Search").fill("SEND pp")
    expect(rows).to_have_count(kinds.count("send"))
    assert 0 < rows.count() < len(kinds)
    rows.first.click()
    expect(page.locator("#inspector h2")).to_contain_text("send over")
    page.get_by_label("Search").fill("nothing has this")
    expect(rows).to_have_count(0)

    page.get_by_label("Search").fill("")
    page.get_by_role("tab", name="Values").click()
    page.get_by_label("Group repeats").uncheck()
    rows.first.press("ArrowDown")
    expect(page.locator("#inspector h2")).to_have_text(pipeline.data["values"][1]["name"])
    mesh = page.locator("#inspector canvas").last
    box = mesh.bounding_box()
    mesh.hover(position={"x": box["width"] - 3, "y": box["height"] - 3})
    expect(page.locator("#inspector .readout")).to_contain_text("Device 3")


def test_repeats_open_with_the_keyboard(visit, block, tmp_path):
    page = visit(get_page(block, tmp_path))
    page.get_by_role("tab", name="Values").click()
    page.get_by_label("Group repeats").check()
    page.locator("#rows button").first.press("Enter")
    expect(page.locator("#rows .member").first).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#rows .member")).to_have_count(0)


def test_the_timeline_zooms_and_picks(visit, block, tmp_path):
    page = visit(get_page(block, tmp_path))
    panel, canvas = page.locator("#step"), page.locator("#step canvas")
    whole = get_picture(canvas)
    panel.get_by_label("Zoom in").click()
    assert get_picture(canvas) != whole
    panel.get_by_label("Zoom out").click()
    assert get_picture(canvas) == whole
    canvas.drag_to(canvas, source_position={"x": 300, "y": 9}, target_position={"x": 500, "y": 9})
    assert get_picture(canvas) != whole
    panel.get_by_text("Whole step").click()
    assert get_picture(canvas) == whole

    texts = (point_at(panel, 104, share / 50, 48) for share in range(1, 50))
    kind = next(filter(None, (re.search(r"live\. (\w+),", text) for text in texts)))[1]
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#inspector h2")).to_contain_text(f"{kind} over")
    expect(page.locator("#rows .selected")).to_have_count(0)
    expect(page.locator("#pipeline")).to_be_hidden()


def test_the_report_draws_a_pipeline(visit, pipeline, tmp_path):
    panel = visit(get_page(pipeline, tmp_path)).locator("#pipeline")
    expect(panel.locator(".readout")).to_contain_text("zb-h1, 2 stages")
    expect(panel.locator(".legend")).to_contain_text("weight gradient")
    step = Schedule("zb-h1", 2, 4).play(pipeline.data["stages"], timeline=True)
    for rank, row in enumerate(step.timeline):
        for action, start, end in row[::3]:
            text = point_at(panel, 104, (start + end) / 2 / step.step_s, 22 * rank + 10)
            assert re.search(f"stage {rank}, .* of micro-batch {action.microbatch}$", text)


def test_markup_in_a_program_stays_text(visit, tmp_path):
    code = (ROOT / "test/Report/hostile-names.mlir").read_text()
    code = code.replace('@"<b>/* script */</b>"', "@main").replace(r"\FF", "")
    page = visit(get_page(mw.compile(code).report, tmp_path))
    expect(page.locator("#subtitle")).to_contain_text("<b>x</b>=2")
    page.get_by_role("tab", name="Values").click()
    expect(page.locator("#inspector h2")).to_contain_text("</script><img src=x onerror=alert(1)>")
    assert page.locator("img, b").count() == 0


def test_a_report_of_no_work(visit, tmp_path):
    page = visit(
        get_page(mw.compile("func.func @main() { return }", mw.Mesh(x=2)).report, tmp_path)
    )
    page.locator("#step canvas").press("+")
    expect(page.locator("#inspector h2")).to_have_text("The mesh")
    assert "NaN" not in page.locator("body").inner_text()


def test_the_report_in_a_narrow_window_and_in_the_dark(visit, pipeline, tmp_path):
    page = visit(get_page(pipeline, tmp_path), width=360)
    assert_fits_its_window(page)
    assert_follows_the_theme(page, page.locator("#step canvas"))
