//===- Accumulators.cpp - Accumulating narrow floats in f32 ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Utils/Accumulators.h"
#include "Utils/StructuredOps.h"
#include "Utils/Tensors.h"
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

/// Makes the scalar op `op` compute in f32.
static void widenScalarOp(RewriterBase &rewriter, Operation *op) {
  Type f32 = rewriter.getF32Type();
  rewriter.setInsertionPoint(op);
  for (OpOperand &operand : op->getOpOperands())
    operand.set(convertScalar(rewriter, op->getLoc(), operand.get(), f32));
  op->getResult(0).setType(f32);
}

static void widenBody(RewriterBase &rewriter, BlockArgument accumulator,
                      const Reduction &reduction) {
  // The product of two narrow floats is exact in f32, as BLAS computes it.
  for (OpOperand *term : reduction.terms)
    if (auto product = term->get().getDefiningOp<arith::MulFOp>())
      if (product->hasOneUse() && isNarrowFloat(product.getType()) &&
          product->getBlock() == accumulator.getOwner())
        widenScalarOp(rewriter, product);

  accumulator.setType(rewriter.getF32Type());
  for (Operation *op : reduction.chain) {
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      rewriter.replaceOp(op, op->getOperand(0));
    else
      widenScalarOp(rewriter, op);
  }
}

linalg::LinalgOp mw::widenAccumulators(RewriterBase &rewriter,
                                       linalg::LinalgOp op) {
  if (op.getNumReductionLoops() == 0)
    return op;
  OpBuilder::InsertionGuard guard(rewriter);
  for (unsigned index = 0; index < op->getNumResults(); ++index) {
    Type narrow = getElementTypeOrSelf(op->getResult(index));
    std::optional<Reduction> reduction = matchReduction(op, index);
    if (!isNarrowFloat(narrow) || !reduction ||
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
      init->set(
          convertTensor(rewriter, loc, init->get(), rewriter.getF32Type()));
      result.setType(init->get().getType());
      widenBody(rewriter, op.getMatchingBlockArgument(init), *reduction);
    });

    rewriter.setInsertionPointAfter(op);
    Value rounded = convertTensor(rewriter, loc, result, narrow);
    for (OpOperand *use : uses)
      rewriter.modifyOpInPlace(use->getOwner(), [&] { use->set(rounded); });
  }
  return op;
}
