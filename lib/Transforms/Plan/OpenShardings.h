//===- OpenShardings.h - Removes annotations --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_OPENSHARDINGS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_OPENSHARDINGS_H

#include "mlir/IR/Operation.h"

namespace mlir::mw {

/// Removes each constraint, reshard and `mw.sharding` in `root`. Chunks, ties
/// and manual regions stay, and so do functions that are partitioned.
void openShardings(Operation *root);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_OPENSHARDINGS_H
