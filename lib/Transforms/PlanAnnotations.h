//===- PlanAnnotations.h - A plan file's mesh and shardings -----*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLANANNOTATIONS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLANANNOTATIONS_H

#include "Sharding/PlanFile.h"
#include "mlir/Pass/Pass.h"

namespace mlir::mw {

/// Checks that `plan` is for a module's `@main`, and gives that the plan's mesh
/// and the shardings of its arguments in place of the module's annotations.
std::unique_ptr<Pass> createAnnotateFromPlan(meshwright::PlanFile plan);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLANANNOTATIONS_H
