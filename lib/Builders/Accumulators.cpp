//===- Accumulators.cpp - Accumulating narrow floats in f32 ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Accumulators.h"
#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

static bool isNarrowFloat(Type type) {
  return type.isFloat() && type.getIntOrFloatBitWidth() < 32;
}

static Value convertScalar(OpBuilder &builder, Location loc, Value value,
                           Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return builder.createOrFold<arith::ExtFOp>(loc, type, value);
  return arith::TruncFOp::create(builder, loc, type, value);
}

static Value convertTensor(OpBuilder &builder, Location loc, Value tensor,
                           Type type) {
  // A constant stays one, so that it is still known as a neutral start value.
  if (auto splat = dyn_cast_or_null<FloatAttr>(getSplatValue(tensor))) {
    Value scalar = arith::ConstantOp::create(
        builder, loc, builder.getFloatAttr(type, splat.getValueAsDouble()));
    return buildFilled(builder, loc,
                       tensor::getMixedSizes(builder, loc, tensor), scalar);
  }
  return buildMap(builder, loc, type, tensor,
                  [&](OpBuilder &body, ValueRange in) {
                    return convertScalar(body, loc, in.front(), type);
                  });
}

/// Makes the scalar op `op` compute in `wide`.
static void widenScalarOp(RewriterBase &rewriter, Operation *op, Type wide) {
  rewriter.setInsertionPoint(op);
  for (OpOperand &operand : op->getOpOperands())
    operand.set(convertScalar(rewriter, op->getLoc(), operand.get(), wide));
  op->getResult(0).setType(wide);
}

static void widenBody(RewriterBase &rewriter, BlockArgument accumulator,
                      const Reduction &reduction, Type wide) {
  // The product of two narrow floats is exact in f32, as BLAS computes it.
  for (OpOperand *term : reduction.terms)
    if (auto product = term->get().getDefiningOp<arith::MulFOp>())
      if (product->hasOneUse() && isNarrowFloat(product.getType()) &&
          product->getBlock() == accumulator.getOwner())
        widenScalarOp(rewriter, product, wide);

  accumulator.setType(wide);
  for (Operation *op : reduction.chain) {
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      rewriter.replaceOp(op, op->getOperand(0));
    else
      widenScalarOp(rewriter, op, wide);
  }
}

/// Makes the sums and products of `op` whose type `isTooNarrow` accumulate in
/// `wide`.
static linalg::LinalgOp widen(RewriterBase &rewriter, linalg::LinalgOp op,
                              function_ref<bool(Type)> isTooNarrow, Type wide) {
  if (op.getNumReductionLoops() == 0)
    return op;
  OpBuilder::InsertionGuard guard(rewriter);
  for (unsigned index = 0; index < op->getNumResults(); ++index) {
    Type narrow = getElementTypeOrSelf(op->getResult(index));
    std::optional<Reduction> reduction = matchReduction(op, index);
    if (!isTooNarrow(narrow) || !reduction ||
        (reduction->combiner != Combiner::Sum &&
         reduction->combiner != Combiner::Product))
      continue;

    op = generalize(rewriter, op);
    Location loc = op.getLoc();
    OpOperand *init = op.getDpsInitOperand(index);
    Value result = op->getResult(index);
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
    rewriter.modifyOpInPlace(op, [&] {
      rewriter.setInsertionPoint(op);
      init->set(convertTensor(rewriter, loc, init->get(), wide));
      result.setType(init->get().getType());
      widenBody(rewriter, op.getMatchingBlockArgument(init), *reduction, wide);
    });

    rewriter.setInsertionPointAfter(op);
    Value rounded = convertTensor(rewriter, loc, result, narrow);
    for (OpOperand *use : uses)
      rewriter.modifyOpInPlace(use->getOwner(), [&] { use->set(rounded); });
  }
  return op;
}

linalg::LinalgOp mw::widenAccumulators(RewriterBase &rewriter,
                                       linalg::LinalgOp op) {
  return widen(rewriter, op, isNarrowFloat, rewriter.getF32Type());
}

linalg::LinalgOp mw::widenLongSums(RewriterBase &rewriter,
                                   linalg::LinalgOp op) {
  // Up to here, even the worst rounding keeps four digits.
  constexpr double maxTerms = 1024;
  double terms = 1;
  for (auto [extent, kind] :
       llvm::zip(op.getStaticLoopRanges(), op.getIteratorTypesArray()))
    if (kind == utils::IteratorType::reduction)
      terms *= ShapedType::isStatic(extent) ? static_cast<double>(extent)
                                            : maxTerms + 1;
  if (terms <= maxTerms || isMatrixProduct(op))
    return op;
  return widen(rewriter, op, llvm::IsaPred<Float32Type>, rewriter.getF64Type());
}
