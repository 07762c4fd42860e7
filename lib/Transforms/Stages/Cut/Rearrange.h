//===- Rearrange.h - Turns an assignment into passes ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_REARRANGE_H
#define MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_REARRANGE_H

#include "Dialect/StageSettings.h"
#include "Transforms/Stages/Cut/Copies.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::mw::stages {

struct Home {
  int64_t stage;
  bool isBackward;
};

/// The ops of a loop's body that one stage owns. All others are copied.
using Homes = DenseMap<Operation *, Home>;

/// Gives each stage that adds to a weight's gradient a total of its own, and
/// adds those up after the loop. Returns the loop that replaces `loop`.
scf::ForOp separateTiedSums(scf::ForOp loop, Homes &homes);

/// Sorts the body of `loop` into the passes of the stages, between their
/// markers.
LogicalResult rearrange(scf::ForOp loop, const Homes &homes,
                        const Copies &copies, const StageSettings &settings,
                        bool hasBackward);

} // namespace mlir::mw::stages

#endif // MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_REARRANGE_H
