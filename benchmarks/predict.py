#!/usr/bin/env python3
"""Predicts the step time and the memory of training runs, given as lines of JSON.

Each run becomes a whole program with its settings, which `mw-opt` compiles and simulates on the
preset for its GPU. docs/machines.md has the format and the results. This needs only Python's
standard library, and a build.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from published_run import Transformer, get_sum_type

ROOT = Path(__file__).resolve().parent.parent
PRESETS = {"A100.*40": "a100-40gb", "A100": "a100", "H100": "h100", "H200": "h200", "B200": "b200"}
SCHEDULES = {"zb-1p": "zb-h1", "zb-2p": "zb-h2"}
# What NCCL gets of an adapter's line rate, as in the presets.
LINE_RATE_SHARE = 0.96
# For each kernel that passes through Python modules and autograd, which a compiled step does not.
# Fitted to the single-node runs of vTrain.
FRAMEWORK_DISPATCH_S = 44e-6


class Unsupported(Exception):
    pass


def describe_machine(run: dict[str, Any], presets: Path) -> dict[str, Any]:
    """The GPU's preset, with the run's nodes and adapters where it states them."""
    name = next((name for gpu, name in PRESETS.items() if re.search(gpu, run["gpu"])), None)
    if not name:
        raise Unsupported(f"there is no preset for {run['gpu']}")
    machine: dict[str, Any] = json.loads((presets / f"{name}.json").read_text())
    inside, across = machine["links"]
    inside["devices"] = run["gpus_per_node"] or inside["devices"]
    if stated := re.search(r"(?:(\d+) x )?(\d+) Gb/s per node", run["network"] or ""):
        bits = int(stated[1] or 1) * int(stated[2]) * 1e9
        across["bytes_per_s"] = LINE_RATE_SHARE * bits / 8 / inside["devices"]
        across["send_bytes_per_s"] = min(across["send_bytes_per_s"], across["bytes_per_s"])
    # The runs' frameworks leave each collective to NCCL.
    return machine | {"hierarchical": False, "dispatch_s": FRAMEWORK_DISPATCH_S}


def list_options(run: dict[str, Any], machine: Path) -> list[str]:
    schedule = SCHEDULES.get(run["schedule"], run["schedule"] or "1f1b")
    stages = f"stages=pp schedule={schedule} stages-per-rank={run['virtual_stages']}"
    return [
        *[stages] * (run["pp"] > 1),
        f'machine="{machine}"',
        f"zero={run['zero'] or 0}",
        "optimizer-state=2 master-weights=f32",
        f"gradient-type={get_sum_type(run)}",
        # A run's engine fetches ahead whether or not it fits.
        f"memory-limit={2**60}",
        "legalize=false verify=false",
    ]


def predict(run: dict[str, Any], tool: Path, presets: Path) -> dict[str, Any]:
    if run["ep"] > 1:
        raise Unsupported("the model has experts")
    machine = describe_machine(run, presets)
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(machine, file)
        file.flush()
        pipeline = f"--mw-pipeline={' '.join(list_options(run, Path(file.name)))}"
        flags = ["--mw-report=file=/dev/stdout", "--verify-each=false", "--mlir-disable-threading"]
        done = subprocess.run(
            [tool, pipeline, *flags, "--emit-bytecode", "-o", os.devnull],
            input=Transformer(run).format(),
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode:
        raise Unsupported(done.stderr.partition("\n")[0])
    report = json.loads(done.stdout)
    return {
        "step_seconds": report["simulated_step_s"],
        "peak_memory_gb": report["peak_bytes"] / 1e9,
        "oom": report["peak_bytes"] > machine["memory_bytes"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mw-opt", type=Path, default=ROOT / "build/bin/mw-opt")
    parser.add_argument("--presets", type=Path, default=ROOT / "machines", metavar="FOLDER")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()

    def answer(line: str) -> dict[str, Any]:
        try:
            return predict(json.loads(line), options.mw_opt, options.presets)
        except Unsupported as reason:
            return {"unsupported": str(reason)}

    with ThreadPoolExecutor(options.jobs) as pool:
        for prediction in pool.map(answer, filter(str.strip, sys.stdin)):
            print(json.dumps(prediction), flush=True)


if __name__ == "__main__":
    main()
