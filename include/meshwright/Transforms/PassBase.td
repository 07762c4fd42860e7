//===- PassBase.td - What the passes share -----------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_PASSBASE_TD
#define MESHWRIGHT_TRANSFORMS_PASSBASE_TD

include "mlir/Pass/PassBase.td"

class MW_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::mw::MWDialect"];
}

// For a pass that builds ops on tensors.
defvar tensorDialects = [
  "::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
  "::mlir::math::MathDialect", "::mlir::mw::MWDialect",
  "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];

defvar memoryOptions = [
  Option<"memoryLimit", "memory-limit", "uint64_t", "noMemoryLimit",
         "The most bytes that a device may hold at once">,
  Option<"optimizerState", "optimizer-state", "double", "0",
         "The optimizer's state, as a multiple of the parameters' bytes, which "
         "counts towards the limit">];

#endif // MESHWRIGHT_TRANSFORMS_PASSBASE_TD
