//===- StepCost.h - The cost of one device's program ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_STEPCOST_H
#define MESHWRIGHT_LIB_ANALYSIS_STEPCOST_H

#include "Analysis/OpCosts.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// An op that takes time: a collective, a message, or a part of a kernel.
struct Activity {
  Operation *op;
  /// How often it runs in a step. The other figures are for one run.
  double count = 1;
  meshwright::KernelWork work = {};
  std::optional<Traffic> traffic = std::nullopt;
  double seconds = 0;
};

/// Something that only a run can tell, and what was assumed in its place.
struct Assumption {
  Operation *op;
  StringRef text;
};

struct StepCost {
  /// In program order.
  std::vector<Activity> activities;
  SmallVector<Assumption, 0> assumptions;

  /// The total of the device that sends most.
  double bytesSent = 0;
  double matmulFlops = 0;
  double launches = 0;
  double computeSeconds = 0;
  double commSeconds = 0;
  /// The optimizer's update, if `mw.step` describes one.
  double updateSeconds = 0;
  /// What a rank of a pipeline waits for the others.
  double idleSeconds = 0;

  /// The time of the step if nothing overlaps.
  double getSeconds() const {
    return computeSeconds + commSeconds + updateSeconds + idleSeconds;
  }
};

/// Prices one call of the partitioned `function`.
StepCost estimateStep(FunctionOpInterface function,
                      const meshwright::Machine &machine);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_STEPCOST_H
