//===- Layouts.td - Parallel layouts -----------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_LAYOUTS_TD
#define MESHWRIGHT_TRANSFORMS_LAYOUTS_TD

include "mlir/Pass/PassBase.td"

class LayoutPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

def EmulateManual : LayoutPass<"mw-emulate-manual"> {
  let summary = "Runs the devices of each manual region in turn, on one device";
  let description = [{
    Gives `mw.manual` its meaning in the unsharded program. A value that differs
    between devices becomes a tensor with a row for each, an op becomes a loop
    over them, and a collective reads other rows. No comm action is needed for
    the result's gradient, so it is an independent check of them.

    Values that differ must have a static shape with elements, and all devices
    must take the same path to a collective.
  }];
}

#endif // MESHWRIGHT_TRANSFORMS_LAYOUTS_TD
