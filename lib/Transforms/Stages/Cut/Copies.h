//===- Copies.h - What each stage makes for itself --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_COPIES_H
#define MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_COPIES_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw::stages {

/// Finds the ops of a block that no one stage owns, since each that needs their
/// results does better to run them than to receive those: constants, masks made
/// of the data, and the casts and gathers of one weight.
class Copies {
public:
  /// `block` is the body of a function, or of its loop over micro-batches.
  /// `isSparing` leaves to one stage all that computes with an argument.
  Copies(Block &block, bool isSparing);

  bool contains(Operation *op) const { return ops.contains(op); }

  /// Whether `value` depends on a parameter, and on any other argument.
  bool isLearned(Value value) const { return origins.lookup(value).isLearned; }
  bool readsData(Value value) const { return origins.lookup(value).readsData; }

  /// What `value` is, or is only a view, a cast or a gather of: a value from
  /// outside the block, or one that a copied op has computed from the data.
  /// Null for a constant, and for what a stage owns.
  Value getSource(Value value) const { return origins.lookup(value).source; }

  /// Whether the loop carries `value` only to count its trips, as a front end
  /// does whose ops take no index. Each stage then counts for itself.
  bool isCounter(Value value) const { return counters.contains(value); }

private:
  struct Origin {
    bool isLearned = false, readsData = false;
    Value source = nullptr;

    bool isConstant() const { return !isLearned && !readsData; }
  };

  Origin mergeOrigins(Operation *op) const;
  void visitOutside(Operation *loop);
  void visit(Operation *op);
  bool isAvailable(Value value) const;

  Block &block;
  bool isSparing;
  DenseSet<Operation *> ops;
  DenseSet<Value> counters;
  DenseMap<Value, Origin> origins;
};

} // namespace mlir::mw::stages

#endif // MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_COPIES_H
