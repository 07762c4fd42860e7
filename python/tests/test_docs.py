"""The manual's examples work as written.

On the pages of `RUNNABLE`, `python` blocks run in order, and a `text` block right after one is its
output. In a `console` block, each command is followed by its output. `...` stands for any text.
"""

import doctest
import os
import re
import subprocess
from dataclasses import dataclass

import pytest
from programs import ROOT

import meshwright as mw
from meshwright._tools import find_prefix

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNABLE = [
    "CONTRIBUTING.md",
    "docs/tutorial.md",
    "docs/python.md",
    "docs/embedding.md",
    "docs/pipelines.md",
]
FENCE = re.compile(r"^```(\S*)\n(.*?)^```\n(?:```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    language: str
    code: str
    output: str
    place: str


def read_blocks(page):
    text = page.read_text()
    for match in FENCE.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        yield Block(match[1], match[2], match[3] or "", f"{page.relative_to(ROOT)}:{line}")


def assert_printed(actual, expected, place):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    matches = doctest.OutputChecker().check_output(expected, actual, flags)
    assert matches, f"{place} shows\n{expected}\nbut prints\n{actual}"


def run_console(block):
    for command, expected in re.findall(
        r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.code, re.M
    ):
        run = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert run.returncode == 0, f"{block.place}: {command}\n{run.stdout}"
        assert_printed(run.stdout, expected, block.place)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The current folder looks like a built checkout, and the tools are on PATH."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").symlink_to(find_prefix())
    monkeypatch.setenv("PATH", str(find_prefix() / "bin"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", RUNNABLE)
def test_examples_print_what_they_show(name, checkout, capsys):
    blocks = [b for b in read_blocks(ROOT / name) if b.language in ("python", "console")]
    assert blocks
    variables = {}
    for block in blocks:
        if block.language == "console":
            run_console(block)
        else:
            exec(compile(block.code, block.place, "exec"), variables)
            assert_printed(capsys.readouterr().out, block.output, block.place)
    for picture in checkout.glob("*.svg"):
        shown = ROOT / "docs/images" / picture.name
        assert shown.read_text() == picture.read_text(), f"replace {shown} with {picture}"


def test_the_readmes_commands_run(checkout):
    [block] = [b for b in read_blocks(ROOT / "README.md") if "mw-opt" in b.code]
    run = subprocess.run(["bash", "-ec", block.code], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "check passed" in run.stdout


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in [*ROOT.glob("*.md"), *PAGES[1:]]:
        text = FENCE.sub("", page.read_text())
        for path, anchor in re.findall(r"\]\(([^():#]*)(?:#([^)]*))?\)", text):
            target = page.parent / path if path else page
            assert target.exists(), f"{page} links to {path}"
            assert not anchor or anchor in get_anchors(target), f"{page} links to {path}#{anchor}"
    for page in PAGES[1:]:
        assert f"](docs/{page.name}) |" in PAGES[0].read_text(), f"README.md lacks {page.name}"


def test_the_frameworks_examples_print_what_they_show(checkout, capsys):
    pytest.importorskip("jax", reason="needs JAX; run scripts/test frameworks")
    pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")
    for name in ("docs/frameworks.md", "docs/torch-ops.md"):
        test_examples_print_what_they_show(name, checkout, capsys)


def test_the_stablehlo_examples_print_what_they_show(checkout, capsys):
    pytest.importorskip("jax", reason="needs JAX; run scripts/test frameworks")
    test_examples_print_what_they_show("docs/stablehlo.md", checkout, capsys)


def test_whole_programs_compile():
    programs = [
        block
        for page in PAGES
        for block in read_blocks(page)
        if block.language == "mlir"
        and block.code.startswith("mw.mesh")
        and "func.func @main" in block.code
        and "..." not in block.code
    ]
    assert programs
    for block in programs:
        assert "mw.partitioned" in mw.compile(block.code).ir(), block.place


def test_the_quoted_rule_is_the_examples():
    [rule] = [b.code for b in read_blocks(ROOT / "docs/embedding.md") if "addFactor" in b.code]
    assert rule in (ROOT / "examples/own-op/tinyc.cpp").read_text()
