//===- Origins.h - Where each axis came from --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_ORIGINS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_ORIGINS_H

#include "Transforms/Plan/Propagate/Graph.h"

namespace mlir::mw::propagation {

/// Puts a `#mw.decision` on the location of each tensor in `graph` that is no
/// constant. All layouts must be decided; how they were does not matter.
void recordDecisions(const Graph &graph, FunctionOpInterface function,
                     MeshOp mesh);

} // namespace mlir::mw::propagation

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_ORIGINS_H
