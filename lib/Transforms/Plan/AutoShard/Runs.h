//===- Runs.h - How much each block counts ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_RUNS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_RUNS_H

#include "Transforms/Plan/AutoShard/Backward.h"

namespace mlir::mw::search {

/// The report counts each trip of a loop, and the slowest branch of a
/// conditional. The solver can only add, so it gets a weighted mean of the
/// branches. That is never more than the slowest, so its bound holds.
class Runs {
public:
  Runs() = default;
  /// The branches with the most flops get the most weight.
  Runs(const Graph &graph, FunctionOpInterface function,
       const Backward &backward);

  struct OfBlock {
    /// How often it runs, if the branches around it are taken.
    double count = 1;
    /// The product of their weights, and the innermost of them or null.
    double weight = 1;
    Region *branch = nullptr;
  };
  OfBlock get(Block *block) const { return regions.lookup(block->getParent()); }

  /// The step's time, given what is spent directly in each branch, and outside
  /// all under a null key.
  double getTotal(DenseMap<Region *, double> seconds) const;

private:
  DenseMap<Region *, OfBlock> regions;
  /// Outer ones first.
  SmallVector<Operation *> conditionals;
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_RUNS_H
