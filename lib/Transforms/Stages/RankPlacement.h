//===- RankPlacement.h - Which ranks run what, once a step ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A weight is at *home* on the ranks whose stages read it, and a total on the
// rank that adds to it. An op runs at the home of its largest operand, and gets
// the others sent. What has no home, such as the data or an optimizer's state,
// is held and computed wherever it is needed. In clipping,
//
//   %n0 = norm(%g0)  %n1 = norm(%g1)  %s = scale(%n0, %n1)  %g1 * %s
//
// %n1 goes to the rank of %g0 and %s comes back; no gradient moves.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_STAGES_RANKPLACEMENT_H
#define MESHWRIGHT_LIB_TRANSFORMS_STAGES_RANKPLACEMENT_H

#include "Transforms/Stages/Passes.h"
#include "Transforms/Stages/Stacks.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::mw::stages {

using Ranks = llvm::SmallBitVector;

class RankPlacement {
public:
  /// `passes` are those of `function`, and may be none.
  RankPlacement(FunctionOpInterface function, ArrayRef<MarkedPass> passes,
                const StageSettings &settings, const Stacks &stacks);

  /// Who runs an op of the function's body other than the loop. May be none.
  Ranks getRunners(Operation *op) const { return runners.lookup_or(op, none); }
  /// Who has an argument, or makes a result of an op or of the loop.
  Ranks getMakers(Value value) const;
  const Ranks &getResultRanks(unsigned index) const { return results[index]; }
  /// What `rank`, which is one of those, returns.
  Value getResult(unsigned index, int64_t rank) const;

  /// What the passes of `rank` read from outside the loop, and the starts of
  /// their totals.
  ArrayRef<Value> getLoopInputs(int64_t rank) const {
    return loopInputs[rank].getArrayRef();
  }

private:
  Ranks only(int64_t rank) const { return Ranks(none).set(rank); }
  void visitLoop(ArrayRef<MarkedPass> passes, const StageSettings &settings);
  void findHomesOfArguments();
  Ranks findHomes(Operation *op) const;
  void findHomesOfOps();
  bool isSplit(const Layout &layout) const;
  void findRunners();
  bool followTies(const StageSettings &settings);

  FunctionOpInterface function;
  Block &body;
  const Stacks &stacks;
  Operation *loop = nullptr;
  Ranks none;
  std::vector<SetVector<Value>> loopInputs;
  /// Where a value can be made without being sent. One that is not here can be
  /// made anywhere.
  DenseMap<Value, Ranks> homes;
  /// What differs from rank to rank, since it is split along their axis. Each
  /// makes its own.
  DenseSet<Value> varying;
  DenseMap<Value, Ranks> needs;
  DenseMap<Operation *, Ranks> runners;
  SmallVector<Ranks> results;
};

} // namespace mlir::mw::stages

#endif // MESHWRIGHT_LIB_TRANSFORMS_STAGES_RANKPLACEMENT_H
