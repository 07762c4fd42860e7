//===- Network.h - Costs with no memory limit -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_NETWORK_H
#define MESHWRIGHT_LIB_SOLVER_NETWORK_H

#include "Solver/Problem.h"

namespace meshwright::solver {

/// Counts the table entries that the solver visits. Unlike a clock, it ends a
/// search at the same point on every machine.
using Work = uint64_t;

/// What handling a table costs apart from its entries.
constexpr Work tableOverhead = 100;

/// A sum of dense tables over single variables and over distinct pairs.
struct Network {
  struct Edge {
    /// `first` is the lower.
    Variable first, second;
    /// A row for each choice of `first`. Equal edges share it, so that a large
    /// network still fits in the processor's cache.
    Table costs;
  };

  /// `problem` with only the choices in `domains`, numbered anew. Each usage
  /// counts as a cost, times its entry of `usagePrices`.
  static Network build(const Problem &problem, const Domains &domains,
                       std::span<const double> usagePrices, Work &work);

  Choice getSize(Variable variable) const { return unary[variable].size(); }

  /// Counts a cost above `ceiling` as that.
  double evaluate(const Assignment &choices, double ceiling = forbidden) const;

  /// More than any assignment costs, unless it is forbidden.
  double getCeiling() const;

  double constant = 0;
  std::vector<std::vector<double>> unary;
  std::vector<Edge> edges;
};

/// The position of the first of the least of `costs`.
Choice findCheapest(std::span<const double> costs);

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_NETWORK_H
