"""Compares Meshwright's compile time with Shardy's, and with parsing and printing."""

import re
import statistics
from dataclasses import astuple, dataclass
from typing import Any

import lowering
import models
from harness import Meshwright, print_header, print_row

SHARDING_PASSES = ("Propagate", "InsertReshards", "InsertCommActions", "Partition")
ROUNDS = 9
# The StableHLO pipeline without its export, which lists every device for each collective.
ON_STABLEHLO = ("--mw-import-stablehlo", "--mw-pipeline=legalize=false schedule=false")


@dataclass
class Measures:
    shardy: float
    on_stablehlo: float
    passes: float
    parsing: float
    pipeline: float
    memory: float


def time_sharding_passes(meshwright: Meshwright, program: str, *pipeline: str) -> float:
    # Shardy is timed with the verifier off too.
    flags = (*pipeline, "--verify-each=false", "--mlir-timing", "--mlir-timing-display=list")
    _, _, timings = meshwright.run(program, *flags)
    seconds = {
        name: float(s) for s, name in re.findall(r"([\d.]+) \( *[\d.]+%\)  (\w+)$", timings, re.M)
    }
    return sum(seconds[name] for name in SHARDING_PASSES)


def measure(meshwright: Meshwright, lowered: Any, program: str) -> Measures:
    _, shardy = lowering.run_passes(lowered, "sdy-propagation-pipeline")
    generic = lowering.to_generic(lowered)
    on_stablehlo = time_sharding_passes(meshwright, generic, *ON_STABLEHLO)
    passes = time_sharding_passes(meshwright, program, "--mw-pipeline")
    parsing, _, _ = meshwright.run(program)
    pipeline, memory, _ = meshwright.run(program, "--mw-pipeline")
    return Measures(shardy, on_stablehlo, passes, parsing, pipeline, memory)


def compare_compile_time(meshwright: Meshwright, cases: dict[str, models.Case]) -> None:
    lowered = {name: lowering.lower(case, "train") for name, case in cases.items()}
    programs = {name: lowering.to_linalg(lowered[name], case) for name, case in cases.items()}
    # A shared machine's speed drifts, so every round takes every measure.
    rounds = [
        {name: measure(meshwright, lowered[name], programs[name]) for name in cases}
        for _ in range(ROUNDS)
    ]
    print_header(
        "Model",
        "Ops",
        "Shardy",
        "On StableHLO",
        "Ratio",
        "On Linalg",
        "Ratio",
        "Parse and print",
        "Pipeline",
        "Ratio",
        "Per op",
        "Memory",
    )
    for name, program in programs.items():
        samples = zip(*(astuple(measures[name]) for measures in rounds), strict=True)
        median = Measures(*map(statistics.median, samples))
        ops = len(re.findall(r"^    %", program, re.M))
        print_row(
            f"`{name}`",
            f"{ops:,}",
            f"{median.shardy:.2f} s",
            f"{median.on_stablehlo:.2f} s",
            f"{median.on_stablehlo / median.shardy:.2f}",
            f"{median.passes:.2f} s",
            f"{median.passes / median.shardy:.2f}",
            f"{median.parsing:.2f} s",
            f"{median.pipeline:.2f} s",
            f"{median.pipeline / median.parsing:.1f}",
            f"{1e6 * median.pipeline / ops:.0f} µs",
            f"{median.memory / 1e6:.0f} MB",
        )
