#!/usr/bin/env python3
"""Times `mw-plan` on five large jobs, or holds its plans against the recipes of published runs.

All steps are simulated. A published recipe is priced with `pin`, and so with the same kernels.
"""

import argparse
import contextlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from fit import LLAMA_8B, LLAMA_70B, make_config
from harness import print_header, print_row
from meshwright import plan
from meshwright.plan._hugging_face import make_model

# The configuration, the devices, and the batch with its sequences' length.
JOBS = {
    "Llama 3 8B": (LLAMA_8B.to_dict(), 64, 128, 8192),
    "Llama 3 70B": (LLAMA_70B.to_dict(), 512, 1024, 8192),
    "Mixtral 8x7B": (make_config("mixtral", 32, 4096, 14336, 32_000).to_dict(), 64, 256, 4096),
    "Llama 3 405B": (
        make_config("llama", 126, 16384, 53248, 128_256).to_dict(),
        16_384,
        2048,
        8192,
    ),
    "DeepSeek-V3": ({"model_type": "deepseek_v3"}, 2048, 8192, 4096),
}
DATASETS = ("dgxc", "korthikanti", "vtrain-multi")


def describe(recipe: dict[str, Any]) -> str:
    sizes = (
        f"{name}={recipe[name]}" for name in ("dp", "tp", "pp", "cp", "ep") if recipe[name] > 1
    )
    return " ".join([*sizes, f"zero={recipe['zero']}", recipe.get("schedule", "")]).strip()


def count_bytes(pid: int) -> int:
    """Of a process and its descendants. A page that they share counts once."""
    with contextlib.suppress(OSError, IndexError):
        own = re.findall(r"^Pss: *(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[0]
        lists = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
        return 1024 * int(own) + sum(count_bytes(int(n)) for text in lists for n in text.split())
    return 0


def time_tool(folder: Path, only: str) -> None:
    print_header("Model", "H100s", "Batch", "Planning", "Best plan", "Step, s", "MFU")
    for name, (config, devices, batch, sequence) in JOBS.items():
        if not re.search(only, name):
            continue
        (folder / "config.json").write_text(json.dumps(config))
        sizes = f"--devices={devices}", f"--batch={batch}", f"--sequence={sequence}"
        command = [
            sys.executable,
            "-m",
            "meshwright.plan",
            folder,
            *sizes,
            "--json",
            folder / "out",
        ]
        start, held = time.perf_counter(), 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as tool:  # type: ignore[arg-type]
            while tool.poll() is None:
                held = max(held, count_bytes(tool.pid))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    tool.wait(2)  # Reading the pages takes time from the tool.
        if tool.returncode:
            raise SystemExit(f"{name} has no plan")
        cost = f"{time.perf_counter() - start:.0f} s, {held / 1e9:.1f} GB"
        best = plan.load(folder / "out")[0]
        figures = describe(best.recipe), f"{best.simulated_step_s:.2f}", f"{best.mfu:.0%}"
        print_row(name, f"{devices:,}", f"{batch:,} x {sequence:,}", cost, *figures)


def make_run_config(run: dict[str, Any]) -> dict[str, Any]:
    model = run["model"]
    shared = {
        "num_hidden_layers": model["layers"],
        "hidden_size": model["hidden"],
        "num_attention_heads": model["heads"],
        "vocab_size": model["vocab"],
        "max_position_embeddings": run["seq"],
        "tie_word_embeddings": model["tied"],
    }
    if model["gated"]:
        own = {"intermediate_size": model["ffn"], "num_key_value_heads": model["kv_heads"]}
        return {"model_type": "llama", **shared, **own}
    # Megatron's GELU is one kernel too.
    own = {"n_inner": model["ffn"], "activation_function": "gelu_pytorch_tanh"}
    return {"model_type": "gpt2", **shared, **own}


def read_pins(run: dict[str, Any]) -> dict[str, Any]:
    """Recomputation is left open, so a recipe does as much of it as it needs, and no more."""
    pins = {name: run[name] for name in ("dp", "tp", "pp", "cp")} | {"zero": run["zero"] or 0}
    pins["microbatches"] = run["global_batch"] // (run["dp"] * run["micro_batch"])
    if run["pp"] > 1:
        pins |= {"schedule": run["schedule"] or "1f1b", "stages_per_rank": run["virtual_stages"]}
    return pins


def compare_group(runs: list[dict[str, Any]], folder: Path) -> tuple[plan.Plan, plan.Plan | None]:
    """Returns our best plan, and the best of the runs' recipes that fits."""
    first = runs[0]
    (folder / "config.json").write_text(json.dumps(make_run_config(first)))
    model, batch = make_model(str(folder), first["global_batch"], first["seq"])
    job = {"kwargs": batch, "devices": first["gpus"], "machine": first["gpu"][:4].lower()}
    published = []
    for pins in {str(pins): pins for pins in map(read_pins, runs)}.values():
        with contextlib.suppress(plan.NothingFitsError):
            published += plan.search(model, pin=pins, count=1, **job)
    best = min(published, key=lambda each: each.simulated_step_s, default=None)
    return plan.search(model, **job)[0], best


def compare(path: Path, folder: Path, only: str, recipes: int) -> None:
    groups: dict[str, list[dict[str, Any]]] = {}
    for run in map(json.loads, path.read_text().splitlines()):
        if run["dataset"] in DATASETS and run["step_seconds"] and re.search(only, run["group"]):
            groups.setdefault(run["group"], []).append(run)
    print_header("Runs", "Published recipe", "Step, s", "Our plan", "Step, s", "Speed-up")
    ratios = []
    for name, runs in groups.items():
        ours, theirs = compare_group(
            sorted(runs, key=lambda r: r["step_seconds"])[:recipes], folder
        )
        cells = describe(ours.recipe), f"{ours.simulated_step_s:.2f}"
        if not theirs:
            print_row(name, "too large", "", *cells, "")
            continue
        ratios.append(theirs.simulated_step_s / ours.simulated_step_s)
        published = describe(theirs.recipe), f"{theirs.simulated_step_s:.2f}"
        print_row(name, *published, *cells, f"{ratios[-1]:.2f}")
    print(f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(ratios):.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="?", help="as for predict.py, with the results")
    parser.add_argument("--only", default="", metavar="REGEX", help="the jobs or groups to plan")
    parser.add_argument(
        "--recipes", type=int, default=5, help="of each group, the fastest this many"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.runs:
            compare(options.runs, Path(folder), options.only, options.recipes)
        else:
            time_tool(Path(folder), options.only)


if __name__ == "__main__":
    main()
