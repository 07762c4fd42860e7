//===- Timeline.cpp - When each activity of a step runs -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Report.h"
#include "meshwright/Dialect/AsyncOps.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::report;

/// The op at which the device stops computing until `collective` is done.
static Operation *getWaitingOp(Operation *collective) {
  auto start = dyn_cast<StartOp>(collective->getParentOp());
  return start ? start.getWait() : collective;
}

std::vector<Span> report::layOutTimeline(const Report &report) {
  std::vector<Span> spans;
  double computeFree = 0, networkFree = 0, liveBytes = 0;
  DenseMap<Operation *, double> waits;
  ArrayRef<Activity> remaining = report.step.activities;

  report.function->walk<WalkOrder::PreOrder>([&](Operation *op) {
    liveBytes = std::max(liveBytes, report.memory.bytesDuring.lookup(op));
    if (!remaining.empty() && remaining.front().op == op) {
      const Activity &activity = remaining.consume_front();
      double &lane = activity.traffic ? networkFree : computeFree;
      double start = std::max(lane, computeFree);
      lane = start + activity.count * activity.seconds;
      if (activity.traffic)
        waits[getWaitingOp(op)] = lane;
      spans.push_back({&activity, start, lane, liveBytes});
      // Memory is known only for the function's own ops, so the rest of a loop
      // keeps the loop's figure.
      Operation *parent = op->getParentOp();
      if (isa<StartOp>(parent))
        parent = parent->getParentOp();
      if (parent == report.function)
        liveBytes = 0;
    }
    computeFree = std::max(computeFree, waits.lookup(op));
  });
  if (!spans.empty())
    spans.back().liveBytes = std::max(spans.back().liveBytes, liveBytes);
  return spans;
}
