#!/usr/bin/env python3
"""Compiles Llama 3 8B's training step for 64 GPUs, and the same with fewer and more layers."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

import lowering
import models
from harness import print_header, print_row


def measure(*command: object) -> tuple[float, float]:
    """Returns the seconds of CPU time, and the peak resident gigabytes."""
    words = ["/usr/bin/time", "-f", "%U %S %M", *map(str, command)]
    done = subprocess.run(words, stderr=subprocess.PIPE, text=True, check=True)
    user, system, kilobytes = map(float, done.stderr.splitlines()[-1].split())
    return user + system, kilobytes * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"))
    tools = parser.parse_args().bin

    print_header("Layers", "To NCCL calls, s", "To a library, s", "Memory, GB", "Size, MB")
    for layers in (6, 32, 60):
        sizes = models.LLAMA_8B | {"layers": layers}
        case = models.llama_3d("", {"dp": 2, "fsdp": 8, "tp": 4}, **sizes)
        with tempfile.TemporaryDirectory() as scratch:
            source, folder = Path(scratch, "llama.mlir"), Path(scratch, "program")
            source.write_text(lowering.to_linalg(lowering.lower(case, "forward"), case))
            command = tools / "mw-opt", source, "--mw-nccl-pipeline=grad", "-o=/dev/null"
            calls = statistics.median(measure(*command)[0] for _ in range(5))
            seconds, memory = measure(
                tools / "mw-run", source, "--grad", "--target=cuda", "--emit", folder
            )
            size = sum(path.stat().st_size for path in folder.iterdir())
        print_row(layers, f"{calls:.2f}", f"{seconds:.1f}", f"{memory:.2f}", f"{size / 1e6:.1f}")


if __name__ == "__main__":
    main()
