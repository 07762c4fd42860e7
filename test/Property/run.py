"""Checks random sharded programs against their unsharded runs. See docs/testing.md."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import checks


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1, help="how many seeds to run")
    parser.add_argument("--grad", action="store_true", help="check gradients")
    parser.add_argument("--step", action="store_true", help="check ways of saving memory")
    parser.add_argument("--pipeline", action="store_true", help="and pipelines with them")
    parser.add_argument("--chunks", action="store_true", help="give the signature mw.chunks")
    parser.add_argument("--auto", action="store_true", help="search for the missing shardings")
    parser.add_argument("--max-steps", type=int, help="end each program early, to narrow a failure")
    parser.add_argument("--bin", type=Path, help="the folder of mw-opt and mw-run, if not on PATH")
    parser.add_argument("--keep", type=Path, help="where failing programs stay")
    return parser.parse_args()


def main():
    options = parse_arguments()
    if options.bin:
        os.environ["PATH"] = f"{options.bin}{os.pathsep}{os.environ['PATH']}"
    for tool in ("mw-opt", "mw-run"):
        if not shutil.which(tool):
            sys.exit(f"{tool} is not on PATH; pass --bin build/bin")
    kind = next((name for name in ("pipeline", "step", "grad") if vars(options)[name]), "forward")
    check = {
        "pipeline": checks.check_pipeline,
        "step": checks.check_step,
        "grad": checks.check_gradients,
        "forward": checks.check_forward,
    }[kind]
    root = options.keep or Path(tempfile.mkdtemp(prefix="mw-property-"))

    failures = []
    for seed in range(options.seed, options.seed + options.count):
        folder = root / f"{kind}-{seed}"
        folder.mkdir(parents=True, exist_ok=True)
        try:
            check(seed, folder, options.max_steps, options.chunks, ["auto"] * options.auto)
        except checks.Failure as failure:
            failures.append(seed)
            print(f"FAILED: seed {seed}, kept in {folder}\n{failure}\n", flush=True)
        else:
            shutil.rmtree(folder)

    print(f"{options.count - len(failures)} of {options.count} {kind} programs passed")
    if failures:
        sys.exit(f"failing seeds: {' '.join(map(str, failures))}")
    if not options.keep:
        root.rmdir()


if __name__ == "__main__":
    main()
