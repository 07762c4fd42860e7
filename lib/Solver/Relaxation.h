//===- Relaxation.h - Solves with memory at a price -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_RELAXATION_H
#define MESHWRIGHT_LIB_SOLVER_RELAXATION_H

#include "Solver/MessagePassing.h"

#include <random>

namespace meshwright::solver {

/// What is known of a problem once memory has a price in place of a limit.
struct Relaxation {
  /// No assignment costs less, memory included, unless it reaches the cutoff.
  double bound;
  /// A cheap assignment; empty if the bound reaches the cutoff.
  Assignment choices;
};

/// Also takes from `domains` the choices that cannot stay below `cutoff`. If
/// `start` is not empty, it is an assignment that may be worth improving.
/// Resumes from `saved` unless that is null, and replaces it.
Relaxation relax(const Problem &problem, Domains &domains,
                 std::span<const double> usagePrices, double cutoff,
                 const Assignment &start,
                 std::shared_ptr<const SavedMessages> &saved,
                 std::minstd_rand &random, Work &work);

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_RELAXATION_H
