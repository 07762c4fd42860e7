//===- Timeline.h - When each activity of a step runs -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_REPORT_TIMELINE_H
#define MESHWRIGHT_LIB_REPORT_TIMELINE_H

#include "Report/Report.h"

namespace mlir::mw::report {

struct Span {
  const Activity *activity;
  /// All the runs of an activity in a loop make one span.
  double start, end;
  /// The most that is live from the previous span to the end of this one.
  double liveBytes;
};

/// One span for each activity of the report's step, in the same order.
std::vector<Span> layOutTimeline(const Report &report);

} // namespace mlir::mw::report

#endif // MESHWRIGHT_LIB_REPORT_TIMELINE_H
