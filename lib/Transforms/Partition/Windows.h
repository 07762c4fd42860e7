//===- Windows.h - Reading across the edge of a shard -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PARTITION_WINDOWS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PARTITION_WINDOWS_H

#include "meshwright/Dialect/ShardingInterfaces.h"

namespace mlir::mw {

/// A split dimension of which each device reads other than its own block.
struct WindowRead {
  unsigned dim;
  AxisSpan axes;
  DeviceRange range;
};

SmallVector<WindowRead> getWindowReads(const OpPartition &partition,
                                       const OperandRule &operand);

/// Returns this device's range of the tensor that `shard` is part of. What lies
/// outside the tensor is undefined.
Value fetchWindow(OpBuilder &builder, Location loc, MeshOp mesh, Value shard,
                  int64_t globalExtent, const WindowRead &read);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PARTITION_WINDOWS_H
