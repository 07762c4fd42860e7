//===- Simulator.h - A step, played on its streams --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_SIMULATOR_H
#define MESHWRIGHT_LIB_ANALYSIS_SIMULATOR_H

#include "Analysis/StepCost.h"

namespace mlir::mw {

/// A stretch of time on a device's compute stream, or on one that sends.
struct Event {
  enum Kind : uint8_t {
    Kernel,
    Collective,
    /// The trips of a loop after its first.
    Repeats,
    /// The optimizer's update, which has no op.
    Update,
  };
  Kind kind;
  Operation *op;
  double start, end;
};

struct Simulation {
  double seconds = 0;
  /// The part of that in which the device waits for collectives, or loses speed
  /// to them.
  double exposedSeconds = 0;
  /// In program order.
  std::vector<Event> events;
};

/// Plays one call of the partitioned `function`, as `Streams` describes. `step`
/// is what `estimateStep` gives for it.
Simulation simulateStep(FunctionOpInterface function,
                        const meshwright::Machine &machine,
                        const StepCost &step);

inline Simulation simulateStep(FunctionOpInterface function,
                               const meshwright::Machine &machine) {
  return simulateStep(function, machine, estimateStep(function, machine));
}

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_SIMULATOR_H
