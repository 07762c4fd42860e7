"""Compares the plans that the search finds with the hand-written ones."""

import lowering
import models
from harness import Meshwright, print_header, print_row
from unannotate import keep_data_shardings


def llama_8b_on_two_axes() -> models.Case:
    about, mesh = "Llama 3 8B on 16 x 4", {"dp": 16, "tp": 4}
    return models.llama(
        about, mesh, batch_axes="dp", fsdp="dp", tp="tp", seq="tp", **models.LLAMA_8B
    )


def compare_search(meshwright: Meshwright, cases: dict[str, models.Case]) -> None:
    print_header("Model", "Mesh", "Step time", "Peak", "Estimate", "Gap", "Search", "Memory")
    runs = list(cases.items())
    if "llama_8b" in cases:
        runs.append(("llama_8b", llama_8b_on_two_axes()))
    for name, case in runs:
        program = lowering.to_linalg(lowering.lower(case, "forward"), case)
        by_hand = meshwright.report(program, "grad")
        bare = keep_data_shardings(program)
        options = f"grad memory-limit={int(1.05 * by_hand['peak_bytes'])}"
        passes = "--mw-prepare", "--mw-raise-attention", f"--mw-auto-shard={options}"
        seconds, memory, _ = meshwright.run(bare, *passes)
        found = meshwright.report(bare, f"auto {options}")
        print_row(
            f"`{name}`",
            " x ".join(map(str, case.mesh.values())),
            f"{found['simulated_step_s'] / by_hand['simulated_step_s']:.2f}",
            f"{found['peak_bytes'] / by_hand['peak_bytes']:.2f}",
            f"{found['search_estimate_s'] / found['estimated_step_s']:.3f}",
            f"{found['search_gap']:.1%}",
            f"{seconds:.1f} s",
            f"{memory / 1e6:.0f} MB",
        )
