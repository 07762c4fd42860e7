//===- BinaryEnergy.h - Many yes-or-no choices at once ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_BINARYENERGY_H
#define MESHWRIGHT_LIB_SOLVER_BINARYENERGY_H

#include <array>
#include <cstdint>
#include <vector>

namespace meshwright {

/// A sum of costs on single binary variables and on pairs of them, minimised
/// as a minimum cut.
class BinaryEnergy {
public:
  using Variable = uint32_t;

  Variable addVariable();

  void addCost(Variable variable, double ifFalse, double ifTrue);

  /// `costs[2 * first + second]`. A cut can express this only if disagreeing
  /// costs no less, summed over both ways, than agreeing. Otherwise one way of
  /// disagreeing is overcharged, so the answer is still no worse than all
  /// false.
  void addCost(Variable first, Variable second, std::array<double, 4> costs);

  /// Requires `consequence` whenever `cause` is true.
  void addImplication(Variable cause, Variable consequence);

  /// Of the best assignments, the one with the fewest variables true.
  std::vector<bool> minimize();

private:
  /// Arcs come in pairs; `arc ^ 1` is the reverse of `arc`.
  struct Arc {
    Variable head;
    int32_t next;
    double capacity;
  };

  void addArc(Variable tail, Variable head, double capacity);
  bool measureDistances();
  void drain(Variable start);

  /// What being true costs more than being false. The source supplies a
  /// positive amount, and the sink absorbs a negative one.
  std::vector<double> excess;
  std::vector<int32_t> firstArc;
  std::vector<Arc> arcs;
  /// To the sink over arcs with capacity left, or -1 if there is no way.
  std::vector<int32_t> distance;
  std::vector<int32_t> currentArc;
  std::vector<int32_t> path;
};

} // namespace meshwright

#endif // MESHWRIGHT_LIB_SOLVER_BINARYENERGY_H
