//===- LowerScatter.cpp - mw.scatter as loops -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LowerScatter.h"
#include "Builders/Padding.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

/// `dest` after the update at `position`. One that is dropped writes back
/// what is there, so that the loops have no branch and stay in one buffer.
static Value buildUpdate(OpBuilder &builder, Location loc, ScatterOp op,
                         ValueRange position, Value dest) {
  auto inIndices = llvm::map_to_vector(
      op.getIndexDims(), [&](int64_t dim) { return position[dim]; });
  Value isKept =
      arith::ConstantOp::create(builder, loc, builder.getBoolAttr(true));
  ValueRange indices = op.getIndices();
  SmallVector<Value> target;
  for (auto [dim, extent] :
       llvm::zip_equal(op.getDestDims(), op.getType().getShape())) {
    if (dim != ScatterOp::indexed) {
      target.push_back(position[dim]);
      continue;
    }
    Value index = arith::IndexCastOp::create(
        builder, loc, builder.getIndexType(),
        tensor::ExtractOp::create(builder, loc, indices.front(), inIndices));
    indices = indices.drop_front();
    Value isInRange = buildIsInRange(builder, loc, index, 0, extent);
    isKept = arith::AndIOp::create(builder, loc, isKept, isInRange);
    target.push_back(arith::SelectOp::create(builder, loc, isInRange, index,
                                             buildIndex(builder, loc, 0)));
  }

  Value old = tensor::ExtractOp::create(builder, loc, dest, target);
  Value next =
      tensor::ExtractOp::create(builder, loc, op.getUpdates(), position);
  if (std::optional<Combiner> combiner = op.getCombiner())
    next = buildCombine(builder, loc, *combiner, old, next);
  next = arith::SelectOp::create(builder, loc, isKept, next, old);
  return tensor::InsertOp::create(builder, loc, next, dest, target);
}

LogicalResult mw::lowerScatterToLoops(ScatterOp op, PatternRewriter &rewriter) {
  if (op.getType().getNumElements() == 0) {
    rewriter.replaceOp(op, op.getDest());
    return success();
  }
  Location loc = op.getLoc();
  auto ends = llvm::map_to_vector(
      op.getUpdates().getType().getShape(),
      [&](int64_t extent) { return buildIndex(rewriter, loc, extent); });
  SmallVector<Value> zeros(ends.size(), buildIndex(rewriter, loc, 0));
  SmallVector<Value> ones(ends.size(), buildIndex(rewriter, loc, 1));
  auto buildBody = [&](OpBuilder &body, Location, ValueRange position,
                       ValueRange dest) -> scf::ValueVector {
    return {buildUpdate(body, loc, op, position, dest.front())};
  };
  rewriter.replaceOp(op, scf::buildLoopNest(rewriter, loc, zeros, ends, ones,
                                            op.getDest(), buildBody)
                             .results);
  return success();
}
