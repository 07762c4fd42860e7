"""Runs clang-tidy on the project's sources, except those known to be clean.

A clean result is remembered under a hash of the tool's version, its configuration, the compile
command, the source and the project headers that it includes. The tree's own path is left out of
the hash, so checkouts share the cache.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "meshwright/clang-tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)


@cache
def read(path: Path) -> bytes:
    return path.read_bytes()


def find_inputs(source: Path, search_path: list[Path]) -> list[Path]:
    """Returns `source` and the headers that it reaches, whatever the conditionals."""
    inputs = [source]
    for file in inputs:
        for name in INCLUDE.findall(read(file)):
            candidates = (folder / name.decode() for folder in [file.parent, *search_path])
            header = next((path.resolve() for path in candidates if path.is_file()), None)
            if header and header not in inputs:
                inputs.append(header)
    return inputs


@dataclass
class Linter:
    tool: str
    version: bytes
    build: Path

    def get_search_path(self, command: str) -> list[Path]:
        """Returns the command's include folders that belong to the project."""
        words = (Path(word.removeprefix("-I")) for word in shlex.split(command))
        folders = (word.resolve() for word in words if word.is_absolute() and word.is_dir())
        return [f for f in folders if f.is_relative_to(ROOT) or f.is_relative_to(self.build)]

    def get_stamp(self, source: Path, command: str) -> Path:
        configs = [folder / ".clang-tidy" for folder in source.parents]
        files = [config for config in configs if config.is_file()]
        files += find_inputs(source, self.get_search_path(command))
        portable = command.replace(str(self.build), "<build>").replace(str(ROOT), "<root>")
        digest = hashlib.sha256(self.version + portable.encode())
        for file in files:
            digest.update(hashlib.sha256(read(file)).digest())
        return CACHE / digest.hexdigest()

    def check(self, source: Path, stamp: Path) -> bool:
        run = subprocess.run(
            [self.tool, "--quiet", "-p", self.build, source],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if run.returncode != 0:
            print(run.stdout + run.stderr, flush=True)
            return False
        stamp.touch()
        return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="the clang-tidy executable")
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    args = parser.parse_args()
    # The lines after the first name the host's processor.
    version = subprocess.check_output([args.tool, "--version"]).splitlines()[0]
    linter = Linter(args.tool, version, args.build.resolve())

    stamps = {}
    for entry in json.loads(read(linter.build / "compile_commands.json")):
        source = Path(entry["file"]).resolve()
        if not source.is_relative_to(linter.build):
            stamps[source] = linter.get_stamp(source, entry["command"])
    stale = {source: stamp for source, stamp in stamps.items() if not stamp.exists()}
    print(f"Checking {len(stale)} of {len(stamps)} sources; the rest are cached.", flush=True)

    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(linter.check, stale.keys(), stale.values()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
