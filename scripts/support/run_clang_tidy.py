"""Runs clang-tidy on the project's sources, except those known to be clean.

A clean result is remembered under a hash of the tool's version, its configuration, the compile
command, the source and the project headers that it includes. The tree's own path is left out of
the hash, so checkouts share the cache.

Most of a run goes to reading MLIR's headers, so several sources are checked as one file.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "meshwright/clang-tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
# What a source declares for itself alone, and a neighbour might declare too.
LOCAL_NAME = re.compile(
    rb"^(?:static\s[^;={(]*?(\w+)\s*[;={(]|(?:class|struct|enum class|using) (\w+) [:={])",
    re.MULTILINE,
)
MAX_BATCH = 10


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
class Batch:
    """Sources with one configuration and one compile command."""

    config: Path
    flags: list[str]
    sources: list[Path] = field(default_factory=list)
    names: set[tuple[bytes, bytes]] = field(default_factory=set)


def make_batches(commands: dict[Path, str]) -> list[Batch]:
    batches: dict[tuple[object, ...], list[Batch]] = {}
    for source, command in sorted(commands.items()):
        config = next(f / ".clang-tidy" for f in source.parents if (f / ".clang-tidy").is_file())
        words = shlex.split(command)
        flags = words[1 : words.index("-o")]
        names = set(LOCAL_NAME.findall(read(source)))
        # Each program has its own `main`, and different libraries their own `using namespace`.
        family = source if b"int main(" in read(source) else source.relative_to(ROOT).parts[:2]
        alike = batches.setdefault((config, family, source.suffix, *flags), [])
        batch = next((b for b in alike if len(b.sources) < MAX_BATCH and not b.names & names), None)
        if not batch:
            alike.append(batch := Batch(config, flags))
        batch.sources.append(source)
        batch.names |= names
    return [batch for alike in batches.values() for batch in alike]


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

    def check(self, batch: Batch, sources: list[Path]) -> list[Path]:
        """Returns those of `sources` that are known to be clean."""
        with tempfile.NamedTemporaryFile("w", suffix=sources[0].suffix) as joined:
            joined.writelines(f'#include "{source}"\n' for source in sources)
            joined.flush()
            options = ["--quiet", f"--config-file={batch.config}"]
            run = subprocess.run(
                [self.tool, *options, joined.name, "--", *batch.flags],
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
        if run.returncode == 0:
            return sources
        if len(sources) > 1 and "[clang-diagnostic-error]" in run.stdout:
            # They do not compile together.
            middle = len(sources) // 2
            return self.check(batch, sources[:middle]) + self.check(batch, sources[middle:])
        print(run.stdout + run.stderr, flush=True)
        return []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="the clang-tidy executable")
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    args = parser.parse_args()
    # The lines after the first name the host's processor.
    version = subprocess.check_output([args.tool, "--version"]).splitlines()[0]
    linter = Linter(args.tool, version, args.build.resolve())

    entries = json.loads(read(linter.build / "compile_commands.json"))
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    stamps = {
        source: linter.get_stamp(source, command)
        for source, command in commands.items()
        if not source.is_relative_to(linter.build)
    }
    stale = {source: commands[source] for source, stamp in stamps.items() if not stamp.exists()}
    print(f"Checking {len(stale)} of {len(stamps)} sources; the rest are cached.", flush=True)

    def check(batch: Batch) -> None:
        for source in linter.check(batch, batch.sources):
            stamps[source].touch()

    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(check, make_batches(stale)))
    return 0 if all(stamp.exists() for stamp in stamps.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
