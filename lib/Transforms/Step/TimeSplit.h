//===- TimeSplit.h - A dimension split over time ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A micro-batch is the batch's factor split over time, by the rules that split
// it over devices. Take this loss, where the rows of %x are split:
//
//   %h = matmul(%x, %w)        // a *piece* of %h in each trip
//   %e = sub(%h, %y)           // reads a piece of %y, which is sliced for it
//   %s = sum(%e)               // a *term* of %s, which the loop adds up
//   %n = count(%y)             // needs no parameter, so it stays outside
//   %loss = div(%s, %n)        // follows the loop
//
// So a mean over the whole batch stays exact, even if a backward pass that the
// function holds divides by %n. An op in the loop that needed %s, as a batch
// norm does, would be an obstacle.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_STEP_TIMESPLIT_H
#define MESHWRIGHT_LIB_TRANSFORMS_STEP_TIMESPLIT_H

#include "Analysis/Sites.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <deque>
#include <variant>

namespace mlir::mw {

/// Piece `p` has the positions `i` of a dimension, or of a factor, for which
/// `i / stride % count` is `p`. Blocks on devices thus stay where they are.
struct Cut {
  unsigned dim;
  int64_t stride;

  bool operator==(const Cut &) const = default;
};

/// Why a split cannot be made.
struct Obstacle {
  Operation *op;
  /// Continues "the op ...".
  StringRef reason;
};

class TimeSplit {
public:
  /// A computation, or a transfer with the rule of an identity.
  struct Site {
    Operation *op;
    ShardingRule rule;
    /// The values that share each of the rule's results.
    SmallVector<SmallVector<Value, 2>, 1> results;
    bool isTransfer;
    /// The factor that is split, if one is.
    std::optional<Cut> cut = std::nullopt;
    /// It is linear, and works on one trip's terms of a sum.
    bool takesTerms = false;
  };

  /// Says whether the split may spread to an op of `block`.
  using Filter = std::function<bool(Operation *)>;

  TimeSplit(FunctionOpInterface function, int64_t count, Filter mayJoin);

  /// Splits `value` as `cut`, and all that must follow. Returns whether that
  /// includes anything that depends on a parameter. Call it once.
  bool spreadFrom(Value value, Cut cut);

  /// Whether `value` depends on a parameter.
  bool isLearned(Value value) const;

  /// Ops for which `mayReadWhole` holds get the pieces put together again. For
  /// any other, that is an obstacle.
  std::optional<Obstacle>
  findObstacle(function_ref<bool(Operation *)> mayReadWhole);

  /// How `dims` are cut if `site` is split, or nothing if they lack its factor.
  static std::optional<Cut> getCut(const Site &site, ArrayRef<DimRule> dims);

  FunctionOpInterface function;
  /// Where the loop goes: in the one over micro-batches, if there is one.
  Block &block;
  int64_t count;
  std::deque<Site> sites;
  /// The ops of `block` that run in the loop.
  DenseSet<Operation *> inside;
  /// The values that each trip makes a piece of.
  DenseMap<Value, Cut> pieces;
  /// Those that it makes a term of, and how the terms combine.
  DenseMap<Value, Combiner> terms;

private:
  void addSites();
  Operation *getTopOp(Operation *op) const;
  /// Whether `value` is made in a region of an op of `block`.
  bool isNested(Value value) const;
  void join(Site &site, ArrayRef<DimRule> dims, Cut cut);
  std::optional<Cut> findFactor(const Site &site, ArrayRef<DimRule> dims,
                                Cut cut) const;
  void spreadTerms();
  std::optional<Obstacle> checkOperands(const Site &site) const;

  Filter mayJoin;
  /// The ops of `block` and around it that depend on a parameter.
  DenseSet<Operation *> learned;
  /// The sites that read or make each value, with its dimensions there.
  DenseMap<Value, SmallVector<std::pair<Site *, const DimRules *>, 2>>
      neighbours;
  SmallVector<std::pair<Value, Cut>> worklist;
  DenseSet<Value> visited;
};

/// Moves the ops of `split`, which has no obstacle, into a loop. If
/// `takesWeights`, each trip gets the parameters through a barrier, and
/// prepares them itself. If an op turns out not to allow the split, nothing
/// changes.
std::variant<scf::ForOp, Obstacle> buildTimeLoop(TimeSplit &split,
                                                 bool takesWeights);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_STEP_TIMESPLIT_H
