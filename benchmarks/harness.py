"""Runs `mw-opt`, and prints Markdown tables."""

import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Meshwright:
    """Runs `mw-opt` on programs given as text."""

    tool: Path
    scratch: Path

    def run(
        self, program: str, *flags: str, output: Path = Path("/dev/null")
    ) -> tuple[float, int, str]:
        """Returns the wall time, the peak resident bytes and the standard error."""
        source, usage = self.scratch / "program.mlir", self.scratch / "usage"
        source.write_text(program)
        # A child's own peak would start from that of this process, which holds JAX.
        command = ["/usr/bin/time", "-f", "%M", "-o", str(usage), str(self.tool), str(source)]
        start = time.perf_counter()
        done = subprocess.run(
            [*command, *flags, "-o", str(output)], capture_output=True, text=True, check=False
        )
        seconds = time.perf_counter() - start
        if done.returncode:
            raise SystemExit(done.stderr)
        return seconds, 1024 * int(usage.read_text()), done.stderr

    def report(self, program: str, options: str = "") -> Any:
        report = self.scratch / "report.json"
        self.run(program, f"--mw-pipeline={options}", f"--mw-report=file={report}")
        return json.loads(report.read_text())


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))
