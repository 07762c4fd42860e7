//===- Cotangents.cpp - Arithmetic on cotangents --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gradients/Cotangents.h"
#include "Builders/Tensors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

Value mw::buildSum(OpBuilder &builder, Location loc, Value lhs, Value rhs) {
  if (!lhs)
    return rhs;
  if (!isa<TensorType>(lhs.getType()))
    return arith::AddFOp::create(builder, loc, lhs, rhs);
  return buildMap(builder, loc, getElementTypeOrSelf(lhs), {lhs, rhs},
                  [&](OpBuilder &body, ValueRange in) {
                    return buildSum(body, loc, in[0], in[1]);
                  });
}

Value mw::buildTotal(OpBuilder &builder, Location loc, Value tensor) {
  RankedTensorType type = getTensorType(tensor);
  Value zero = buildFilled(builder, loc, {},
                           buildZero(builder, loc, type.getElementType()));
  auto total = linalg::ReduceOp::create(
      builder, loc, tensor, zero,
      llvm::to_vector(llvm::seq<int64_t>(type.getRank())),
      [&](OpBuilder &body, Location, ValueRange in) {
        linalg::YieldOp::create(body, loc, buildSum(body, loc, in[1], in[0]));
      });
  return tensor::ExtractOp::create(builder, loc, total.getResult(0),
                                   ValueRange());
}

SmallVector<OpFoldResult> mw::getPrimalSizes(ReverseSweep &sweep, Value value) {
  RankedTensorType type = getTensorType(value);
  if (type.hasStaticShape())
    return getAsIndexOpFoldResult(value.getContext(), type.getShape());
  return tensor::getMixedSizes(sweep.getBuilder(), value.getLoc(),
                               sweep.getPrimal(value));
}

Value mw::buildZerosLike(ReverseSweep &sweep, Value value) {
  OpBuilder &builder = sweep.getBuilder();
  Value zero = buildZero(builder, value.getLoc(), getElementTypeOrSelf(value));
  if (!isa<TensorType>(value.getType()))
    return zero;
  return buildFilled(builder, value.getLoc(), getPrimalSizes(sweep, value),
                     zero);
}

Value mw::takeCotangentOrZeros(ReverseSweep &sweep, Value value) {
  Value cotangent = sweep.takeCotangent(value);
  return cotangent ? cotangent : buildZerosLike(sweep, value);
}

Value mw::takeAccumulatorOrZeros(ReverseSweep &sweep, Value value) {
  Value accumulator = sweep.takeAccumulator(value);
  return accumulator ? accumulator : buildZerosLike(sweep, value);
}

void mw::accumulateSlice(ReverseSweep &sweep, Location loc, Value primal,
                         Value cotangent, ArrayRef<OpFoldResult> offsets,
                         ArrayRef<OpFoldResult> sizes,
                         ArrayRef<OpFoldResult> strides) {
  OpBuilder &builder = sweep.getBuilder();
  Value whole = sweep.takeAccumulator(primal);
  if (whole) {
    Value old = tensor::ExtractSliceOp::create(
        builder, loc, getTensorType(cotangent), whole, offsets, sizes, strides);
    cotangent = buildSum(builder, loc, old, cotangent);
  } else {
    whole = buildZerosLike(sweep, primal);
  }
  sweep.accumulate(primal,
                   tensor::InsertSliceOp::create(builder, loc, cotangent, whole,
                                                 offsets, sizes, strides));
}

SmallVector<Value> mw::getActiveCaptures(ReverseSweep &sweep, Operation *op) {
  SetVector<Value> captures;
  visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
    if (sweep.isActive(use->get()))
      captures.insert(use->get());
  });
  return captures.takeVector();
}

Value mw::buildBarrier(OpBuilder &builder, Value value, Value cotangent) {
  SmallVector<Value, 2> inputs = {value, cotangent};
  return BarrierOp::create(builder, value.getLoc(), TypeRange(inputs), inputs)
      .getResult(0);
}

OpBuilder mw::getBuilderAfter(const OpBuilder &builder, Value value) {
  OpBuilder early = builder;
  if (value.getParentBlock() == builder.getBlock())
    early.setInsertionPointAfterValue(value);
  return early;
}

Value mw::completeTerm(OpBuilder &builder, const CotangentTerm &term) {
  if (term.isComplete())
    return term.value;
  OpBuilder early = getBuilderAfter(builder, term.value);
  Location loc = term.pending.loc;
  bool isScalar = !isa<TensorType>(term.value.getType());
  Value partial = term.value;
  if (isScalar)
    partial = tensor::FromElementsOp::create(
        early, loc, RankedTensorType::get({}, partial.getType()), partial);
  auto sum = AllReduceOp::create(early, loc, partial, term.pending.mesh,
                                 term.pending.axes, Combiner::Sum);
  sum.setTransitionAttr(term.pending.transition);
  if (isScalar)
    return tensor::ExtractOp::create(early, loc, sum, ValueRange());
  return sum;
}
