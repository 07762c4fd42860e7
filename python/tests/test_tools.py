import pytest

import meshwright as mw
from meshwright import _tools


@pytest.fixture
def fake_tool(tmp_path, monkeypatch):
    """Makes `mw-fake` a shell script."""
    monkeypatch.setenv("MESHWRIGHT_PREFIX", str(tmp_path))

    def write(script):
        tool = tmp_path / "bin/mw-fake"
        tool.parent.mkdir()
        tool.write_text(f"#!/bin/sh\n{script}\n")
        tool.chmod(0o755)

    return write


def test_a_tool_returns_its_output():
    assert "mw" in _tools.run_tool("mw-opt", "--show-dialects").strip().split(",")


def test_a_refusal_is_an_exception(tmp_path):
    with pytest.raises(mw.ToolError, match=r"absent\.mlir"):
        _tools.run_tool("mw-opt", tmp_path / "absent.mlir")


def test_a_missing_tool_names_the_remedies(tmp_path, monkeypatch):
    monkeypatch.setenv("MESHWRIGHT_PREFIX", str(tmp_path))
    with pytest.raises(mw.InstallationError, match=r"bin/mw-opt is missing.*scripts/build"):
        _tools.find_tool("mw-opt")


def test_a_signal_is_a_crash(fake_tool):
    fake_tool("kill -TERM $$")
    with pytest.raises(mw.CrashError, match="mw-fake ended with the signal 'Terminated'"):
        _tools.run_tool("mw-fake")
