//===- Import.td - Importing frameworks' IR ----------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_IMPORT_TD
#define MESHWRIGHT_TRANSFORMS_IMPORT_TD

include "mlir/Pass/PassBase.td"

def Import : Pass<"mw-import", "::mlir::ModuleOp"> {
  let summary = "Replaces what JAX and PyTorch leave beside Linalg";
  let description = [{
    Takes the output of StableHLO's `stablehlo-legalize-to-linalg` or of
    torch-mlir's `linalg-on-tensors`, printed in generic form. A module with
    nothing of theirs stays as it is.

    | From | To |
    | --- | --- |
    | `sdy` meshes, shardings, constraints and reshards | Those of `mw`. One on a mesh without axes is dropped. |
    | `sdy.manual_computation`, with StableHLO's collectives | `mw.manual`, with those of `mw` |
    | `stablehlo.while`, `case`, `if` | `scf.for` if the trips can be counted, else `scf.while`; `scf.index_switch` |
    | `stablehlo.optimization_barrier` | `mw.barrier` |
    | `stablehlo.scatter`, `select_and_scatter`, `tm_tensor.scatter` | `mw.scatter` |
    | `stablehlo.sort`, `tm_tensor.sort` | A sorting network of lookups |
    | `stablehlo.dot_general`, `tm_tensor.attention`, `tm_tensor.scan` | Linalg |
    | Unsigned tensors | Signless ones, except in a public signature |

    Any other op of those dialects is an error. Calls are inlined, and functions
    are marked `mw.imported`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::mw::MWDialect",
    "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}

#endif // MESHWRIGHT_TRANSFORMS_IMPORT_TD
