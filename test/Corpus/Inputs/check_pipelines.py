"""Adds an axis "pp" to the corpus's models, and compares their pipelines with JAX.

Each model takes two schedules in turn, one for each way of getting its gradients. With --all it
takes every schedule both ways.
"""

import argparse
import itertools
import json
import shlex
import sys
import tempfile
from pathlib import Path

from check_corpus import SCALAR_SLACK, mismatch, run
from safetensors.numpy import load_file

SCHEDULES = ["gpipe", "1f1b", "interleaved", "zb-h1", "zb-h2", "zb-v", "dualpipe-v"]
# The one has a batch norm, and the other a batch of seven.
MICROBATCHES = {"conv": 1, "uneven": 7}
MESH = "mw.mesh @mesh = <["


def check(source: Path, schedule: str, options: argparse.Namespace, scratch: Path) -> str | None:
    program, output = scratch / source.name, scratch / "out.safetensors"
    traffic, report = scratch / "traffic.json", scratch / "report.json"
    program.write_text(source.read_text().replace(MESH, f'{MESH}"pp"={options.ranks}, '))
    inputs = source.with_name("inputs.safetensors")
    count = MICROBATCHES.get(source.parent.name, options.microbatches)
    pipeline = ["stages=pp", f"schedule={schedule}", f"microbatches={count}"]
    pipeline += ["grad"] * (source.stem == "forward")

    command = [options.bin / "mw-run", program, *(f"--{option}" for option in pipeline)]
    command += ["--inputs", inputs, "--output", output, "--traffic", traffic]
    expected = load_file(source.with_name("expected.safetensors"))
    fault = run([*command, *shlex.split(options.flags)])
    if fault := fault or mismatch(load_file(output), expected, list(expected)):
        return fault

    command = [options.bin / "mw-opt", program, f"--mw-pipeline={' '.join(pipeline)}"]
    if fault := run([*command, f"--mw-report=file={report}", "-o", "/dev/null"]):
        return fault
    predicted, sent = (json.loads(path.read_text())["bytes_sent"] for path in (report, traffic))
    if abs(predicted - sent) > SCALAR_SLACK:
        return f"the report says {predicted} bytes, the run sent {sent}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: all that have inputs")
    parser.add_argument("--corpus", type=Path, default=Path("build/test/corpus"))
    parser.add_argument("--bin", type=Path, default=Path("build/bin"))
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--microbatches", type=int, default=2)
    parser.add_argument("--flags", default="", help="more flags for mw-run")
    options = parser.parse_args()
    cases = [options.corpus / name for name in options.cases] or sorted(
        path.parent for path in options.corpus.glob("*/inputs.*")
    )
    turns, faults = itertools.cycle(SCHEDULES), []
    for source in (path for case in cases for path in sorted(case.glob("*.mlir"))):
        for schedule in SCHEDULES if options.all else [next(turns)]:
            with tempfile.TemporaryDirectory() as scratch:
                faults.append(check(source, schedule, options, Path(scratch)))
            name = f"{source.parent.name}/{source.name}"
            print(f"{name:28} {schedule:12} {faults[-1] or 'ok'}", flush=True)
    print(f"{faults.count(None)} of {len(faults)} right")
    return int(any(faults) or not faults)


if __name__ == "__main__":
    sys.exit(main())
