//===- DynamicBlocks.h - Even splits of dynamic extents ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_DYNAMICBLOCKS_H
#define MESHWRIGHT_LIB_BUILDERS_DYNAMICBLOCKS_H

#include "meshwright/Dialect/Ops.h"

namespace mlir::mw {

/// `whole` over `count`. The run ends unless that leaves no remainder.
Value buildEvenBlockExtent(OpBuilder &builder, Location loc, Value whole,
                           int64_t count);

/// The extent of which `shard` has one of `count` blocks along `dim`.
Value buildWholeExtent(OpBuilder &builder, Location loc, Value shard,
                       unsigned dim, int64_t count);

/// Where this device's block starts, if blocks are dealt out along `axes`.
Value buildDynamicBlockOffset(OpBuilder &builder, Location loc, MeshOp mesh,
                              AxisSpan axes, Value blockExtent);

/// Turns `sizes`, the operands that give the dynamic extents of `shape`, into
/// those of a shard.
void divideDynamicSizes(RewriterBase &rewriter, MutableOperandRange sizes,
                        ArrayRef<int64_t> shape, const Layout &layout);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_DYNAMICBLOCKS_H
