//===- Prices.h - Lagrange multipliers for memory ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_PRICES_H
#define MESHWRIGHT_LIB_SOLVER_PRICES_H

#include "Solver/Problem.h"

namespace meshwright::solver {

/// A price for memory at the few times where it runs short. Each is multiplied
/// or divided by a step that shrinks when its direction turns, so that the
/// units of cost and memory do not matter.
class Prices {
public:
  explicit Prices(const Problem &problem) : problem(&problem) {}

  /// What a unit of each usage costs.
  std::vector<double> getUsagePrices() const;

  /// The worth of all capacity, by which priced costs exceed a lower bound.
  double getCredit() const;

  /// Adapts to the profile of the best assignment at these prices, which has
  /// the given cost. Returns false once that changes too little to matter.
  bool update(std::span<const double> profile, double cost);

  /// Lets the prices move again, for a problem that has changed a little.
  void loosen();

private:
  struct Point {
    uint32_t time;
    double price;
    /// The logarithm of the last factor, and so its direction.
    double step;
  };

  const Problem *problem;
  std::vector<Point> points;
};

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_PRICES_H
