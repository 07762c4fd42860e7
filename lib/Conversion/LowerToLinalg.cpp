//===- LowerToLinalg.cpp - Tensor ops that bufferize ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Accumulators.h"
#include "Builders/Padding.h"
#include "Builders/Scalars.h"
#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/Ops.h"
#include "meshwright/Dialect/PipelineOps.h"
#include "meshwright/Dialect/ScatterOps.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LOWERTOLINALG
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static LogicalResult lowerSoftmax(linalg::SoftmaxOp op,
                                  PatternRewriter &rewriter) {
  if (!op.hasPureTensorSemantics())
    return failure();
  FailureOr<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
  return results;
}

/// The element of the result of `op` at `position`.
static Value buildPackedElement(OpBuilder &builder, linalg::PackOp op,
                                ValueRange position) {
  Location loc = op.getLoc();
  SmallVector<Value> where(position.take_front(op.getSourceRank()));
  if (!op.getOuterDimsPerm().empty())
    applyPermutationToVector(where,
                             invertPermutationVector(op.getOuterDimsPerm()));
  ArithBuilder math(builder, loc);
  Value isInside = arith::ConstantIntOp::create(builder, loc, 1, /*width=*/1);
  for (auto [dim, tile, inTile] :
       llvm::zip_equal(op.getInnerDimsPos(), op.getMixedTiles(),
                       position.drop_front(op.getSourceRank()))) {
    Value size = getValueOrCreateConstantIndexOp(builder, loc, tile);
    where[dim] = math.add(math.mul(where[dim], size), inTile);
    Value extent = tensor::DimOp::create(builder, loc, op.getSource(), dim);
    isInside = math._and(isInside, math.slt(where[dim], extent));
  }
  if (!op.getPaddingValue())
    return tensor::ExtractOp::create(builder, loc, op.getSource(), where);
  auto read = [&](OpBuilder &body, Location) {
    Value element = tensor::ExtractOp::create(body, loc, op.getSource(), where);
    scf::YieldOp::create(body, loc, element);
  };
  auto pad = [&](OpBuilder &body, Location) {
    scf::YieldOp::create(body, loc, op.getPaddingValue());
  };
  return scf::IfOp::create(builder, loc, isInside, read, pad).getResult(0);
}

static LogicalResult lowerPack(linalg::PackOp op, PatternRewriter &rewriter) {
  if (succeeded(linalg::lowerPack(rewriter, op)))
    return success();
  // Upstream handles only tiles of a static size.
  rewriter.replaceOpWithNewOp<tensor::GenerateOp>(
      op, op->getResult(0).getType(),
      tensor::createDynamicDimValues(rewriter, op.getLoc(), op.getDest()),
      [&](OpBuilder &body, Location loc, ValueRange position) {
        tensor::YieldOp::create(body, loc,
                                buildPackedElement(body, op, position));
      });
  return success();
}

static LogicalResult lowerUnPack(linalg::UnPackOp op,
                                 PatternRewriter &rewriter) {
  return linalg::lowerUnPack(rewriter, op);
}

static LogicalResult lowerGatherOp(tensor::GatherOp op,
                                   PatternRewriter &rewriter) {
  lowerGather(rewriter, op);
  return success();
}

/// Replaces `op` with loops that `update` `dest` for each element of `updates`.
static void replaceWithUpdates(
    PatternRewriter &rewriter, Operation *op, Value updates, Value dest,
    function_ref<Value(OpBuilder &, ValueRange position, Value dest)> update) {
  Location loc = op->getLoc();
  SmallVector<Value> ends = getValueOrCreateConstantIndexOp(
      rewriter, loc, tensor::getMixedSizes(rewriter, loc, updates));
  SmallVector<Value> zeros(ends.size(), buildIndex(rewriter, loc, 0));
  SmallVector<Value> ones(ends.size(), buildIndex(rewriter, loc, 1));
  auto buildBody = [&](OpBuilder &body, Location, ValueRange position,
                       ValueRange carried) -> scf::ValueVector {
    return {update(body, position, carried.front())};
  };
  rewriter.replaceOp(
      op, scf::buildLoopNest(rewriter, loc, zeros, ends, ones, dest, buildBody)
              .results);
}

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

