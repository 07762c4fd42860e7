//===- SliceBounds.cpp - Run-time checks of slices ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/SliceBounds.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::mw;
using Predicate = arith::CmpIPredicate;

static bool isKnownToFit(OpFoldResult offset, OpFoldResult size,
                         OpFoldResult stride, OpFoldResult extent) {
  std::optional<SmallVector<int64_t>> known =
      getConstantIntValues({offset, size, stride, extent});
  if (!known)
    return false;
  ArrayRef<int64_t> values = *known;
  return verifyInBoundsSlice(values[3], values[0], values[1], values[2])
             .isValid &&
         values[0] >= 0;
}

void mw::assertSliceFits(OpBuilder &builder,
                         OffsetSizeAndStrideOpInterface slice, unsigned dim,
                         OpFoldResult extent) {
  OpFoldResult offset = slice.getMixedOffsets()[dim],
               size = slice.getMixedSizes()[dim],
               stride = slice.getMixedStrides()[dim];
  if (isKnownToFit(offset, size, stride, extent))
    return;

  Location loc = slice.getLoc();
  auto materialize = [&](OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(builder, loc, value);
  };
  // Unsigned, so that what is negative counts as too large.
  auto compare = [&](Predicate predicate, Value lhs, Value rhs) -> Value {
    return arith::CmpIOp::create(builder, loc, predicate, lhs, rhs);
  };
  Value first = materialize(offset), count = materialize(size),
        end = materialize(extent);
  Value fits = compare(Predicate::ult, first, end);
  if (!isOneInteger(size)) {
    // Counting the places that are left cannot overflow, as the last position
    // could.
    Value room = builder.createOrFold<arith::CeilDivUIOp>(
        loc, arith::SubIOp::create(builder, loc, end, first),
        materialize(stride));
    fits =
        arith::AndIOp::create(builder, loc, compare(Predicate::ule, first, end),
                              compare(Predicate::ule, count, room));
  }
  cf::AssertOp::create(builder, loc, fits, "slice out of range");
}

void mw::assertExtentIs(OpBuilder &builder, Location loc, OpFoldResult extent,
                        OpFoldResult size, StringRef message) {
  if (isEqualConstantIntOrValue(extent, size))
    return;
  Value isEqual = arith::CmpIOp::create(
      builder, loc, Predicate::eq,
      getValueOrCreateConstantIndexOp(builder, loc, extent),
      getValueOrCreateConstantIndexOp(builder, loc, size));
  cf::AssertOp::create(builder, loc, isEqual, message);
}
