//===- Normalize.cpp - Forms that have gradient rules ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Grad/Normalize.h"
#include "Builders/Tensors.h"
#include "Gradients/Linalg.h"
#include "Transforms/Import/Prepare/Prepare.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using namespace mlir::mw;

/// Whether `op` makes a tensor of floats, and has a form in Linalg.
static bool needsLowering(Operation *op) {
  if (op->getNumResults() != 1 || op->hasTrait<OpTrait::ConstantLike>())
    return false;
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  return type && type.getElementType().isFloat() &&
         (OpTrait::hasElementwiseMappableTraits(op) ||
          isa<tensor::SplatOp>(op) ||
          isa_and_nonnull<tosa::TosaDialect>(op->getDialect()));
}

static LogicalResult lowerSplat(tensor::SplatOp op, PatternRewriter &rewriter) {
  rewriter.replaceOp(op,
                     buildFilled(rewriter, op.getLoc(),
                                 getMixedValues(op.getType().getShape(),
                                                op.getDynamicSizes(), rewriter),
                                 op.getInput()));
  return success();
}

/// Marks the padded loops of `op`, which stands for an elementwise op. Where a
/// shard has extent one, its type no longer says which inputs are broadcast, so
/// all count as such: masking the cotangent of padding does no harm.
static void setValidExtents(linalg::LinalgOp op, ArrayAttr extents) {
  op->setDiscardableAttr(MWDialect::validExtentsAttrName, extents);
  auto generic = dyn_cast<linalg::GenericOp>(op.getOperation());
  if (!generic)
    return;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (ValidExtentAttr valid : extents.getAsRange<ValidExtentAttr>())
    if (op.getStaticLoopRanges()[valid.getLoop()] == 1)
      for (AffineMap &map : llvm::drop_end(maps))
        map = map.replace(getAffineDimExpr(valid.getLoop(), op.getContext()),
                          getAffineConstantExpr(0, op.getContext()),
                          map.getNumDims(), /*numResultSyms=*/0);
  generic.setIndexingMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
}

static void lowerToLinalg(FunctionOpInterface function) {
  MLIRContext *context = function.getContext();
  TypeConverter converter;
  tosa::populateTosaTypeConversion(converter);
  RewritePatternSet set(context);
  linalg::populateElementwiseToLinalgConversionPatterns(set);
  set.add(lowerSplat);
  if (context->getLoadedDialect<tosa::TosaDialect>()) {
    tosa::populateTosaToLinalgConversionPatterns(converter, &set);
    tosa::populateTosaToLinalgNamedConversionPatterns(converter, &set, {});
    tosa::populateTosaToTensorConversionPatterns(converter, &set);
  }
  FrozenRewritePatternSet patterns(std::move(set));
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return needsLowering(op) ? std::nullopt : std::optional(true);
  });

  SmallVector<Operation *> ops;
  function->walk([&](Operation *op) {
    if (needsLowering(op))
      ops.push_back(op);
  });
  IRRewriter rewriter(context);
  for (Operation *op : ops) {
    detachAnnotations(rewriter, op);
    auto extents =
        op->getAttrOfType<ArrayAttr>(MWDialect::validExtentsAttrName);
    Operation *before = op->getPrevNode(), *after = op->getNextNode();
    // An op that no pattern takes stays, and is reported if it is active.
    if (failed(applyPartialConversion(op, target, patterns)) || !extents)
      continue;
    for (Operation *made = after->getPrevNode(); made != before;
         made = made->getPrevNode())
      if (auto structured = dyn_cast<linalg::LinalgOp>(made))
        setValidExtents(structured, extents);
  }
}

/// A schedule is for the program as it was, so its collectives block again.
static void removeSchedule(FunctionOpInterface function) {
  SmallVector<StartOp> starts;
  function->walk([&](StartOp start) { starts.push_back(start); });
  IRRewriter rewriter(function.getContext());
  for (StartOp start : starts) {
    Operation *end = start.getBody().front().getTerminator();
    rewriter.inlineBlockBefore(end->getBlock(), start, start.getInputs());
    rewriter.replaceOp(start.getWait(), end->getOperands());
    rewriter.eraseOp(end);
    rewriter.eraseOp(start);
  }
  function->walk(
      [&](RaggedWaitOp wait) { rewriter.replaceOp(wait, wait.getPending()); });
}

void mw::normalizeForGradients(FunctionOpInterface function) {
  removeSchedule(function);
  lowerToLinalg(function);
  // These rewrites choose how ties are shared, so the unsharded program needs
  // them to agree with the sharded one.
  if (!getPartitionMesh(function))
    prepareBody(function.getFunctionBody());
  else
    expandIdioms(function.getFunctionBody());
}

bool mw::peelSequentialLoops(FunctionOpInterface function,
                             const DenseSet<Value> &active) {
  SmallVector<linalg::LinalgOp> ops;
  function->walk([&](linalg::LinalgOp op) {
    // Tiling needs results that it can slice.
    auto canTile = [&](OpResult result) {
      return op.getIndexingMapMatchingResult(result).isProjectedPermutation();
    };
    if (llvm::any_of(op->getResults(),
                     [&](Value result) { return active.contains(result); }) &&
        !getSequentialLoops(op).empty() &&
        llvm::all_of(op->getResults(), canTile))
      ops.push_back(op);
  });

  IRRewriter rewriter(function.getContext());
  for (linalg::LinalgOp op : ops) {
    SmallVector<int64_t> tileSizes(op.getNumLoops(), 0);
    for (unsigned loop : getSequentialLoops(op))
      tileSizes[loop] = 1;
    detachAnnotations(rewriter, op);
    rewriter.setInsertionPoint(op);
    FailureOr<linalg::TiledLinalgOp> tiled = linalg::tileLinalgOp(
        rewriter, op, linalg::LinalgTilingOptions().setTileSizes(tileSizes));
    if (succeeded(tiled))
      rewriter.replaceOp(op, tiled->tensorResults);
  }
  return !ops.empty();
}
