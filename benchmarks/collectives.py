#!/usr/bin/env python3
"""Holds the presets against timings of nccl-tests, given as lines of JSON.

A line has `gpu`, `op`, `ranks`, `nodes`, the `bytes` of a rank's larger buffer, and
`microseconds`. This prints by what factor the report's estimates are off, from 1 MiB up.
"""

import argparse
import json
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

from harness import print_header, print_row

NODE_SIZE = 8
GROUP = '{"node", "gpu"}'
OPS = {
    "all_gather": f"mw.all_gather %block @mesh [{GROUP}, {{}}] : !block -> !whole",
    "all_reduce": f"mw.all_reduce sum %whole @mesh {GROUP} : !whole",
    "all_to_all": f"mw.all_to_all %whole @mesh concat [{{}}, {GROUP}] split [{GROUP}, {{}}]"
    " : !whole -> !row",
    "reduce_scatter": f"mw.reduce_scatter sum %whole @mesh [{GROUP}, {{}}] : !whole -> !block",
    "send_recv": f"mw.permute %whole @mesh {GROUP} to {GROUP} shift 1 wrap : !whole",
}


def format_module(row: dict[str, Any]) -> str:
    ranks, length = row["ranks"], row["bytes"] // row["ranks"]
    used = ranks // row["nodes"]
    return f"""
!whole = tensor<{ranks}x{length}xi8>
!block = tensor<1x{length}xi8>
!row = tensor<1x{ranks * length}xi8>
mw.mesh @mesh = <["node"={row["nodes"]}, "idle"={NODE_SIZE // used}, "gpu"={used}]>
func.func @main(%whole: !whole, %block: !block) attributes {{mw.partitioned = @mesh}} {{
  {OPS[row["op"]]}
  return
}}
"""


def estimate(rows: list[dict[str, Any]], preset: str, tool: str) -> list[float]:
    flags = "--split-input-file", f"--mw-report=machine={preset} file=/dev/stdout"
    modules = "// -----".join(map(format_module, rows))
    text = subprocess.check_output([tool, *flags, "-o", "/dev/null"], input=modules, text=True)
    reports = json.loads("[" + text.replace("}\n{", "},{") + "]")
    return [report["communication_s"] for report in reports]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--mw-opt", default=str(Path(__file__).parents[1] / "build/bin/mw-opt"))
    options = parser.parse_args()
    groups = defaultdict(list)
    for row in map(json.loads, options.rows.read_text().splitlines()):
        # The presets have InfiniBand.
        if row["bytes"] >= 1 << 20 and "EFA" not in (row["network"] or ""):
            place = "across nodes" if row["nodes"] > 1 else "inside a node"
            groups[row["gpu"].partition("-")[0].lower(), place].append(row)

    print_header("Collectives", "Rows", "Median factor", "Worst")
    for (preset, place), rows in sorted(groups.items()):
        pairs = zip(estimate(rows, preset, options.mw_opt), rows, strict=True)
        ratios = (1e6 * seconds / row["microseconds"] for seconds, row in pairs)
        factors = [max(ratio, 1 / ratio) for ratio in ratios]
        figures = f"{statistics.median(factors):.2f}", f"{max(factors):.2f}"
        print_row(f"{preset}, {place}", len(rows), *figures)


if __name__ == "__main__":
    main()
