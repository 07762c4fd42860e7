"""Compares Meshwright's traffic with XLA's, and its compile time with Shardy's."""

import argparse
import math
import statistics
import tempfile
from pathlib import Path

import lowering
import models
from compile_time import compare_compile_time
from harness import Meshwright, print_header, print_row
from search import compare_search
from stablehlo_route import compare_stablehlo
from training_loop import compare_steps
from xla_cost import measure_xla

CASES = models.RUNNABLE | models.LARGE


def compare_traffic(meshwright: Meshwright, names: list[str]) -> None:
    print_header(
        "Model",
        "XLA forward",
        "Ratio",
        "XLA training",
        "JAX's gradient",
        "`grad`",
        "Flops",
        "Launches",
    )
    training_ratios = []
    for name in names:
        case = CASES[name]()
        if math.prod(case.mesh.values()) > lowering.MAX_DEVICES:
            continue
        forward, train = (lowering.lower(case, program) for program in ("forward", "train"))
        xla_forward, xla_train = measure_xla(forward), measure_xla(train)
        routes = [
            (lowering.to_linalg(forward, case), "", xla_forward),
            (lowering.to_linalg(train, case), "", xla_train),
            (lowering.to_linalg(forward, case), "grad", xla_train),
        ]
        cells, flops, launches = [], 0.0, 0
        for program, options, xla in routes:
            ours = meshwright.report(program, options)
            ratio = ours["bytes_sent"] / xla.bytes_sent
            cells.append(f"{ratio:.2f}")
            flops = max(flops, ours["matmul_flops"] / xla.matmul_flops if xla.matmul_flops else 1)
            launches = max(launches, ours["launches"])
            if xla is xla_train and name in models.RUNNABLE:
                training_ratios.append(ratio)
        print_row(
            f"`{name}`",
            f"{xla_forward.bytes_sent:,}",
            cells[0],
            f"{xla_train.bytes_sent:,}",
            *cells[1:],
            f"{flops:.2f}",
            launches,
        )
    if training_ratios:
        mean = statistics.geometric_mean(training_ratios)
        print(f"\nTraining traffic of the small models, geometric mean: {mean:.3f} of XLA's")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--only", choices=("traffic", "stablehlo", "jit", "compile", "search"))
    parser.add_argument("--mw-opt", type=Path, required=True)
    options = parser.parse_args()
    if unknown := set(options.models) - set(CASES):
        parser.error(f"unknown model: {', '.join(sorted(unknown))}")
    names = options.models or list(CASES)
    with tempfile.TemporaryDirectory() as scratch:
        meshwright = Meshwright(options.mw_opt, Path(scratch))
        if options.only in (None, "traffic"):
            compare_traffic(meshwright, names)
        if options.only in (None, "stablehlo"):
            compare_stablehlo(meshwright, {name: CASES[name]() for name in names})
        if options.only in (None, "jit"):
            compare_steps()
        if options.only in (None, "compile"):
            large = {name: CASES[name]() for name in names if name in models.LARGE}
            compare_compile_time(meshwright, large)
        if options.only in (None, "search"):
            compare_search(meshwright, {name: CASES[name]() for name in names})


if __name__ == "__main__":
    main()
