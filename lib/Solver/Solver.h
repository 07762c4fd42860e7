//===- Solver.h - Finds a plan and a lower bound ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_SOLVER_H
#define MESHWRIGHT_LIB_SOLVER_SOLVER_H

#include "Solver/Network.h"

#include <functional>

namespace meshwright::solver {

struct Solution {
  /// If none was found that fits, the one that comes closest. Empty if all that
  /// were found are forbidden.
  Assignment choices;
  double cost = forbidden;
  /// The largest share of its capacity that any time takes.
  double load = forbidden;
  /// No assignment that fits costs less.
  double bound = 0;
  Work work = 0;

  bool fits() const { return load <= 1; }
  /// The share of the cost that a better assignment could save at most.
  double getGap() const { return cost > 0 ? 1 - bound / cost : 0; }
};

/// A core gets through about a billion units of work in a second.
struct Options {
  /// The search ends here, as soon as it has any assignment.
  Work maxWork = 20'000'000'000;
  /// It ends here already if the gap is at most `goodGap`. Small problems are
  /// solved exactly before that.
  Work minWork = 200'000'000;
  double goodGap = 0.005;
  /// If not empty, an assignment to improve on.
  Assignment start;
  /// Called at every step.
  std::function<void(const Solution &)> onProgress;
};

/// Branch and bound, with memory priced by Lagrange multipliers. The result
/// depends on nothing but the arguments.
Solution solve(const Problem &problem, const Options &options = {});

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_SOLVER_H
