//===- Profile.h - What each position of a model costs ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_PROFILE_H
#define MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_PROFILE_H

#include "Transforms/Stages/Cut/Positions.h"
#include "meshwright/Schedules/Player.h"
#include "meshwright/Sharding/Machine.h"

namespace mlir::mw::stages {

/// A model as the choice of cuts sees it. Cut `c` lies just before position
/// `c`.
struct Profile {
  struct Cut {
    /// The sum over all positions before it, and the transfer at it.
    pipeline::StageCost before;
    /// The products before it.
    size_t numProducts = 0;
    /// The tensors that would cross it, in both passes.
    int64_t numCrossing = 0;

    /// A tensor that cannot be sent counts as this many.
    static constexpr int64_t prohibitive = 1 << 20;
    bool isPossible() const { return numCrossing < prohibitive; }
  };

  /// One for each position, and one for the end.
  std::vector<Cut> cuts;
  /// The cuts that the program asks for, in order.
  SmallVector<size_t> pinned;
  double memoryLimit = 0;

  pipeline::StageCost getCost(size_t begin, size_t end) const;
};

Profile measure(FunctionOpInterface function, Operation *forwardEnd,
                const Positions &positions, const Copies &copies,
                const meshwright::Machine &machine);

/// Returns where each stage begins, and then the end. There must be no more
/// pinned cuts than the stages leave room for.
SmallVector<size_t> balance(const Profile &profile,
                            const StageSettings &settings, bool hasBackward);

} // namespace mlir::mw::stages

#endif // MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_PROFILE_H
