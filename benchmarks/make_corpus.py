"""Writes the corpus of test/Corpus: each model as JAX lowers it, with JAX's and XLA's figures."""

import argparse
import dataclasses
import json
import lzma
from pathlib import Path

import jax
import numpy as np
from jax.sharding import AxisType, Mesh
from safetensors.numpy import save_file

import lowering
import models
from xla_cost import measure_xla

CASES = models.RUNNABLE | {"llama_8b": models.LARGE["llama_8b"]}


def write_tensors(folder: Path, case: models.Case) -> None:
    rng = np.random.default_rng(0)
    inputs = {name: models.make_input(rng, arg) for name, arg in case.args.items()}
    params = {name: inputs[name] for name, arg in case.args.items() if arg.param}
    step = jax.jit(jax.value_and_grad(lambda params, rest: case.loss(rest | params)))
    rank = len(case.mesh)
    one_device = np.reshape(jax.devices()[:1], (1,) * rank)
    with jax.set_mesh(Mesh(one_device, tuple(case.mesh), (AxisType.Auto,) * rank)):
        loss, gradients = step(params, inputs)
    results = [loss, *(gradients[name] for name in params)]
    save_file(inputs, folder / "inputs.safetensors")
    expected = {f"result{index}": np.asarray(result) for index, result in enumerate(results)}
    save_file(expected, folder / "expected.safetensors")


def write_case(folder: Path, case: models.Case, is_runnable: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    facts = {"about": case.about, "mesh": case.mesh, "jax": jax.__version__}
    for program in ("forward", "train"):
        lowered = lowering.lower(case, program)
        facts[program] = dataclasses.asdict(measure_xla(lowered))
        text = lowering.to_linalg(lowered, case)
        if "stablehlo." in text:
            continue
        if is_runnable:
            (folder / f"{program}.mlir").write_text(text)
        else:
            (folder / f"{program}.mlir.xz").write_bytes(lzma.compress(text.encode()))
    (folder / "xla.json").write_text(json.dumps(facts, indent=1) + "\n")
    if is_runnable:
        write_tensors(folder, case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help=f"default: all of {', '.join(CASES)}")
    options = parser.parse_args()
    if unknown := set(options.models) - set(CASES):
        parser.error(f"unknown model: {', '.join(sorted(unknown))}")
    for name in options.models or CASES:
        write_case(options.folder / name, CASES[name](), name in models.RUNNABLE)


if __name__ == "__main__":
    main()
