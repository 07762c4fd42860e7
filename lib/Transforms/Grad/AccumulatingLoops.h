//===- AccumulatingLoops.h - Both passes in each trip -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_GRAD_ACCUMULATINGLOOPS_H
#define MESHWRIGHT_LIB_TRANSFORMS_GRAD_ACCUMULATINGLOOPS_H

#include "Transforms/Common/Sweep.h"

namespace mlir::mw {

/// The rule for loops that are marked `mw.accumulates`. The ordinary one runs
/// the loop, and then each trip again with its backward pass. But if the loss
/// is linear in the sums, their cotangents are known beforehand, and one loop
/// does. `active` must outlive the rule.
SpecialRule getAccumulatingLoopRule(const DenseSet<Value> &active);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_GRAD_ACCUMULATINGLOOPS_H
