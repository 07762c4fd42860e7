//===- Report.h - What the report says, and its formats ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_REPORT_REPORT_H
#define MESHWRIGHT_LIB_REPORT_REPORT_H

#include "Analysis/PeakMemory.h"
#include "Analysis/StepCost.h"

namespace mlir::mw::report {

struct Report {
  FunctionOpInterface function;
  MeshOp mesh;
  std::string machineName;
  meshwright::Machine machine;
  StepCost step;
  MemoryUse memory;

  auto getCollectives() const {
    return llvm::make_filter_range(step.activities, [](const Activity &entry) {
      return entry.traffic.has_value();
    });
  }
};

/// For example `file.mlir:3:8`, or `an unknown place`.
std::string describePlace(Location loc);

void printTable(const Report &report, raw_ostream &os);
void printJson(const Report &report, raw_ostream &os);

} // namespace mlir::mw::report

#endif // MESHWRIGHT_LIB_REPORT_REPORT_H
