//===- GradientInterface.h - Reverse mode -----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// What an op's gradient rule works with. A value of the forward pass is a
// *primal*, and the gradient of the loss with respect to it is its *cotangent*.
// A value is *active* if it depends on a parameter and the loss depends on it.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_GRADIENTINTERFACE_H
#define MESHWRIGHT_DIALECT_GRADIENTINTERFACE_H

#include "meshwright/Dialect/Ops.h"
#include "mlir/IR/Builders.h"

#include <functional>
#include <memory>

namespace mlir::mw {

/// Collects the paths along which gradients flow. Integers are never on one.
class DependencyGraph {
public:
  virtual ~DependencyGraph() = default;

  /// Records that `to` is computed from `from`.
  virtual void addEdge(Value from, Value to) = 0;

  /// Adds the dependencies of the ops in `block`.
  virtual void addBlock(Block &block) = 0;

  /// Makes all results of `op` depend on all values that it uses.
  void addOpaque(Operation *op);
};

/// A sum over devices that a comm action has asked for. It is put off until the
/// cotangent is needed, so that it can join other sums or become part of a
/// reduce-scatter.
struct PendingSum {
  MeshOp mesh;
  /// As `sortAxes` gives them. Empty if there is nothing to sum.
  AxisList axes;
  /// The change of layout that the sum makes, or null if it is not known.
  TransitionAttr transition;
  /// That of the comm action.
  LocationAttr loc;
};

/// One of the terms that add up to the cotangent of `primal`. A value has at
/// most one term for each list of pending axes.
struct CotangentTerm {
  Value primal;
  Value value;
  PendingSum pending = {};

  bool isComplete() const { return pending.axes.empty(); }
  bool addsTo(const CotangentTerm &other) const {
    return primal == other.primal && pending.axes == other.pending.axes;
  }
};

/// Builds the backward pass of one block, visiting its ops from last to first.
/// Values are always named as in the forward pass, and a null cotangent is
/// zero.
class ReverseSweep {
public:
  virtual ~ReverseSweep() = default;

  /// Inserts at the end of the backward pass so far.
  virtual OpBuilder &getBuilder() = 0;

  virtual bool isActive(Value value) const = 0;

  /// What stands for `value` in the backward pass, which may be a recomputed
  /// copy. A rule must use forward values in no other way.
  virtual Value getPrimal(Value value) = 0;

  /// The same for an op of the block. Its rule may replace it with one that
  /// saves more, as the last thing that it does.
  virtual Operation *getPrimalOp(Operation *op) = 0;

  /// Removes and returns the whole cotangent of `value`.
  virtual Value takeCotangent(Value value) = 0;

  /// Removes and returns only the complete term, for a rule that can add to it
  /// in place and then give it back.
  virtual Value takeAccumulator(Value value) = 0;

  /// Removes and returns the terms as they are, for a rule that can pass
  /// pending sums on.
  virtual SmallVector<CotangentTerm, 1> takeTerms(Value value) = 0;

  /// Adds to a cotangent, unless the term is null or its primal is not active.
  virtual void accumulate(CotangentTerm term) = 0;
  void accumulate(Value primal, Value cotangent) {
    accumulate({primal, cotangent});
  }

  /// Supplies the primal of a value that a nested sweep asks for, or null to
  /// leave it to the sweep. It is asked once for each value that it supplies.
  using PrimalSource = std::function<Value(OpBuilder &, Value)>;

  /// Starts a sweep of `block`, which is in a region of the op being visited.
  /// It builds where `builder` is, and recomputes there the values of `block`
  /// that it needs. `source` must supply the block's arguments. If `seed` is
  /// given, only values that depend on it are active, and the sweep ends at it.
  virtual std::unique_ptr<ReverseSweep> enter(Block &block,
                                              const OpBuilder &builder,
                                              PrimalSource source = nullptr,
                                              Value seed = nullptr) = 0;

  /// Visits the ops of the block, once the cotangents of what it yields have
  /// been accumulated.
  virtual LogicalResult run() = 0;

  /// After `run`, removes and returns every term that is left: those of the
  /// block's arguments, of values from above, and of the seed.
  virtual SmallVector<CotangentTerm> takeRemainingTerms() = 0;
};

} // namespace mlir::mw

#include "meshwright/Dialect/GradientInterface.h.inc"

#endif // MESHWRIGHT_DIALECT_GRADIENTINTERFACE_H
