//===- ShardingInterfaces.h - How ops split ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_SHARDINGINTERFACES_H
#define MESHWRIGHT_DIALECT_SHARDINGINTERFACES_H

#include "meshwright/Dialect/Ops.h"
#include "meshwright/Dialect/ShardingRule.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::mw {

/// How one op is split: what it needs to become one device's part.
class OpPartition {
public:
  /// `op` must still have its global types.
  OpPartition(Operation *op, MeshOp mesh, ShardingRule rule, FactorAxes axes);

  MeshOp getMesh() const { return mesh; }
  const ShardingRule &getRule() const { return rule; }
  AxisSpan getAxes(unsigned factor) const { return axes[factor]; }
  Type getLocalType(unsigned result) const { return localTypes[result]; }

  bool isSplit(unsigned factor) const { return getNumBlocks(factor) > 1; }
  bool isSplit(const DimRule &dim) const;
  bool isAnySplit() const;
  int64_t getNumBlocks(unsigned factor) const {
    return meshwright::getGroupSize(axes[factor]);
  }
  /// The positions of `factor` that each device works on. They are its own
  /// block,
  /// unless the rule allows any range and a user has asked for another.
  const DeviceRange &getRange(unsigned factor) const { return ranges[factor]; }
  void setRange(unsigned factor, DeviceRange range);
  int64_t getBlockExtent(unsigned factor) const {
    return ranges[factor].extent;
  }
  /// Whether the blocks of `factor` together are longer than it.
  bool isPadded(unsigned factor) const;

  /// Gives the results of `op` their local types.
  void retypeResults(RewriterBase &rewriter, Operation *op) const;

private:
  MeshOp mesh;
  ShardingRule rule;
  FactorAxes axes;
  SmallVector<DeviceRange, 4> ranges;
  SmallVector<Type, 1> localTypes;
};

/// Values that control flow forwards to one another, and that therefore share
/// one sharding.
struct DataFlowEdge {
  SmallVector<OpOperand *, 2> sources;
  /// Results and block arguments.
  SmallVector<Value, 2> targets;
};

} // namespace mlir::mw

#include "meshwright/Dialect/ShardingInterfaces.h.inc"

#endif // MESHWRIGHT_DIALECT_SHARDINGINTERFACES_H
