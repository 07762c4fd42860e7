//===- Objective.h - The time and memory of each choice ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_OBJECTIVE_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_OBJECTIVE_H

#include "Transforms/Plan/AutoShard/Economy.h"
#include "Transforms/Plan/AutoShard/Space.h"

namespace mlir::mw::search {

struct Objective {
  /// In seconds and bytes, with unlimited capacities. Its last time is not one
  /// of the program's, but holds the stored parameters.
  meshwright::solver::Problem problem;
  struct Place {
    Runs::OfBlock runs;
    /// Whether computation may hide the cost, as it does a weight's gather.
    bool mayHide;
  };
  /// For each of its costs, where that is spent.
  std::vector<Place> places;
  /// The share of such a cost that the problem counts.
  double exposure = 1;

  void setExposure(double share);

  /// The time if nothing overlaps. Unlike the problem's cost, this counts the
  /// slowest of several branches.
  double getSeconds(const Assignment &choices, const Runs &runs) const;

  /// What the problem's cost leaves out of that as hidden.
  double getHiddenSeconds(const Assignment &choices) const;
};

/// Gives up if that takes more planning work than `maxPlans`.
std::optional<Objective> buildObjective(Space &space,
                                        const meshwright::Machine &machine,
                                        const Economy &economy,
                                        double maxPlans);

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_OBJECTIVE_H
