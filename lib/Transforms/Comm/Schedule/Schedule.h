//===- Schedule.h - When collectives run ------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMM_SCHEDULE_SCHEDULE_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMM_SCHEDULE_SCHEDULE_H

#include "Analysis/Streams.h"
#include "Transforms/Comm/Schedule/BlockGraph.h"
#include "meshwright/Dialect/AsyncOps.h"

namespace mlir::mw {

/// Collectives that start together.
struct Launch {
  SmallVector<Operation *> collectives;
  /// Whether a heavy op runs between its start and its wait.
  bool isOverlapped = false;
};

/// A new order for the ops of a block.
struct Schedule {
  struct Step {
    enum Kind : uint8_t { Run, Start, Wait } kind;
    /// A node of the graph to run, or a launch to start or wait for.
    unsigned index;
  };

  std::vector<Step> steps;
  std::vector<Launch> launches;
};

/// See `mw-schedule-comm` for the limits.
Schedule findSchedule(const BlockGraph &graph, Streams streams,
                      double bucketBytes, double overlapBytes);

/// Moves `collectives` into a new start, and returns the wait that follows it.
WaitOp buildLaunch(OpBuilder builder, ArrayRef<Operation *> collectives);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMM_SCHEDULE_SCHEDULE_H
