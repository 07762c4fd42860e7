"""Compares the search's estimate with the report's, on random programs. See docs/testing.md."""

import argparse
import json
import math
import shlex
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from generator import generate

MACHINE = Path(__file__).parent.parent / "Transforms/Plan/AutoShard/Inputs/slow.json"
TOLERANCE = 0.05


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1, help="how many seeds to run")
    parser.add_argument("--tight", action="store_true", help="keep within propagation's memory")
    parser.add_argument("--timeout", type=int, default=300, help="CPU seconds for each search")
    parser.add_argument("--jobs", type=int, default=1, help="how many searches run at once")
    parser.add_argument("--bin", type=Path, default="", help="the folder of mw-opt, if not on PATH")
    parser.add_argument("--keep", type=Path, help="where the programs and reports stay")
    return parser.parse_args()


def compile_for_report(source, pipeline, options):
    report = source.with_suffix(".auto.json" if "auto" in pipeline else ".json")
    command = [
        *("prlimit", f"--cpu={options.timeout}"),
        str(options.bin / "mw-opt"),
        str(source),
        f"--mw-pipeline=machine={MACHINE} {' '.join(pipeline)}",
        f"--mw-report=machine={MACHINE} file={report}",
        "-o=/dev/null",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == -signal.SIGKILL:
        raise subprocess.TimeoutExpired(command, options.timeout)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)}\n{done.stderr}")
    return json.loads(report.read_text())


def measure(seed, folder, options):
    """Returns the search's estimate, the report's and propagation's, or None if it timed out."""
    grad = seed % 2 == 1
    source = folder / f"{seed}.mlir"
    source.write_text(generate(seed, differentiable=grad, chunks=seed % 5 == 0).text)
    try:
        propagated = compile_for_report(source, ["grad"] * grad, options)
        limit = [f"memory-limit={math.ceil(propagated['peak_bytes'])}"] * options.tight
        searched = compile_for_report(source, ["auto", *["grad"] * grad, *limit], options)
    except subprocess.TimeoutExpired:
        return None
    times = (
        searched["search_estimate_s"],
        searched["estimated_step_s"],
        propagated["estimated_step_s"],
    )
    # A program that neither multiplies nor sends takes no time, and ties cost a trace.
    return [max(seconds, 1e-9) for seconds in times]


def main():
    options = parse_arguments()
    seeds = range(options.seed, options.seed + options.count)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = pool.map(lambda seed: measure(seed, folder, options), seeds)
        ended = {seed: times for seed, times in zip(seeds, results, strict=True) if times}
    if not ended:
        sys.exit("no search ended in time")

    misses = 0
    for seed, (estimate, reported, _) in ended.items():
        if abs(estimate / reported - 1) > TOLERANCE:
            misses += 1
            print(f"seed {seed}: expected {estimate:.3g} s, not {reported:.3g} s")
    logs = [math.log(reported / propagated) for _, reported, propagated in ended.values()]
    print(f"{len(ended)} of {len(seeds)} searches ended, and {misses} are over {TOLERANCE:.0%} off")
    print(f"Their plans take {math.exp(sum(logs) / len(logs)):.3f} of propagation's time")
    sys.exit(misses > 0)


if __name__ == "__main__":
    main()
