//===- Tensor.cpp - Gradients of the tensor dialect -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These ops only move elements, so their gradients move them back.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "Builders/Tensors.h"
#include "Gradients/Cotangents.h"
#include "Gradients/Models.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

static SmallVector<Value> getPrimals(ReverseSweep &sweep, ValueRange values) {
  return llvm::map_to_vector(
      values, [&](Value value) { return sweep.getPrimal(value); });
}

static SmallVector<OpFoldResult> getPrimals(ReverseSweep &sweep,
                                            ArrayRef<OpFoldResult> indices) {
  return llvm::map_to_vector(indices, [&](OpFoldResult index) -> OpFoldResult {
    auto value = dyn_cast<Value>(index);
    return value ? sweep.getPrimal(value) : index;
  });
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

static void transposeExtract(tensor::ExtractOp op, ReverseSweep &sweep) {
  OpBuilder &builder = sweep.getBuilder();
  Location loc = op.getLoc();
  SmallVector<Value> indices = getPrimals(sweep, ValueRange(op.getIndices()));
  Value whole = takeAccumulatorOrZeros(sweep, op.getTensor());
  Value old = tensor::ExtractOp::create(builder, loc, whole, indices);
  // A scatter-add accumulates half precision in a wider tensor.
  Value dy =
      buildElementCast(builder, loc, sweep.takeCotangent(op), old.getType());
  Value sum = buildSum(builder, loc, old, dy);
  sweep.accumulate(op.getTensor(),
                   tensor::InsertOp::create(builder, loc, sum, whole, indices));
}

static void transposeInsert(tensor::InsertOp op, ReverseSweep &sweep) {
  OpBuilder &builder = sweep.getBuilder();
  Location loc = op.getLoc();
  SmallVector<Value> indices = getPrimals(sweep, ValueRange(op.getIndices()));
  Value dy = sweep.takeCotangent(op);
  sweep.accumulate(op.getScalar(),
                   tensor::ExtractOp::create(builder, loc, dy, indices));
  Value zero = buildZerosLike(sweep, op.getScalar());
  sweep.accumulate(op.getDest(),
                   tensor::InsertOp::create(builder, loc, zero, dy, indices));
}

static void transposeFromElements(tensor::FromElementsOp op,
                                  ReverseSweep &sweep) {
  OpBuilder &builder = sweep.getBuilder();
  Value dy = sweep.takeCotangent(op);
  SmallVector<int64_t> strides = computeStrides(op.getType().getShape());
  for (auto [position, element] : llvm::enumerate(op.getElements())) {
    auto indices =
        llvm::map_to_vector(delinearize(position, strides), [&](int64_t index) {
          return buildIndex(builder, op.getLoc(), index);
        });
    sweep.accumulate(
        element, tensor::ExtractOp::create(builder, op.getLoc(), dy, indices));
  }
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

static void transposeExtractSlice(tensor::ExtractSliceOp op,
                                  ReverseSweep &sweep) {
  SmallVector<OpFoldResult> offsets = getPrimals(sweep, op.getMixedOffsets());
  SmallVector<OpFoldResult> sizes = getPrimals(sweep, op.getMixedSizes());
  SmallVector<OpFoldResult> strides = getPrimals(sweep, op.getMixedStrides());
  accumulateSlice(sweep, op.getLoc(), op.getSource(), sweep.takeCotangent(op),
                  offsets, sizes, strides);
}

namespace {
/// Where an op put `source` in its result.
struct Placed {
  Value source;
  SmallVector<OpFoldResult> offsets, sizes, strides;

  /// The whole of `source` at `offsets`.
  static Placed at(ReverseSweep &sweep, Value source,
                   ArrayRef<OpFoldResult> offsets) {
    return {source, llvm::to_vector(offsets), getPrimalSizes(sweep, source),
            SmallVector<OpFoldResult>(offsets.size(),
                                      sweep.getBuilder().getIndexAttr(1))};
  }

  /// Gives the source its part of the result's cotangent `dy`.
  void giveShare(ReverseSweep &sweep, Location loc, Value dy) const {
    if (sweep.isActive(source))
      sweep.accumulate(source,
                       tensor::ExtractSliceOp::create(sweep.getBuilder(), loc,
                                                      getTensorType(source), dy,
                                                      offsets, sizes, strides));
  }

  /// `dy` with zeros for that part.
  Value getRest(ReverseSweep &sweep, Location loc, Value dy) const {
    Value zeros = buildZerosLike(sweep, source);
    return tensor::InsertSliceOp::create(sweep.getBuilder(), loc, zeros, dy,
                                         offsets, sizes, strides);
  }
};
} // namespace

static void transposeInsertSlice(tensor::InsertSliceOp op,
                                 ReverseSweep &sweep) {
  Placed placed{op.getSource(), getPrimals(sweep, op.getMixedOffsets()),
                getPrimals(sweep, op.getMixedSizes()),
                getPrimals(sweep, op.getMixedStrides())};
  Value dy = sweep.takeCotangent(op);
  placed.giveShare(sweep, op.getLoc(), dy);
  if (sweep.isActive(op.getDest()))
    sweep.accumulate(op.getDest(), placed.getRest(sweep, op.getLoc(), dy));
}

static LogicalResult transposePad(tensor::PadOp op, ReverseSweep &sweep) {
  Placed placed =
      Placed::at(sweep, op.getSource(), getPrimals(sweep, op.getMixedLowPad()));
  Value dy = sweep.takeCotangent(op);
  placed.giveShare(sweep, op.getLoc(), dy);
  if (getActiveCaptures(sweep, op).empty())
    return success();

  Value fill = op.getConstantPaddingValue();
  if (!fill)
    return op.emitOpError("has no gradient for padding that its region "
                          "computes; compute the value before the op");
  Value border = placed.getRest(sweep, op.getLoc(), dy);
  sweep.accumulate(fill, buildTotal(sweep.getBuilder(), op.getLoc(), border));
  return success();
}

static void transposeConcat(tensor::ConcatOp op, ReverseSweep &sweep) {
  OpBuilder &builder = sweep.getBuilder();
  Location loc = op.getLoc();
  Value dy = sweep.takeCotangent(op);
  SmallVector<OpFoldResult> offsets(op.getRank(), builder.getIndexAttr(0));
  OpFoldResult &offset = offsets[op.getDim()];
  for (Value input : op.getInputs()) {
    Placed placed = Placed::at(sweep, input, offsets);
    placed.giveShare(sweep, loc, dy);
    Value begin = getValueOrCreateConstantIndexOp(builder, loc, offset);
    Value extent = getValueOrCreateConstantIndexOp(builder, loc,
                                                   placed.sizes[op.getDim()]);
    offset = getAsOpFoldResult(
        builder.createOrFold<arith::AddIOp>(loc, begin, extent));
  }
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

static void transposeExpand(tensor::ExpandShapeOp op, ReverseSweep &sweep) {
  sweep.accumulate(op.getSrc(),
                   tensor::CollapseShapeOp::create(
                       sweep.getBuilder(), op.getLoc(), op.getSrcType(),
                       sweep.takeCotangent(op), op.getReassociationIndices()));
}

static void transposeCollapse(tensor::CollapseShapeOp op, ReverseSweep &sweep) {
  Value dy = sweep.takeCotangent(op);
  SmallVector<OpFoldResult> sizes = getPrimalSizes(sweep, op.getSrc());
  sweep.accumulate(op.getSrc(),
                   tensor::ExpandShapeOp::create(
                       sweep.getBuilder(), op.getLoc(), op.getSrcType(), dy,
                       op.getReassociationIndices(), sizes));
}

static LogicalResult verifyRanked(Operation *op) {
  if (isa<RankedTensorType>(op->getOperand(0).getType()) &&
      isa<RankedTensorType>(op->getResult(0).getType()))
    return success();
  return op->emitOpError("has no gradient for unranked tensors");
}

static LogicalResult transposeReshape(tensor::ReshapeOp op,
                                      ReverseSweep &sweep) {
  if (failed(verifyRanked(op)))
    return failure();
  OpBuilder &builder = sweep.getBuilder();
  Location loc = op.getLoc();
  Value source = op.getSource();
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
      builder, loc, getPrimalSizes(sweep, source));
  Value shape = tensor::FromElementsOp::create(
      builder, loc,
      RankedTensorType::get(std::ssize(sizes), builder.getIndexType()), sizes);
  sweep.accumulate(source,
                   tensor::ReshapeOp::create(builder, loc, source.getType(),
                                             sweep.takeCotangent(op), shape));
  return success();
}

static LogicalResult transposeCast(tensor::CastOp op, ReverseSweep &sweep) {
  if (failed(verifyRanked(op)))
    return failure();
  sweep.accumulate(op.getSource(),
                   tensor::CastOp::create(sweep.getBuilder(), op.getLoc(),
                                          op.getSource().getType(),
                                          sweep.takeCotangent(op)));
  return success();
}

void mw::attachTensorGradients(MLIRContext &context) {
  attachGradient<tensor::ExtractOp, transposeExtract>(context);
  attachGradient<tensor::InsertOp, transposeInsert>(context);
  attachGradient<tensor::FromElementsOp, transposeFromElements>(context);
  attachGradient<tensor::ExtractSliceOp, transposeExtractSlice>(context);
  attachGradient<tensor::InsertSliceOp, transposeInsertSlice>(context);
  attachGradient<tensor::PadOp, transposePad>(context);
  attachGradient<tensor::ConcatOp, transposeConcat>(context);
  attachGradient<tensor::ExpandShapeOp, transposeExpand>(context);
  attachGradient<tensor::CollapseShapeOp, transposeCollapse>(context);
  attachGradient<tensor::ReshapeOp, transposeReshape>(context);
  attachGradient<tensor::CastOp, transposeCast>(context);
}
