"""A wheel that uses the system's MLIR, as `pip install .` makes it, works outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from programs import BLOCK, ROOT

from meshwright._tools import find_prefix


def run(*command, cwd=None):
    hidden = ("MESHWRIGHT_PREFIX", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def succeed(*command, cwd=None):
    result = run(*command, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    pytest.importorskip("scikit_build_core")
    build = find_prefix()
    if not (build / "cmake_install.cmake").exists():
        pytest.skip(f"{build} is no build folder")
    folder = tmp_path_factory.mktemp("wheel")
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    offline = ("--no-deps", "--no-index")
    succeed("cmake", "--install", build, "--component", "Tools", "--prefix", folder / "native")
    succeed(
        *(*pip, "wheel", ROOT, *offline, "--no-build-isolation", "--wheel-dir", folder),
        "--config-settings=cmake.source-dir=cmake/prebuilt",
        f"--config-settings=cmake.define.PREFIX={folder / 'native'}",
    )
    [wheel] = folder.glob("meshwright-*-py3-none-*.whl")
    venv.create(folder / "venv")
    succeed(*pip, "--python", folder / "venv/bin/python", "install", *offline, wheel)
    # NumPy comes from this environment, which saves a download.
    [packages] = folder.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "venv"


def test_the_package_uses_its_own_library(environment):
    script = (
        "import meshwright as mw; print(mw._tools.find_prefix()); "
        f"print(mw.compile({str(BLOCK)!r}).check())"
    )
    prefix, verdicts = succeed(
        environment / "bin/python", "-c", script, cwd=environment
    ).splitlines()
    assert Path(prefix).is_relative_to(environment)
    assert "'result0': 'ok" in verdicts
    assert (Path(prefix).parent / "py.typed").exists()


def test_every_tool_is_a_command(environment):
    tools = {path.stem for path in (ROOT / "tools").glob("mw-*")}
    assert {path.name for path in environment.glob("bin/mw-*")} == tools
    assert "check passed" in succeed(environment / "bin/mw-run", BLOCK, "--check", cwd=environment)
    assert run(environment / "bin/mw-opt", "absent.mlir").returncode == 1


@pytest.mark.parametrize(
    ("binary", "command"),
    [
        ("bin/mw-opt", ["mw-opt", "--help"]),
        ("lib/libMeshwrightC.so", ["python", "-c", "import meshwright as mw; mw.compile('{}')"]),
    ],
)
def test_a_missing_mlir_says_what_to_install(environment, binary, command):
    [path] = environment.glob(f"lib/*/site-packages/meshwright/_native/{binary}")
    original = path.read_bytes()
    # Now it needs a release that does not exist.
    path.write_bytes(original.replace(b"libMLIR.so.22", b"libMLIR.so.00"))
    try:
        result = run(environment / "bin" / command[0], *command[1:], cwd=environment)
    finally:
        path.write_bytes(original)
    assert result.returncode == 1
    assert "apt-get install libmlir-22" in result.stderr