static LogicalResult lowerScatterToLoops(ScatterOp op,
                                         PatternRewriter &rewriter) {
  if (op.getType().getNumElements() == 0) {
    rewriter.replaceOp(op, op.getDest());
    return success();
  }
  replaceWithUpdates(rewriter, op, op.getUpdates(), op.getDest(),
                     [&](OpBuilder &body, ValueRange position, Value dest) {
                       return buildUpdate(body, op.getLoc(), op, position,
                                          dest);
                     });
  return success();
}

/// One loop for each dimension of the source, inserting element by element.
static LogicalResult lowerScatter(tensor::ScatterOp op,
                                  PatternRewriter &rewriter) {
  Location loc = op.getLoc();
  ArrayRef<int64_t> scatterDims = op.getScatterDims();
  int64_t batchRank = op.getIndicesType().getRank() - 1;
  int64_t destRank = op.getDestType().getRank();
  bool keepsUnitDims = op.getSourceType().getRank() == batchRank + destRank;

  auto update = [&](OpBuilder &body, ValueRange position, Value dest) -> Value {
    SmallVector<Value> target;
    ValueRange inSlice = position.drop_front(batchRank);
    for (int64_t dim = 0; dim < destRank; ++dim) {
      const int64_t *scattered = llvm::find(scatterDims, dim);
      if (scattered == scatterDims.end()) {
        target.push_back(inSlice.front());
        inSlice = inSlice.drop_front();
        continue;
      }
      SmallVector<Value> where(position.take_front(batchRank));
      where.push_back(buildIndex(body, loc, scattered - scatterDims.begin()));
      target.push_back(getValueOrCreateCastToIndexLike(
          body, loc, body.getIndexType(),
          tensor::ExtractOp::create(body, loc, op.getIndices(), where)));
      inSlice = inSlice.drop_front(keepsUnitDims ? 1 : 0);
    }
    Value element =
        tensor::ExtractOp::create(body, loc, op.getSource(), position);
    return tensor::InsertOp::create(body, loc, element, dest, target);
  };
  replaceWithUpdates(rewriter, op, op.getSource(), op.getDest(), update);
  return success();
}

/// Lowers a cast that keeps the bits of each element. Casts of scalars between
/// signed, unsigned and signless integers cancel in the LLVM dialect.
template <typename OpT>
static LogicalResult lowerBitcast(OpT op, PatternRewriter &rewriter) {
  if (op->getNumOperands() != 1 || op->getNumResults() != 1)
    return failure();
  auto source = dyn_cast<RankedTensorType>(op->getOperand(0).getType());
  auto target = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!source || !target || source.getShape() != target.getShape())
    return failure();
  Type from = getSignlessType(source.getElementType());
  Type to = getSignlessType(target.getElementType());
  if (from != to && !isa<tensor::BitcastOp>(op))
    return failure();

  Location loc = op.getLoc();
  auto convert = [&](OpBuilder &body, ValueRange elements) {
    Value bits = castSignedness(body, loc, elements.front(), from);
    if (from != to)
      bits = arith::BitcastOp::create(body, loc, to, bits);
    return castSignedness(body, loc, bits, target.getElementType());
  };
  rewriter.replaceOp(op, buildMap(rewriter, loc, target.getElementType(),
                                  op->getOperand(0), convert));
  return success();
}

/// Bufferization would place the source at an offset that may not verify.
static LogicalResult lowerPadOfNothing(tensor::PadOp op,
                                       PatternRewriter &rewriter) {
  ReifiedRankedShapedTypeDims shapes;
  if (!llvm::is_contained(op.getSourceType().getShape(), 0) ||
      failed(reifyResultShapes(rewriter, op, shapes)))
    return failure();
  SmallVector<Value> sizes;
  for (auto [dim, size] : llvm::enumerate(shapes.front()))
    if (op.getType().isDynamicDim(dim))
      sizes.push_back(
          getValueOrCreateConstantIndexOp(rewriter, op.getLoc(), size));
  auto generate =
      tensor::GenerateOp::create(rewriter, op.getLoc(), op.getType(), sizes);
  rewriter.inlineRegionBefore(op.getRegion(), generate.getBody(),
                              generate.getBody().end());
  rewriter.replaceOp(op, generate);
  return success();
}

/// Lifting branches to loops leaves these for values that nothing reads.
static LogicalResult lowerPoison(ub::PoisonOp op, PatternRewriter &rewriter) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!type)
    return failure();
  SmallVector<Value> sizes(type.getNumDynamicDims(),
                           buildIndex(rewriter, op.getLoc(), 0));
  rewriter.replaceOpWithNewOp<tensor::EmptyOp>(op, type, sizes);
  return success();
}

