"""Finds and runs the native parts: the `mw-*` tools and the shared libraries."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from .errors import CrashError, InstallationError, ToolError

_DEBIAN_PACKAGES = {
    "libLLVM": "libllvm22",
    "libMLIR": "libmlir-22",
}


def find_prefix() -> Path:
    """Returns the folder that holds `bin` and `lib`: an installation, or a build folder."""
    if chosen := os.environ.get("MESHWRIGHT_PREFIX"):
        return Path(chosen).absolute()
    # In an editable installation the package has two folders.
    for folder in sys.modules[__name__.rpartition(".")[0]].__path__:
        if (packaged := Path(folder, "_native")).is_dir():
            return packaged
    return Path(__file__).resolve().parents[2] / "build"


def _find(relative: str) -> Path:
    path = find_prefix() / relative
    if not path.is_file():
        raise InstallationError(
            f"{path} is missing. Install Meshwright with pip, run scripts/build in its checkout, "
            "or set MESHWRIGHT_PREFIX to a build folder or an installation."
        )
    return path


def find_tool(name: str) -> Path:
    """Returns the path of a tool such as `mw-opt`."""
    return _find(f"bin/{name}")


def find_library(name: str) -> Path:
    """Returns the path of a shared library such as `libMeshwrightC.so`."""
    return _find(f"lib/{name}")


def explain_missing_libraries(loader_output: str) -> str | None:
    """Says what to install if the dynamic loader missed a library."""
    missing = re.findall(r"(lib\S+)(?: => not found|: cannot open shared object)", loader_output)
    if not missing:
        return None
    packages = [
        package
        for stem, package in _DEBIAN_PACKAGES.items()
        if any(name.startswith(stem) for name in missing)
    ]
    debian = f" On Debian 12, as root: apt-get install {' '.join(packages)}." if packages else ""
    return (
        f"Meshwright needs {', '.join(dict.fromkeys(missing))}, which the system cannot find."
        f"{debian} If it is installed elsewhere, add its folder to LD_LIBRARY_PATH."
    )


def describe_exit(status: int) -> str:
    """Puts a `subprocess` return code into words."""
    return f"exit status {status}" if status >= 0 else f"the signal '{signal.strsignal(-status)}'"


def raise_for_status(name: str, status: int, messages: str) -> None:
    """Raises what the return code and the error output of a tool mean, if it has failed."""
    if status == 0:
        return
    if status == 1:
        raise ToolError(messages.strip())
    if advice := explain_missing_libraries(messages):
        raise InstallationError(advice)
    raise CrashError(f"{name} ended with {describe_exit(status)}\n{messages}".strip())


def run_tool(name: str, *arguments: str | os.PathLike[str]) -> str:
    """Runs a tool and returns its standard output. Its error message becomes a `ToolError`."""
    run = subprocess.run(
        [find_tool(name), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    raise_for_status(name, run.returncode, run.stderr)
    return run.stdout


def launch(name: str) -> NoReturn:
    """Replaces this process with a tool. A wheel's `mw-*` commands call this."""
    try:
        tool = find_tool(name)
    except InstallationError as error:
        sys.exit(f"{name}: error: {error}")
    # With this variable the loader lists the tool's libraries and does not start it.
    libraries = subprocess.run(
        [tool],
        env={**os.environ, "LD_TRACE_LOADED_OBJECTS": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if advice := explain_missing_libraries(libraries.stdout):
        sys.exit(f"{name}: error: {advice}")
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(tool, [str(tool), *sys.argv[1:]])
