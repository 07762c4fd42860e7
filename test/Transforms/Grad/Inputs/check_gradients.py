"""Checks the gradients of each case in a file against two oracles.

Usage: check_gradients.py FILE SCRATCH_DIRECTORY [MW_RUN_FLAG...]

Cases are separated as for --split-input-file. Each has a mesh and a function @case from f64
arguments to f64 tensors. The loss is a randomly weighted sum of all results. Its gradient must
match the unsharded program's, with padding poisoned, and its slope along a random direction must
match a central difference, which shares nothing with mw-grad.
"""

from __future__ import annotations

import math
import random
import re
import subprocess
import sys
from pathlib import Path

import tensor_files

STEP = 1e-6
TOLERANCE = 1e-6
DYNAMIC_EXTENT = 3

Tensors = dict[str, tensor_files.Tensor]


def run(*command: str | Path, stdin: str | None = None) -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def shape_of(type_: str) -> list[int]:
    extents = re.findall(r"(\d+|\?)x", type_)
    return [DYNAMIC_EXTENT if extent == "?" else int(extent) for extent in extents]


def weighted_sum(index: int, type_: str) -> str:
    """Adds result `index` times its weights to %loss{index}, giving the next."""
    loops = ", ".join(f"d{dim}" for dim in range(len(shape_of(type_))))
    whole, scalar = f"affine_map<({loops}) -> ({loops})>", f"affine_map<({loops}) -> ()>"
    kinds = ", ".join('"reduction"' for _ in shape_of(type_))
    return f"""
    %loss{index + 1} = linalg.generic
        {{indexing_maps = [{whole}, {whole}, {scalar}], iterator_types = [{kinds}]}}
        ins(%result#{index}, %weight{index} : {type_}, {type_}) outs(%loss{index} : tensor<f64>) {{
    ^bb0(%value: f64, %weight: f64, %sum: f64):
      %term = arith.mulf %value, %weight : f64
      %next = arith.addf %sum, %term : f64
      linalg.yield %next : f64
    }} -> tensor<f64>"""


class Case:
    """A program whose @main is the loss of @case, with random arguments."""

    def __init__(self, text: str, scratch: Path, flags: list[str]) -> None:
        self.scratch, self.flags, self.random = scratch, flags, random.Random(0)
        module = run("mw-opt", stdin=text)
        signature = re.search(r"func.func @case\((.*)\) -> (.*) \{\n", module)
        assert signature, "a case needs a function @case"
        arguments = re.findall(r"(%arg\d+): (tensor<.*?>|f64)( \{.*?\}(?=, %|$))?", signature[1])
        results = re.findall(r"tensor<.*?>", signature[2])
        names, types, attributes = zip(*arguments, strict=True)
        self.parameters = [f"arg{i}" for i, text in enumerate(attributes) if "mw.param" in text]

        weights = "".join(f", %weight{i}: {type_}" for i, type_ in enumerate(results))
        main = f"""func.func @main({signature[1]}{weights}) -> tensor<f64> {{
    %result:{len(results)} = call @case({", ".join(names)})
        : ({", ".join(types)}) -> ({", ".join(results)})
    %loss0 = arith.constant dense<0.0> : tensor<f64>
    {"".join(weighted_sum(i, type_) for i, type_ in enumerate(results))}
    return %loss{len(results)} : tensor<f64>
  }}
  func.func private @case"""
        (scratch / "case.mlir").write_text(module.replace("func.func @case", main))
        # Arguments between 0 and 1 are in the domain of most functions.
        self.inputs: Tensors = {}
        for index, type_ in enumerate([*types, *results]):
            low = 0.1 if index < len(types) else -0.9
            values = [self.random.uniform(low, 0.9) for _ in range(math.prod(shape_of(type_)))]
            self.inputs[f"arg{index}"] = ("F64", shape_of(type_), values)

    def evaluate(self, inputs: Tensors, *flags: str) -> Tensors:
        given, taken = self.scratch / "inputs", self.scratch / "results"
        tensor_files.write(given, inputs)
        run("mw-run", self.scratch / "case.mlir", "--inputs", given, "--output", taken, *flags)
        return tensor_files.read(taken)

    def loss_along(self, direction: dict[str, list[float]], distance: float) -> float:
        moved = dict(self.inputs)
        for name, steps in direction.items():
            dtype, shape, values = moved[name]
            values = [value + distance * step for value, step in zip(values, steps, strict=True)]
            moved[name] = (dtype, shape, values)
        return self.evaluate(moved)["result0"][2][0]

    def has_slope(self, gradients: dict[str, list[float]]) -> bool:
        direction = {
            name: [self.random.uniform(-1, 1) for _ in values] for name, values in gradients.items()
        }
        slope = sum(
            value * step
            for name, values in gradients.items()
            for value, step in zip(values, direction[name], strict=True)
        )
        rise = self.loss_along(direction, STEP) - self.loss_along(direction, -STEP)
        return math.isclose(rise / (2 * STEP), slope, rel_tol=TOLERANCE, abs_tol=TOLERANCE)

    def check(self) -> None:
        results = self.evaluate(self.inputs, "--grad", "--check", *self.flags)
        gradients = {name: results[f"result{i + 1}"][2] for i, name in enumerate(self.parameters)}
        if not self.has_slope(gradients):
            wrong = [name for name in gradients if not self.has_slope({name: gradients[name]})]
            sys.exit(f"the gradients of {wrong} differ from finite differences")


def main() -> None:
    scratch = Path(sys.argv[2])
    scratch.mkdir(exist_ok=True)
    for number, text in enumerate(Path(sys.argv[1]).read_text().split("// -----\n")):
        print("case", number, flush=True)
        Case(text, scratch, sys.argv[3:]).check()


if __name__ == "__main__":
    main()
