//===- DynamicBlocks.cpp - Even splits of dynamic extents -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/DynamicBlocks.h"
#include "Builders/Tensors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

Value mw::buildEvenBlockExtent(OpBuilder &builder, Location loc, Value whole,
                               int64_t count) {
  if (count == 1)
    return whole;
  // Most extents are those of other shards.
  if (auto product = whole.getDefiningOp<arith::MulIOp>();
      product && getConstantIntValue(product.getRhs()) == count)
    return product.getLhs();
  Value divisor = buildIndex(builder, loc, count);
  Value divides = arith::CmpIOp::create(
      builder, loc, arith::CmpIPredicate::eq,
      arith::RemSIOp::create(builder, loc, whole, divisor),
      buildIndex(builder, loc, 0));
  cf::AssertOp::create(builder, loc, divides,
                       "a dynamic dimension is split among " +
                           std::to_string(count) +
                           " devices, but its extent is no multiple of that");
  return arith::DivSIOp::create(builder, loc, whole, divisor);
}

Value mw::buildWholeExtent(OpBuilder &builder, Location loc, Value shard,
                           unsigned dim, int64_t count) {
  return arith::MulIOp::create(builder, loc,
                               tensor::DimOp::create(builder, loc, shard, dim),
                               buildIndex(builder, loc, count));
}

Value mw::buildDynamicBlockOffset(OpBuilder &builder, Location loc, MeshOp mesh,
                                  AxisSpan axes, Value blockExtent) {
  return arith::MulIOp::create(
      builder, loc, AxisIndexOp::create(builder, loc, mesh, axes), blockExtent);
}

void mw::divideDynamicSizes(RewriterBase &rewriter, MutableOperandRange sizes,
                            ArrayRef<int64_t> shape, const Layout &layout) {
  Operation *op = sizes.getOwner();
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  OpOperand *size = sizes.begin();
  for (auto [extent, axes] : llvm::zip_equal(shape, layout.dims)) {
    if (ShapedType::isStatic(extent))
      continue;
    Value block = buildEvenBlockExtent(rewriter, op->getLoc(), size->get(),
                                       getGroupSize(axes));
    rewriter.modifyOpInPlace(op, [&] { (size++)->set(block); });
  }
}
