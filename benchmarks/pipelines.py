#!/usr/bin/env python3
"""Plans pipelines of Llama's shapes: the cut for a large vocabulary, and the time to compile.

Steps are simulated, in float32. Nothing runs. Needs the packages of requirements.txt.
"""

import argparse
import itertools
import re
import tempfile
from pathlib import Path
from typing import Any

import lowering
import models
from harness import Meshwright, print_header, print_row

CONSTRAINT = re.compile(r"(%\w+)( = mw\.sharding_constraint .* : (tensor<.*>))$", re.MULTILINE)


def lower(case: models.Case) -> str:
    return lowering.to_linalg(lowering.lower(case, "forward"), case)


def pin_equal_cuts(program: str, layers: int, stages: int) -> str:
    """The model constrains its embedding, and then each layer's attention and its MLP."""
    halves, per_stage = itertools.count(), 2 * layers // stages

    def pin(constraint: re.Match[str]) -> str:
        name, rest, tensor = constraint.groups()
        if next(halves) not in range(per_stage, 2 * layers, per_stage):
            return constraint[0]
        return f"%uncut{name[1:]}{rest}\n{name} = mw.barrier %uncut{name[1:]} {{mw.cut}} : {tensor}"

    return CONSTRAINT.sub(pin, program)


def compare_cuts(meshwright: Meshwright) -> None:
    layers, stages, batch = 32, 8, 128
    print_header("Vocabulary", "Equal layers", "Chosen cut", "Less time", "Layers in each stage")
    for words in (32_000, 128_000, 256_000):
        sizes: dict[str, Any] = {"S": 2048, "D": 3072, "F": 8192, "heads": 24, "kv": 24, "V": words}
        case = models.llama("", {"pp": stages}, batch_axes=None, layers=layers, B=batch, **sizes)
        program = lower(case)
        options = f"grad stages=pp microbatches={batch} machine=a100"
        equal = meshwright.report(pin_equal_cuts(program, layers, stages), options)
        chosen = meshwright.report(program, options)
        norms = [
            each["ranks"]
            for each in chosen["parameters"]
            if "layers" in each["name"] and "norm" in each["name"]
        ]
        print_row(
            f"{words:,}",
            *(f"{report['simulated_step_s']:.1f} s" for report in (equal, chosen)),
            f"{1 - chosen['simulated_step_s'] / equal['simulated_step_s']:.0%}",
            " ".join(f"{norms.count([rank]) / 2:g}" for rank in range(stages)),
        )


def time_compilation(meshwright: Meshwright) -> None:
    print_header("Llama 3 405B on 16,384 devices", "Micro-batches", "Compiles in", "Lines of IR")
    mesh, output = {"pp": 16, "dp": 128, "tp": 8}, meshwright.scratch / "staged.mlir"
    sizes: dict[str, Any] = {"S": 8192, "D": 16384, "F": 53248, "heads": 128, "kv": 8, "V": 128_256}
    for schedule, count in (("1f1b", 16), ("1f1b", 160), ("zb-v", 160)):
        case = models.llama("", mesh, batch_axes="dp", tp="tp", layers=126, B=128 * count, **sizes)
        options = f"grad stages=pp schedule={schedule} microbatches={count} zero=1"
        seconds, _, _ = meshwright.run(lower(case), f"--mw-pipeline={options}", output=output)
        lines = output.read_text().count("\n")
        print_row(f"16 ranks, `{schedule}`", count, f"{seconds:.1f} s", f"{lines:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mw-opt", type=Path, default=Path("build/bin/mw-opt"))
    parser.add_argument("--only", choices=["cut", "compile"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, measure in {"cut": compare_cuts, "compile": time_compilation}.items():
            if options.only in (None, name):
                measure(Meshwright(options.mw_opt, Path(scratch)))


if __name__ == "__main__":
    main()
