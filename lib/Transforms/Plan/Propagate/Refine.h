//===- Refine.h - Improving a plan a region at a time -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_REFINE_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_REFINE_H

#include "Transforms/Plan/Propagate/Graph.h"
#include "meshwright/Sharding/CostModel.h"

namespace mlir::mw::propagation {

/// Changes the splits of steps that no annotation decides, and the layouts of
/// their results, while that lowers the bytes sent.
void refineSplits(Graph &graph, meshwright::CostModel &costs,
                  bool withGradients);

} // namespace mlir::mw::propagation

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_REFINE_H
