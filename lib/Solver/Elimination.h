//===- Elimination.h - Solves a network's thin parts exactly ----*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_ELIMINATION_H
#define MESHWRIGHT_LIB_SOLVER_ELIMINATION_H

#include "Solver/Network.h"

#include <map>

namespace meshwright::solver {

/// Removes variables with at most two neighbours, leaving on those the least
/// that each of their choices would cost. A graph of ops is mostly made of such
/// variables, and what remains is its *core*.
class Elimination {
public:
  /// Counts a cost above `ceiling` as that. With a finite one, an assignment
  /// with fewer forbidden choices is better.
  Elimination(Network network, double ceiling, Work &work);

  /// Whether `variable` is still in the core.
  bool remains(Variable variable) const { return !isRemoved[variable]; }

  /// Removes `variable` by deciding it, and then all that this makes thin.
  void fix(Variable variable, Choice choice);

  /// The core as a network whose variables stand for `variables`.
  Network getCore(std::vector<Variable> &variables) const;

  /// Given the choices of the core, makes the best of the others.
  void complete(Assignment &choices) const;

private:
  struct Removal {
    Variable variable;
    /// Its edges at the time.
    std::vector<size_t> edges;
  };

  void eliminatePending();
  Removal &remove(Variable variable);
  void bridge(Variable variable, size_t leftEdge, size_t rightEdge);

  /// Turns the table of `edge` so that it has a row for each choice of `rows`.
  Network::Edge &orient(size_t edge, Variable rows);

  /// Adds to `costs` those of `edge` when its other end takes `choice`.
  void addSlice(std::span<double> costs, size_t edge, Variable variable,
                Choice choice) const;

  /// Its edges may be turned either way.
  Network network;
  Work &work;
  std::vector<std::map<Variable, size_t>> edgesByNeighbour;
  std::vector<bool> isRemoved;
  std::vector<Variable> pending;
  std::vector<Removal> removals;
};

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_ELIMINATION_H
