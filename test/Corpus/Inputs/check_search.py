"""Holds the search against a corpus model's hand-written plan.

The search gets only the data's shardings, and 5% more memory than that plan takes.
"""

import argparse
import json
import lzma
import subprocess
import sys
from pathlib import Path

from check_corpus import mismatch
from safetensors.numpy import load_file

from unannotate import keep_data_shardings


def report(program, options):
    path = program.with_suffix(".json")
    pipeline = f"--mw-pipeline=grad {options}"
    command = ["mw-opt", program, pipeline, f"--mw-report=file={path}", "-o", "/dev/null"]
    subprocess.run(command, check=True)
    return json.loads(path.read_text())


def find_fault(case, scratch):
    source = case / "forward.mlir"
    text = (
        source.read_text()
        if source.exists()
        else lzma.decompress(source.with_suffix(".mlir.xz").read_bytes()).decode()
    )
    by_hand, bare = scratch / f"{case.name}.mlir", scratch / f"{case.name}.bare.mlir"
    by_hand.write_text(text)
    bare.write_text(keep_data_shardings(text))

    limit = int(1.05 * report(by_hand, "")["peak_bytes"])
    hand = report(by_hand, f"memory-limit={limit}")
    # What is measured and run is the search's printed output, as a user would commit it.
    chosen = scratch / f"{case.name}.chosen.mlir"
    search = f"--mw-auto-shard=grad memory-limit={limit}"
    passes = "--mw-prepare", "--mw-raise-attention", search
    subprocess.run(["mw-opt", bare, *passes, "-o", chosen], check=True)
    found = report(chosen, f"memory-limit={limit}")
    ratio = found["simulated_step_s"] / hand["simulated_step_s"]
    error = found["search_estimate_s"] / found["estimated_step_s"] - 1
    print(
        f"{case.name}: {ratio:.3f} of the time, {found['peak_bytes'] / limit:.3f} of the limit, "
        f"estimate off by {error:+.1%}, gap {found['search_gap']:.1%}",
        flush=True,
    )
    # Launches weigh much in a tiny model, and the solver knows neither how collectives share them
    # nor of the kernels that mask padding.
    if ratio > 1.08 or found["peak_bytes"] > limit or not -0.15 < error < 0.05:
        return "misses its target"

    inputs, output = case / "inputs.safetensors", scratch / f"{case.name}.safetensors"
    if not inputs.exists():
        return None
    flags = ["--grad", f"--memory-limit={limit}", "--inputs", inputs, "--output", output]
    subprocess.run(["mw-run", chosen, *flags], check=True)
    expected = load_file(case / "expected.safetensors")
    return mismatch(load_file(output), expected, list(expected))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("cases", nargs="+")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    faults = [(name, find_fault(args.corpus / name, args.scratch)) for name in args.cases]
    sys.exit("\n".join(f"{name} {fault}" for name, fault in faults if fault) or None)


if __name__ == "__main__":
    main()
