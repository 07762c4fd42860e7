//===- Padding.cpp - Positions in blocks, and padding masks ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Padding.h"
#include "Builders/Tensors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::mw;

Value mw::buildBlockOffset(OpBuilder &builder, Location loc, MeshOp mesh,
                           AxisSpan axes, int64_t blockExtent) {
  Value index = AxisIndexOp::create(builder, loc, mesh, axes);
  if (blockExtent == 1)
    return index;
  return arith::MulIOp::create(builder, loc, index,
                               buildIndex(builder, loc, blockExtent));
}

Value mw::buildGlobalIndex(OpBuilder &builder, Location loc, unsigned loop,
                           Value offset) {
  Value local = linalg::IndexOp::create(builder, loc, loop);
  return arith::AddIOp::create(builder, loc, local, offset);
}

Value mw::buildIsInRange(OpBuilder &builder, Location loc, Value index,
                         int64_t begin, int64_t end) {
  // What lies before `begin` wraps round, so one unsigned comparison does.
  if (begin != 0)
    index = arith::SubIOp::create(builder, loc, index,
                                  buildIndex(builder, loc, begin));
  return arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::ult, index,
                               buildIndex(builder, loc, end - begin));
}

Value mw::buildIsValid(OpBuilder &builder, Location loc,
                       ArrayRef<PaddedDim> loops, ValueRange positions) {
  Value all;
  for (const PaddedDim &loop : loops) {
    Value local = positions.empty()
                      ? linalg::IndexOp::create(builder, loc, loop.dim)
                      : positions[loop.dim];
    Value index = arith::AddIOp::create(builder, loc, local, loop.offset);
    Value valid = buildIsInRange(builder, loc, index, 0, loop.extent);
    all = all ? arith::AndIOp::create(builder, loc, all, valid) : valid;
  }
  return all;
}

Value mw::maskPadding(OpBuilder &builder, Location loc, Value tensor,
                      ArrayRef<PaddedDim> dims, Value fill) {
  if (dims.empty())
    return tensor;
  return buildMap(builder, loc, fill.getType(), tensor,
                  [&](OpBuilder &body, ValueRange elements) {
                    return arith::SelectOp::create(
                        body, loc, buildIsValid(body, loc, dims),
                        elements.front(), fill);
                  });
}