/// Upstream's expansion applies each bound from the wrong side.
static LogicalResult lowerClamp(math::ClampFOp op, PatternRewriter &rewriter) {
  Value raised = arith::MaximumFOp::create(rewriter, op.getLoc(), op.getValue(),
                                           op.getMin());
  rewriter.replaceOpWithNewOp<arith::MinimumFOp>(op, raised, op.getMax());
  return success();
}

/// Bufferization takes an init that the body does not read to be overwritten,
/// and does not copy it, even if the op writes only some of its elements.
static void copyPartlyWrittenInits(RewriterBase &rewriter,
                                   linalg::LinalgOp op) {
  rewriter.setInsertionPoint(op);
  for (OpOperand &init : op.getDpsInitsMutable()) {
    auto type = dyn_cast<RankedTensorType>(init.get().getType());
    if (type && !readsOperand(op, &init) &&
        !isSurjective(op.getMatchingIndexingMap(&init), type.getShape()))
      init.set(bufferization::AllocTensorOp::create(
          rewriter, op.getLoc(), type, /*dynamicSizes=*/ValueRange(),
          init.get()));
  }
}

/// A matrix product is rounded back into the tensor that it adds to, so that a
/// loop which carries that keeps one buffer.
static linalg::LinalgOp widen(RewriterBase &rewriter, linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || !isMatrixProduct(op))
    return widenAccumulators(rewriter, widenLongSums(rewriter, op));
  Value init = op.getDpsInits().front();
  op = widenAccumulators(rewriter, op);
  if (op->getResult(0).getType() != init.getType() && !getSplatValue(init))
    for (Operation *rounding : op->getUsers())
      if (matchConversion(rounding))
        rounding->setOperand(1, init);
  return op;
}

namespace {
/// Nothing need compute a tensor without elements, and views of one would have
/// strides of zero, which upstream's layouts cannot express.
struct ReplaceEmptyResults : RewritePattern {
  explicit ReplaceEmptyResults(MLIRContext *context)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/2, context) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    // The results of a pipeline's calls must keep their readers.
    if (isa<tensor::EmptyOp, DispatchOp, PassOp>(op))
      return failure();
    for (Value result : op->getResults()) {
      auto type = dyn_cast<RankedTensorType>(result.getType());
      if (!type || !type.hasStaticShape() ||
          !llvm::is_contained(type.getShape(), 0) || result.use_empty())
        continue;
      rewriter.replaceAllUsesWith(
          result,
          tensor::EmptyOp::create(rewriter, op->getLoc(), type, ValueRange()));
      return success();
    }
    return failure();
  }
};

struct LowerToLinalgPass : mw::impl::LowerToLinalgBase<LowerToLinalgPass> {
  void runOnOperation() override;
};
} // namespace

void LowerToLinalgPass::runOnOperation() {
  RewritePatternSet patterns(&getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  linalg::populateDecomposeWinogradOpsPatterns(patterns);
  tensor::populateDecomposeTensorConcatPatterns(patterns);
  patterns.add<ReplaceEmptyResults>(&getContext());
  patterns.add(lowerSoftmax)
      .add(lowerPack)
      .add(lowerUnPack)
      .add(lowerGatherOp)
      .add(lowerScatter)
      .add(lowerScatterToLoops)
      .add(lowerBitcast<tensor::BitcastOp>)
      .add(lowerBitcast<UnrealizedConversionCastOp>)
      .add(lowerClamp)
      .add(lowerPadOfNothing)
      .add(lowerPoison);
  if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
    return signalPassFailure();

  SmallVector<linalg::LinalgOp> structured;
  getOperation()->walk([&](linalg::LinalgOp op) { structured.push_back(op); });
  IRRewriter rewriter(&getContext());
  for (linalg::LinalgOp op : structured)
    copyPartlyWrittenInits(rewriter, widen(rewriter, op));

  // A tensor must not be kept from fusing only because its extents are needed.
  getOperation()->walk([](tensor::DimOp dim) {
    while (auto maker = dim.getSource().getDefiningOp<linalg::LinalgOp>())
      dim.getSourceMutable().assign(
          maker.getDpsInits()[cast<OpResult>(dim.getSource())
                                  .getResultNumber()]);
  });
}
