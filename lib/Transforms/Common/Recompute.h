//===- Recompute.h - Repeats ops in the backward pass -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_RECOMPUTE_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_RECOMPUTE_H

#include "mlir/IR/IRMapping.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// Whether `value` is a tensor that is made from nothing, so that it is better
/// made again than kept.
bool isBlank(Value value);

/// A change to the IR that can be measured, and then kept or taken back.
class Recomputer {
public:
  /// Makes the ops after `forwardEnd` read copies of the `remade` ops. Each
  /// copy stands just before its first use, and reads what is kept through a
  /// barrier.
  Recomputer(Operation *forwardEnd, const DenseSet<Operation *> &remade);

  bool hasCopy(Operation *op) const { return later.contains(op); }

  void undo() &&;
  /// Erases the originals that only the backward pass had read.
  void commit() &&;

private:
  Value remake(Value root, Operation *user, Value cotangent);
  bool isRemade(Value value) const;

  Operation *forwardEnd;
  DenseSet<Operation *> remade;
  /// What stands for a value of the forward pass in the backward pass.
  IRMapping later;
  /// Its keys from outside the block, which several stages may read.
  SmallVector<Value> outerValues;
  SmallVector<Operation *> added;
  SmallVector<std::pair<OpOperand *, Value>> replaced;
};

/// Makes the backward pass of `function`, if it has one, gather weights again.
void regatherWeights(FunctionOpInterface function);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_RECOMPUTE_H
