//===- Variance.h - Where devices differ ------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_VARIANCE_H
#define MESHWRIGHT_LIB_ANALYSIS_VARIANCE_H

#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Dialect/ShardingInterfaces.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::mw {

/// The axes of both lists as `sortAxes` gives them, without those of size one.
AxisList uniteAxes(AxisSpan lhs, AxisSpan rhs);

/// The operands of `op` and of its terminators that steer it, being no sources
/// of its edges.
SmallVector<OpOperand *> getSteeringOperands(ShardedControlFlowOpInterface op);

/// The manual axes along which each value of a prepared region, and of those
/// nested in it, may differ between devices.
class Variance {
public:
  explicit Variance(ManualOp outermost);

  AxisList get(Value value) const { return byValue.lookup(value); }

  /// Each use that takes a value into work which differs along more axes than
  /// the value does, with those further axes. In program order.
  SmallVector<std::pair<OpOperand *, AxisList>> getCrossings() const;

private:
  /// `context` is the axes along which devices may take different paths here.
  void visit(Region &region, AxisSpan context);
  void visit(Operation *op, AxisSpan context);
  void visitControlFlow(ShardedControlFlowOpInterface op, AxisSpan context);
  void join(Value value, AxisSpan axes);

  MeshOp mesh;
  DenseMap<Value, AxisList> byValue;
  llvm::MapVector<OpOperand *, AxisList> byUse;
  bool hasChanged = false;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_VARIANCE_H
