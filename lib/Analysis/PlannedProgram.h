//===- PlannedProgram.h - The program behind an exported one ----*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_PLANNEDPROGRAM_H
#define MESHWRIGHT_LIB_ANALYSIS_PLANNEDPROGRAM_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::mw {

/// An export leaves none of our ops in its module. It keeps them in this
/// analysis, so that a report can follow it as it follows `mw-pipeline`.
struct PlannedProgram {
  explicit PlannedProgram(Operation *) {}

  OwningOpRef<ModuleOp> module;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_PLANNEDPROGRAM_H
