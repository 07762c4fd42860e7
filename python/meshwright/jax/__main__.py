"""Prints a file of StableHLO in the generic form that `mw-opt` reads."""

import argparse
import sys

from jax.interpreters import mlir
from jaxlib.mlir import ir

from ._mlir import ForeignModule


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m meshwright.jax", description=__doc__)
    parser.add_argument("file", help="StableHLO as text or as MLIR's bytecode")
    path = parser.parse_args().file
    try:
        with mlir.make_ir_context():
            print(ForeignModule(ir.Module.parseFile(path)).get_text())
    except ir.MLIRError as error:
        sys.exit(f"{parser.prog}: error: {error}")


if __name__ == "__main__":
    main()
