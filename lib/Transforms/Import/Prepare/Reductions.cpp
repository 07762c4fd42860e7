//===- Reductions.cpp - Accumulators that can be split --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Accumulators.h"
#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Transforms/Import/Prepare/Prepare.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

/// Whether each input has a loop that the other lacks. Such a result is as
/// large as an input, so sending it in f32 would double a model's traffic.
static bool isPlainMatmul(linalg::LinalgOp op) {
  if (!isSumOfProducts(op))
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto hasOwnLoop = [&](AffineMap own, AffineMap other) {
    return llvm::any_of(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
      return own.isFunctionOfDim(loop) && !other.isFunctionOfDim(loop);
    });
  };
  return hasOwnLoop(maps[0], maps[1]) && hasOwnLoop(maps[1], maps[0]);
}

static bool isUnreduced(Value value) {
  ShardingAttr sharding = getSharding(value);
  return sharding && !sharding.getUnreduced().empty();
}

/// Were the start value an operand, it would have to be replicated along the
/// reduced axes, even if the result is scattered over them.
static void joinStartAfterwards(RewriterBase &rewriter, linalg::LinalgOp op,
                                OpResult result) {
  std::optional<Reduction> reduction =
      matchReduction(op, result.getResultNumber());
  OpOperand *init = op.getDpsInitOperand(result.getResultNumber());
  Value start = init->get();
  if (!reduction || isUnreduced(start) || isUnreduced(result))
    return;
  Combiner combiner = reduction->combiner;
  if (Attribute splat = getSplatValue(start);
      splat && canCombineRepeatedly(combiner, splat))
    return;

  detachAnnotations(rewriter, op);
  Location loc = op.getLoc();
  Type type = getElementTypeOrSelf(start);
  rewriter.setInsertionPoint(op);
  init->set(buildFilled(rewriter, loc,
                        tensor::getMixedSizes(rewriter, loc, start),
                        buildNeutralElement(rewriter, loc, combiner, type)));
  rewriter.setInsertionPointAfter(op);
  Value joined =
      buildMap(rewriter, loc, tensor::getMixedSizes(rewriter, loc, start), type,
               {start, result}, [&](OpBuilder &body, ValueRange in) {
                 return buildCombine(body, loc, combiner, in[0], in[1]);
               });
  rewriter.replaceAllUsesExcept(result, joined, joined.getDefiningOp());
}

void mw::normalizeAccumulators(RewriterBase &rewriter, linalg::LinalgOp op) {
  if (op.getNumReductionLoops() == 0 || !op.hasPureTensorSemantics())
    return;
  auto isNarrowerThan = [&](unsigned width) {
    return llvm::any_of(op->getResultTypes(), [&](Type type) {
      return getElementTypeOrSelf(type).isFloat() &&
             getElementTypeOrSelf(type).getIntOrFloatBitWidth() < width;
    });
  };
  // Eight bits cannot hold a part of a sum, and are summed in f32 in any case.
  if (isNarrowerThan(32) && (isNarrowerThan(16) || !isPlainMatmul(op)) &&
      llvm::none_of(op->getResults(), isUnreduced)) {
    detachAnnotations(rewriter, op);
    op = widenAccumulators(rewriter, op);
  }
  for (OpResult result : op->getResults())
    joinStartAfterwards(rewriter, op, result);
}
