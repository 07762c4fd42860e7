//===- Economy.h - Ways for a step to hold less -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The solver chooses shardings. What else makes a step fit comes in few kinds,
// so the search solves once for each *economy*, and compiles the plans to
// compare them.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_ECONOMY_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_ECONOMY_H

#include "Solver/Problem.h"
#include "Transforms/Plan/AutoShard/Program.h"

namespace mlir::mw::search {

/// What the search assumes that `mw-fit-memory` will do to all layers.
struct Economy {
  /// For all micro-batches, as in the first two stages of ZeRO.
  bool gathersOnce = false, reducesOnce = false;
  bool regathers = false;
  Recomputation recompute = Recomputation::None;
  /// If so, that pass in fact does only as much as it must.
  bool isFlexible = false;

  /// The settings under which a plan for this economy is compiled.
  StepSettings getSettings(StepSettings given, double memoryLimit) const;
};

/// Those that the function's settings allow, from the fastest to the leanest.
SmallVector<Economy> listEconomies(const Program &program);

/// When the backward pass repeats each step under an economy.
class Remakes {
public:
  Remakes(const Program &program, const Economy &economy);

  bool isRemade(const Step &step) const { return times.contains(&step); }
  /// Until when `use` needs its tensor.
  Time getEnd(const Use &use) const;
  /// When `tensor` is dropped between the two passes; possibly never. Of a
  /// parameter, only the gathered copies are.
  meshwright::solver::Interval getGap(const Tensor &tensor) const {
    return gaps.lookup(&tensor);
  }

private:
  DenseMap<const Step *, Time> times;
  DenseMap<const Tensor *, meshwright::solver::Interval> gaps;
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_ECONOMY_H
