"""Runs corpus programs through mw-run; compares results with JAX's and traffic with XLA's.

Routes: forward (forward.mlir), train (train.mlir, differentiated by JAX), and grad
(forward.mlir with --grad).
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

TOLERANCE = 1e-4  # of a result's largest magnitude; one device and stock MLIR stay under 1e-5
SCALAR_SLACK = 64  # bytes: a few scalar reductions either way do not decide a case
FLOPS_SLACK = 1.02
PEAK_SLACK = 0.1


def mismatch(got: dict, expected: dict, names: list[str]) -> str | None:
    for name in names:
        values = expected[name]
        if name not in got or got[name].shape != values.shape:
            return f"{name} is missing or not of shape {values.shape}"
        # A gradient that is zero in theory is only rounding noise.
        bound = max(TOLERANCE * np.abs(values).max(), 1e-8)
        if not (np.abs(got[name] - values) <= bound).all():
            return f"{name} differs from JAX's"
    return None


def run(command: list) -> str | None:
    try:
        done = subprocess.run(
            [str(word) for word in command],
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)[:160]
    return f"exit {done.returncode}: {done.stderr.strip()[:160]!r}" if done.returncode else None


def check(
    case: Path, route: str, options: argparse.Namespace, scratch: Path
) -> tuple[str | None, float | None]:
    """What is wrong, if anything, and bytes sent over XLA's."""
    program = case / ("train.mlir" if route == "train" else "forward.mlir")
    output, traffic, report = (
        scratch / "out.safetensors",
        scratch / "traffic.json",
        scratch / "report.json",
    )
    command = [
        options.bin / "mw-run",
        program,
        "--inputs",
        case / "inputs.safetensors",
        "--output",
        output,
    ]
    command += [
        "--traffic",
        traffic,
        *(["--grad"] if route == "grad" else []),
        *shlex.split(options.flags),
    ]
    if fault := run(command):
        return fault, None
    expected = load_file(case / "expected.safetensors")
    if fault := mismatch(
        load_file(output), expected, ["result0"] if route == "forward" else list(expected)
    ):
        return fault, None
    xla = json.loads((case / "xla.json").read_text())["forward" if route == "forward" else "train"]
    sent = json.loads(traffic.read_text())["bytes_sent"]
    ratio = sent / xla["bytes_sent"]
    if options.beat_xla is None:
        return None, ratio
    pipeline = "--mw-pipeline=grad" if route == "grad" else "--mw-pipeline"
    if fault := run(
        [options.bin / "mw-opt", program, pipeline, f"--mw-report=file={report}", "-o", "/dev/null"]
    ):
        return fault, ratio
    predicted = json.loads(report.read_text())
    if abs(predicted["bytes_sent"] - sent) > SCALAR_SLACK:
        return f"the report says {predicted['bytes_sent']} bytes, the run sent {sent}", ratio
    held = json.loads(traffic.read_text())["peak_bytes"]
    if abs(held / predicted["peak_bytes"] - 1) > PEAK_SLACK:
        return f"the report's peak is {predicted['peak_bytes']} bytes, the run's {held}", ratio
    if sent > xla["bytes_sent"] + SCALAR_SLACK:
        return f"sends {sent} bytes, XLA {xla['bytes_sent']}", ratio
    if predicted["matmul_flops"] > FLOPS_SLACK * xla["matmul_flops"]:
        return (
            f"{predicted['matmul_flops']} matmul flops a device, XLA {xla['matmul_flops']}",
            ratio,
        )
    return None, ratio


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help="default: all that have inputs")
    parser.add_argument("--corpus", type=Path, default=Path("build/test/corpus"))
    parser.add_argument("--bin", type=Path, default=Path("build/bin"))
    parser.add_argument("--routes", default="forward,train,grad")
    parser.add_argument(
        "--flags", default="", help="more flags for mw-run, as in --flags=--backend=mpi"
    )
    parser.add_argument(
        "--beat-xla",
        type=float,
        metavar="MEAN",
        help="also require: no case above XLA's bytes or flops, and a geometric mean of at most "
        "MEAN over the train and grad routes",
    )
    options = parser.parse_args()
    cases = [options.corpus / n for n in options.cases] or sorted(
        p.parent for p in options.corpus.glob("*/inputs.*")
    )
    passed, failed, ratios = 0, 0, []
    for case in cases:
        for route in options.routes.split(","):
            if route == "train" and not (case / "train.mlir").exists():
                continue
            with tempfile.TemporaryDirectory() as scratch:
                fault, ratio = check(case, route, options, Path(scratch))
            passed, failed = passed + (not fault), failed + bool(fault)
            if ratio and route != "forward":
                ratios.append(ratio)
            traffic = "-" if ratio is None else f"{ratio:.2f}x"
            print(f"{case.name:15} {route:8} {traffic:>6}  {fault or 'ok'}", flush=True)
    mean = statistics.geometric_mean(ratios) if ratios else None
    print(
        f"{passed} of {passed + failed} right"
        + (f"; training traffic {mean:.3f}x XLA's" if mean else "")
    )
    too_much = options.beat_xla is not None and mean is not None and mean > options.beat_xla
    return int(failed > 0 or passed == 0 or too_much)


if __name__ == "__main__":
    sys.exit(main())
