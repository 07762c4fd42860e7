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

/// Returns what this device's block of the op reads of `operand`, which is a
/// shard of a tensor of `globalShape`. Along a split dimension with a window,
/// the result starts with the first element that the block reads.
Value fetchWindows(OpBuilder &builder, Location loc,
                   const OpPartition &partition, const OperandRule &operand,
                   ArrayRef<int64_t> globalShape);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PARTITION_WINDOWS_H
