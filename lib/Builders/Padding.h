//===- Padding.h - Positions in blocks, and padding masks -------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_PADDING_H
#define MESHWRIGHT_LIB_BUILDERS_PADDING_H

#include "meshwright/Dialect/Ops.h"
#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// Where this device's block starts, when blocks of `blockExtent` are dealt out
/// along `axes`.
Value buildBlockOffset(OpBuilder &builder, Location loc, MeshOp mesh,
                       AxisSpan axes, int64_t blockExtent);

/// In the body of a Linalg op, `offset` plus the position along `loop`.
Value buildGlobalIndex(OpBuilder &builder, Location loc, unsigned loop,
                       Value offset);

/// Whether `begin <= index < end`.
Value buildIsInRange(OpBuilder &builder, Location loc, Value index,
                     int64_t begin, int64_t end);

/// A dimension or loop whose block, starting at `offset`, may pass `extent`.
struct PaddedDim {
  unsigned dim;
  Value offset;
  int64_t extent;
};

/// Whether the iteration at `positions`, by default that of the enclosing
/// Linalg op, is padding in none of the `loops`, of which there must be at
/// least one.
Value buildIsValid(OpBuilder &builder, Location loc, ArrayRef<PaddedDim> loops,
                   ValueRange positions = {});

/// `tensor` with the scalar `fill` in the padding of `dims`. It selects, since
/// padding may hold anything, and zero times infinity is NaN.
Value maskPadding(OpBuilder &builder, Location loc, Value tensor,
                  ArrayRef<PaddedDim> dims, Value fill);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_PADDING_H
