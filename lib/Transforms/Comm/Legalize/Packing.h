//===- Packing.h - Blocks made consecutive ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// NCCL takes a pointer and a count, so the blocks of a group's devices must lie
// one after the other. A *stack* is a tensor in that form: its first dimension
// is the rank in the group, and the others are those of one block.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMM_LEGALIZE_PACKING_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMM_LEGALIZE_PACKING_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// The shape of `block` repeated over the axes of each dimension.
SmallVector<int64_t> getJoinedShape(ArrayRef<int64_t> block,
                                    ArrayRef<AxisList> dims);

/// Pads `tensor` at its end, or trims it there, so that it has `shape`.
Value resize(OpBuilder &builder, Location loc, Value tensor,
             ArrayRef<int64_t> shape);

/// Reshapes `tensor` to `shape`, which differs only in extents of one.
Value reshapeUnitDims(OpBuilder &builder, Location loc, Value tensor,
                      ArrayRef<int64_t> shape);

/// Cuts `tensor` evenly over the axes of each dimension. Returns the stack of
/// the blocks, ranked by those axes in dimension order.
Value packBlocks(OpBuilder &builder, Location loc, Value tensor,
                 ArrayRef<AxisList> dims);

/// Joins the blocks of `stack`, which is ranked along `group`, over the axes of
/// each dimension. Those are the axes of `group`, in any order.
Value unpackBlocks(OpBuilder &builder, Location loc, Value stack,
                   AxisSpan group, ArrayRef<AxisList> dims);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMM_LEGALIZE_PACKING_H
