//===- Trial.h - Compiles a plan to measure it ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_TRIAL_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_TRIAL_H

#include "meshwright/Sharding/Machine.h"
#include "meshwright/Transforms/Plan.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw::search {

/// What the search of one function goes by.
struct Options : AutoShardOptions {
  const LaterPhases &later;
};

/// The passes that a trial runs before it measures memory.
void buildTrialPipeline(OpPassManager &pm, const Options &options);

/// What a step takes on one device, as the report counts it.
struct Footprint {
  /// With the optimizer's state, and without what overlap adds.
  double peakBytes = 0;
  double parameterBytes = 0, stateBytes = 0;
  /// Without overlap, and as simulated.
  double estimatedSeconds = 0, seconds = 0;
  /// What overlap takes off the time of its collectives.
  double hiddenSeconds = 0;
};

/// Partitions the module of `function`, which must be a copy.
FailureOr<Footprint> compileTrial(FunctionOpInterface function,
                                  const meshwright::Machine &machine,
                                  const Options &options);

/// Leaves the module of `function`, also a copy, as `mw-propagate` shards it.
/// Fails silently.
FailureOr<Footprint> propagateTrial(FunctionOpInterface function,
                                    const meshwright::Machine &machine,
                                    const Options &options);

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_TRIAL_H
