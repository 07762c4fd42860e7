//===- Hints.h - Spreading annotations both ways ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_HINTS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_HINTS_H

#include "Transforms/Plan/Propagate/Chooser.h"

namespace mlir::mw::propagation {

/// Extends every tensor's hint as far as the annotations reach.
void spreadHints(Graph &graph, Chooser &chooser);

} // namespace mlir::mw::propagation

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_HINTS_H
