//===- Timeline.cpp - One step over time ----------------------------------===//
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

std::vector<Span> report::layOutTimeline(const Report &report) {
  const MemoryUse &memory = report.memory;
  std::vector<Span> spans;
  for (const Event &event : report.simulation.events) {
    Span span{event, 0, memory.argumentBytes + memory.stateBytes};
    if (Operation *op = event.op) {
      span.flops = getWork(op).flops;
      // Of a pipeline's passes, only the most that they hold is known.
      span.liveBytes = memory.bytesDuring.lookup_or(
          isa<StartOp>(op->getParentOp()) ? op->getParentOp() : op,
          memory.peakBytes);
    }
    auto isLight = [](const Span &each) {
      return each.event.kind == Event::Kernel && each.flops == 0;
    };
    if (spans.empty() || !isLight(span) || !isLight(spans.back()) ||
        spans.back().event.end < event.start) {
      spans.push_back(span);
      continue;
    }
    spans.back().event.end = event.end;
    spans.back().liveBytes = std::max(spans.back().liveBytes, span.liveBytes);
  }
  return spans;
}
