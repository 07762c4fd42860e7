#!/usr/bin/env python3
"""Times searches that have many reshards to plan, or many meshes to compare.

Each is set beside the same pipeline without a search, and runs on one thread and on all.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Meshwright, print_header, print_row

ROUNDS = 3
TRANSFORMER = Path(__file__).parents[1] / "test/Transforms/Plan/AutoShard/Inputs/transformer.py"
PRODUCT_ON_SIX_AXES = """
mw.mesh @mesh = <["a"=2, "b"=2, "c"=2, "d"=2, "e"=2, "f"=2]>
!t = tensor<64x512x512xf32>
func.func @main(
    %x: !t {mw.sharding = #mw.sharding<@mesh, [{"a", "b"}, {"c", "d"}, {"e", "f"}]>},
    %y: !t {mw.sharding = #mw.sharding<@mesh, [{"f", "c"}, {"e", "a"}, {"b", "d"}]>})
    -> (!t {mw.sharding = #mw.sharding<@mesh, [{"d", "e"}, {"b", "f"}, {"c", "a"}]>}) {
  %zeros = arith.constant dense<0.0> : !t
  %0 = linalg.batch_matmul ins(%x, %y : !t, !t) outs(%zeros : !t) -> !t
  return %0 : !t
}
"""


def make_transformer(flags: str) -> str:
    return subprocess.check_output([sys.executable, TRANSFORMER, *flags.split()], text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mw-opt", type=Path, default=Path("build/bin/mw-opt"))
    tool = parser.parse_args().mw_opt

    odd = make_transformer("--layers 1 --batch 12 --mesh x=3 y=5 z=7 --data x")
    bare = make_transformer("--layers 4 --batch 64")
    flat = make_transformer("--layers 4 --batch 64 --mesh x=64 --data x")
    cases = (
        ("A layer on 3 x 5 x 7", odd, "grad", odd, "auto"),
        ("A product on six axes", PRODUCT_ON_SIX_AXES, "", PRODUCT_ON_SIX_AXES, "auto"),
        ("Four layers, `devices=64`", flat, "grad", bare, "devices=64"),
    )
    print_header("Program", "No search", "Search, one thread", "Ratio", "All threads", "Speed-up")
    with tempfile.TemporaryDirectory() as scratch:
        meshwright = Meshwright(tool, Path(scratch))
        for name, annotated, options, program, search in cases:
            searching = f"--mw-pipeline={options} {search}"
            runs = (
                (annotated, f"--mw-pipeline={options}"),
                (program, searching, "--mlir-disable-threading"),
                (program, searching),
            )
            rounds = [[meshwright.run(*run)[0] for run in runs] for _ in range(ROUNDS)]
            plain, one, every = map(statistics.median, zip(*rounds, strict=True))
            print_row(
                name,
                f"{plain:.2f} s",
                f"{one:.2f} s",
                f"{one / plain:.0f}",
                f"{every:.2f} s",
                f"{one / every:.1f}",
            )


if __name__ == "__main__":
    main()
