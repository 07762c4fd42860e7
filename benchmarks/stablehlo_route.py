"""Takes a model from StableHLO through `mw-opt` to XLA, and compares that with XLA's own plan."""

import json
import math
import statistics
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend import backend

import lowering
import models
from harness import Meshwright, print_header, print_row
from xla_cost import COUNTABLE, hlo_cost, measure_xla


@dataclass
class Partitioned:
    report: Any
    executable: Any

    def count_bytes(self) -> int:
        """What a device sends in the module that XLA has compiled."""
        return hlo_cost(self.executable.hlo_modules()[0].to_string(), credits=False).bytes_sent

    def run(self, inputs: list[jax.Array], shardings: list[Any], shapes: list[Any]) -> list[Any]:
        outputs = self.executable.execute_sharded(inputs).disassemble_into_single_device_arrays()
        return list(map(jax.make_array_from_single_device_arrays, shapes, shardings, outputs))


def partition(
    meshwright: Meshwright, lowered: Any, options: str = "", flags: Any = COUNTABLE
) -> Partitioned:
    """Gives XLA what `mw-opt` prints, as it is."""
    report, output = meshwright.scratch / "report.json", meshwright.scratch / "device.mlir"
    meshwright.run(
        lowering.to_generic(lowered),
        f"--mw-stablehlo-pipeline={options}",
        f"--mw-report=file={report}",
        output=output,
    )
    count = lowered.compiler_ir().operation.attributes["mhlo.num_partitions"].value
    settings = backend.get_compile_options(
        1, count, np.arange(count)[None], env_options_overrides=dict(flags)
    )
    executable = backend.get_backend().compile_and_load(
        output.read_text(), jax.devices()[:count], settings
    )
    return Partitioned(json.loads(report.read_text()), executable)


def find_error(case: models.Case, lowered: Any, ours: Partitioned) -> float:
    """The largest difference from JAX's results, over the largest magnitude of each."""
    rng, compiled = np.random.default_rng(0), lowered.compile()
    inputs = [models.make_input(rng, arg) for arg in case.args.values()]
    inputs = jax.device_put(inputs, list(compiled.input_shardings[0]))
    expected = jax.tree.leaves(compiled(*inputs))
    actual = ours.run(inputs, [e.sharding for e in expected], [e.shape for e in expected])
    differences = [
        np.abs(shard.data - np.asarray(want)[shard.index]).max() / np.abs(np.asarray(want)).max()
        for got, want in zip(actual, expected, strict=True)
        for shard in got.addressable_shards
    ]
    return float(np.max(differences))


def get_peak(stats: Any) -> int:
    held = stats.argument_size_in_bytes + stats.output_size_in_bytes + stats.temp_size_in_bytes
    return int(held - stats.alias_size_in_bytes)


def compare_stablehlo(meshwright: Meshwright, cases: dict[str, models.Case]) -> None:
    print_header(
        "Model", "Program", "Bytes", "Of the report's", "Of XLA's", "Peak of XLA's", "Error"
    )
    ratios = []
    for name, case in cases.items():
        if math.prod(case.mesh.values()) > lowering.MAX_DEVICES:
            continue
        is_small = name in models.RUNNABLE
        for program in ("forward", "train") if is_small else ("train",):
            lowered = lowering.lower(case, program)
            ours = partition(meshwright, lowered)
            sent = ours.count_bytes()
            ratio = sent / measure_xla(lowered).bytes_sent
            ratios += [ratio] if is_small and program == "train" else []
            # Memory is that of XLA's whole pipeline, with nothing turned off.
            peak = get_peak(
                partition(meshwright, lowered, flags={}).executable.get_compiled_memory_stats()
            )
            print_row(
                f"`{name}`",
                program,
                f"{sent:,}",
                f"{sent / ours.report['bytes_sent']:.3f}",
                f"{ratio:.2f}",
                f"{peak / get_peak(lowered.compile().memory_analysis()):.2f}",
                f"{find_error(case, lowered, ours):.0e}" if is_small else "not run",
            )
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\nTraining traffic of the small models, geometric mean: {mean:.3f} of XLA's")
