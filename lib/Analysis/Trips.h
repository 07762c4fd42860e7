//===- Trips.h - How often code runs ----------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_TRIPS_H
#define MESHWRIGHT_LIB_ANALYSIS_TRIPS_H

#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::mw {

/// What estimates take for a number of trips that only a run can tell.
constexpr double assumedTrips = 1;

/// How often the regions of `op` run when it does: once, unless it is a loop.
double getTripCount(Operation *op, double ifUnknown = assumedTrips);

/// How often `block` runs in a call of its function that takes every branch.
double getRunCount(Block *block, double unknownTrips = assumedTrips);

/// The regions that a constant condition does not rule out.
SmallVector<Region *> getPossibleBranches(RegionBranchOpInterface op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_TRIPS_H
