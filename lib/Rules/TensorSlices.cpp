//===- TensorSlices.cpp - Rules for slices, pads and concatenation --------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Along a dimension that such an op shifts, the operand is read through a
// window. Partitioning fetches it, so that the local op finds each element at
// the position where the result wants it, and has only to choose among them.
// The local op then no longer sees an offset that is out of range, so an
// assertion takes over that check.
//
//===----------------------------------------------------------------------===//

#include "Builders/DynamicBlocks.h"
#include "Builders/SliceBounds.h"
#include "Builders/Tensors.h"
#include "Dialect/SizeHints.h"
#include "Rules/Linearity.h"
#include "Rules/Models.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::mw;

/// Whether the slice takes all of a dimension. Its offset must then be zero,
/// even if it is known only at run time.
static bool takesAll(OffsetSizeAndStrideOpInterface slice, unsigned dim,
                     int64_t extent) {
  return ShapedType::isStatic(extent) &&
         slice.getStaticSizes()[dim] == extent &&
         (extent == 1 || slice.getStaticStrides()[dim] == 1);
}

/// Whether the slice takes more than one element, at a place known statically.
static bool takesWindow(OffsetSizeAndStrideOpInterface slice, unsigned dim,
                        int64_t extent) {
  return ShapedType::isStatic(extent) && !slice.isDynamicOffset(dim) &&
         slice.getStaticSizes()[dim] > 1 && slice.getStaticStrides()[dim] > 0;
}

/// Whether the slice is expected to take all of a dynamic dimension.
static bool coversDynamic(OffsetSizeAndStrideOpInterface slice, unsigned dim,
                          int64_t extent) {
  return ShapedType::isDynamic(extent) && slice.isDynamicSize(dim) &&
         coversDim(slice, dim);
}

/// Checks that the slice does take all of `dim`, of which `shard` has one of
/// `count` blocks. Returns the block's extent.
static Value buildCoveredBlock(OpBuilder &builder,
                               OffsetSizeAndStrideOpInterface slice,
                               Value shard, unsigned dim, int64_t count) {
  Location loc = slice.getLoc();
  Value whole = buildWholeExtent(builder, loc, shard, dim, count);
  assertExtentIs(builder, loc, whole, slice.getMixedSizes()[dim],
                 uncoveredMessage);
  assertSliceFits(builder, slice, dim, whole);
  return buildEvenBlockExtent(builder, loc, whole, count);
}

/// The local value may know other extents statically than the op's type does.
static void replaceWithLocal(RewriterBase &rewriter, Operation *op,
                             const OpPartition &partition, Value local) {
  if (local.getType() != partition.getLocalType(0))
    local = tensor::CastOp::create(rewriter, op->getLoc(),
                                   partition.getLocalType(0), local);
  rewriter.replaceOp(op, local);
}

static Value buildAnd(OpBuilder &builder, Location loc, Value lhs, Value rhs) {
  return lhs ? arith::AndIOp::create(builder, loc, lhs, rhs) : rhs;
}

namespace {

struct ExtractSliceModel
    : RuleModel<ExtractSliceModel, tensor::ExtractSliceOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    auto slice = cast<tensor::ExtractSliceOp>(op);
    std::optional<Combiner> combiner =
        getLookupCombiner(slice.getType().getElementType());
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    ShardingRule rule;
    DimRules source, result;
    for (auto [dim, extent] :
         llvm::enumerate(slice.getSourceType().getShape())) {
      DimRule &sourceDim = source.emplace_back();
      DimRule resultDim;
      int64_t size = slice.getStaticSizes()[dim];
      if (takesAll(slice, dim, extent) && !dropped[dim]) {
        sourceDim = resultDim = DimRule(rule.addFactor(size));
      } else if (coversDynamic(slice, dim, extent)) {
        sourceDim = resultDim = DimRule(rule.addFactor(size));
        allowDynamicSplit(op, rule.factors.back());
      } else if (takesWindow(slice, dim, extent)) {
        sourceDim = resultDim = DimRule(rule.addFactor(size));
        sourceDim.window = {slice.getStaticStrides()[dim],
                            slice.getStaticOffsets()[dim]};
      } else if (size == 1 && extent > 1 && combiner) {
        sourceDim = DimRule(rule.addFactor(extent, FactorKind::Indexed));
      }
      if (!dropped[dim])
        result.push_back(resultDim);
    }
    rule.operands.push_back({&slice.getSourceMutable(), source});
    rule.results.push_back({result, combiner.value_or(Combiner::Sum)});
    rule.makesAnyRange = true;
    addLinearFactorToMove(rule);
    return rule;
  }

  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const {
    auto slice = cast<tensor::ExtractSliceOp>(op);
    Location loc = op->getLoc();
    const ShardingRule &rule = partition.getRule();
    SmallVector<OpFoldResult> offsets = slice.getMixedOffsets(),
                              sizes = slice.getMixedSizes();
    Value owned;
    bool hasPaddedWindow = false;
    for (auto [index, dim, offset, size] :
         llvm::enumerate(rule.operands[0].dims, offsets, sizes)) {
      if (!partition.isSplit(dim))
        continue;
      unsigned factor = dim.factors.front();
      if (ShapedType::isDynamic(rule.factors[factor].size)) {
        size = buildCoveredBlock(rewriter, slice, slice.getSource(), index,
                                 partition.getNumBlocks(factor));
        continue;
      }
      if (slice.isDynamicOffset(index))
        assertSliceFits(rewriter, slice, index,
                        rewriter.getIndexAttr(rule.factors[factor].size));
      int64_t block = partition.getBlockExtent(factor);
      if (rule.factors[factor].kind == FactorKind::Parallel) {
        offset = rewriter.getIndexAttr(0);
        size = rewriter.getIndexAttr(block);
        hasPaddedWindow |= dim.window && partition.isPadded(factor);
        continue;
      }
      Value local = arith::SubIOp::create(
          rewriter, loc, getValueOrCreateConstantIndexOp(rewriter, loc, offset),
          buildBlockOffset(rewriter, loc, partition, factor));
      owned = buildAnd(rewriter, loc, owned,
                       buildIsInRange(rewriter, loc, local, 0, block));
      offset = arith::MinUIOp::create(rewriter, loc, local,
                                      buildIndex(rewriter, loc, block - 1))
                   .getResult();
    }

    auto type = cast<RankedTensorType>(partition.getLocalType(0));
    Type elementType = type.getElementType();
    Value result =
        tensor::ExtractSliceOp::create(rewriter, loc, type, slice.getSource(),
                                       offsets, sizes, slice.getMixedStrides());
    if (Attribute covered = op->getDiscardableAttr(coversAttrName))
      result.getDefiningOp()->setDiscardableAttr(coversAttrName, covered);
    if (owned)
      result = buildMap(rewriter, loc, elementType, result,
                        [&](OpBuilder &body, ValueRange in) {
                          return arith::SelectOp::create(
                              body, loc, owned, in.front(),
                              buildLookupMiss(body, loc, elementType));
                        });
    // The result's padding lies over real elements of the source, which the
    // undefined gradient of padding must not reach.
    if (hasPaddedWindow && isa<FloatType, ComplexType>(elementType))
      result = maskPadding(
          rewriter, loc, result,
          buildPaddedDims(rewriter, loc, partition, rule.results[0].dims),
          buildZero(rewriter, loc, elementType));
    replaceWithLocal(rewriter, op, partition, result);
  }
};

struct InsertSliceModel : RuleModel<InsertSliceModel, tensor::InsertSliceOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    auto insert = cast<tensor::InsertSliceOp>(op);
    if (llvm::any_of(insert.getStaticStrides(),
                     [](int64_t stride) { return stride <= 0; }))
      return failure();
    ArrayRef<int64_t> shape = insert.getDestType().getShape();
    llvm::SmallBitVector dropped = insert.getDroppedDims();
    ShardingRule rule;
    DimRules dest = rule.addFactors(shape), source;
    bool hasDynamicSplit =
        llvm::any_of(llvm::seq(shape.size()), [&](unsigned dim) {
          return coversDynamic(insert, dim, shape[dim]);
        });
    for (auto [dim, extent] : llvm::enumerate(shape)) {
      bool isCovered = coversDynamic(insert, dim, extent);
      // Picking the elements that fall in a shard needs static blocks.
      if (isCovered)
        allowDynamicSplit(op, rule.factors[dim]);
      else if (hasDynamicSplit &&
               (dropped[dim] || !takesAll(insert, dim, extent)))
        rule.factors[dim].kind = FactorKind::Unsplittable;
      if (dropped[dim])
        continue;
      // Otherwise every device gets all of the dimension, and picks from it.
      DimRule &sourceDim = source.emplace_back();
      if (isCovered || takesAll(insert, dim, extent))
        sourceDim = dest[dim];
      else if (takesWindow(insert, dim, extent))
        sourceDim = DimRule(dim, Window{1, -insert.getStaticOffsets()[dim], 1,
                                        insert.getStaticStrides()[dim]});
    }
    rule.operands.push_back({&insert.getSourceMutable(), source});
    rule.operands.push_back({&insert.getDestMutable(), dest});
    rule.results.push_back({dest});
    rule.makesAnyRange = true;
    addLinearFactorToMove(rule);
    return rule;
  }

  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const {
    auto insert = cast<tensor::InsertSliceOp>(op);
    // The op's operands are shards by now, so it cannot say this itself.
    SmallVector<const DimRule *> sourceDims =
        alignSourceDims(insert, partition.getRule());
    if (llvm::any_of(llvm::seq(sourceDims.size()), [&](unsigned dim) {
          const DimRule *source = sourceDims[dim];
          return partition.isSplit(dim) &&
                 (!source || source->factors.empty() || source->window);
        })) {
      assertFits(rewriter, insert, partition, sourceDims);
      replaceWithLocal(rewriter, op, partition,
                       buildMerge(rewriter, insert, partition, sourceDims));
      return;
    }
    SmallVector<OpFoldResult> offsets = insert.getMixedOffsets(),
                              sizes = insert.getMixedSizes();
    for (auto [dim, factor] : llvm::enumerate(
             ArrayRef(partition.getRule().factors).take_front(sizes.size()))) {
      if (!partition.isSplit(dim))
        continue;
      if (ShapedType::isDynamic(factor.size)) {
        sizes[dim] = buildCoveredBlock(rewriter, insert, insert.getDest(), dim,
                                       partition.getNumBlocks(dim));
        continue;
      }
      assertSliceFits(rewriter, insert, dim,
                      rewriter.getIndexAttr(factor.size));
      offsets[dim] = rewriter.getIndexAttr(0);
      sizes[dim] = rewriter.getIndexAttr(partition.getBlockExtent(dim));
    }
    Attribute covered = op->getDiscardableAttr(coversAttrName);
    auto local = rewriter.replaceOpWithNewOp<tensor::InsertSliceOp>(
        op, insert.getSource(), insert.getDest(), offsets, sizes,
        insert.getMixedStrides());
    if (covered)
      local->setDiscardableAttr(coversAttrName, covered);
  }

private:
  static SmallVector<const DimRule *>
  alignSourceDims(tensor::InsertSliceOp insert, const ShardingRule &rule);
  static void assertFits(OpBuilder &builder, tensor::InsertSliceOp insert,
                         const OpPartition &partition,
                         ArrayRef<const DimRule *> sourceDims);
  static Value buildMerge(OpBuilder &builder, tensor::InsertSliceOp insert,
                          const OpPartition &partition,
                          ArrayRef<const DimRule *> sourceDims);
};

struct PadModel : RuleModel<PadModel, tensor::PadOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    auto pad = cast<tensor::PadOp>(op);
    Value fill = pad.getConstantPaddingValue();
    if (!fill)
      return failure();
    ShardingRule rule;
    DimRules result = rule.addFactors(pad.getResultType().getShape()),
             source = result;
    bool isConstant = matchPattern(fill, m_Constant());
    for (auto [dim, factor, low, high, extent] :
         llvm::zip_equal(source, rule.factors, pad.getStaticLow(),
                         pad.getStaticHigh(), pad.getSourceType().getShape())) {
      if (ShapedType::isDynamic(extent) && ShapedType::isDynamic(factor.size) &&
          low == 0 && high == 0)
        allowDynamicSplit(op, factor);
      else if (ShapedType::isDynamicShape({low, high, extent}))
        factor.kind = FactorKind::Unsplittable;
      else if (low != 0 || high != 0)
        dim.window = Window{1, -low};
      // The gradient of the fill would sum over a shard's padding as well.
      factor.evenOnly = !isConstant;
    }
    rule.operands.push_back({&pad.getSourceMutable(), source});
    if (!isConstant)
      rule.operands.push_back(
          {&pad.getBody()->getTerminator()->getOpOperand(0), {}});
    rule.results.push_back({result});
    rule.makesAnyRange = isConstant;
    if (matchPattern(fill, m_AnyZeroFloat()))
      addLinearFactorToMove(rule);
    return rule;
  }

  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const {
    auto pad = cast<tensor::PadOp>(op);
    Location loc = op->getLoc();
    const ShardingRule &rule = partition.getRule();
    SmallVector<OpFoldResult> lows = pad.getMixedLowPad(),
                              highs = pad.getMixedHighPad();
    SmallVector<std::pair<unsigned, Value>> windows;
    for (auto [index, dim] : llvm::enumerate(rule.operands[0].dims)) {
      if (!dim.window || !partition.isSplit(dim))
        continue;
      windows.emplace_back(index,
                           buildBlockOffset(rewriter, loc, partition, index));
      lows[index] = highs[index] = rewriter.getIndexAttr(0);
    }
    if (windows.empty())
      return partition.retypeResults(rewriter, op);

    Value fill = pad.getConstantPaddingValue();
    if (fill.getParentBlock() == pad.getBody())
      rewriter.moveOpBefore(fill.getDefiningOp(), op);
    Value padded = rewriter.createOrFold<tensor::PadOp>(
        loc, partition.getLocalType(0), pad.getSource(), lows, highs, fill);
    replaceWithLocal(
        rewriter, op, partition,
        buildMap(
            rewriter, loc, fill.getType(), padded,
            [&](OpBuilder &body, ValueRange in) {
              Value inside;
              for (auto [dim, offset] : windows)
                inside = buildAnd(
                    body, loc, inside,
                    buildIsInRange(
                        body, loc, buildGlobalIndex(body, loc, dim, offset),
                        pad.getStaticLow()[dim],
                        rule.factors[dim].size - pad.getStaticHigh()[dim]));
              return arith::SelectOp::create(body, loc, inside, in.front(),
                                             fill);
            }));
  }
};

struct ConcatModel : RuleModel<ConcatModel, tensor::ConcatOp> {
  FailureOr<ShardingRule> getShardingRule(Operation *op) const {
    auto concat = cast<tensor::ConcatOp>(op);
    ShardingRule rule;
    DimRules result = rule.addFactors(concat.getResultType().getShape());
    int64_t start = 0;
    for (OpOperand &input : op->getOpOperands()) {
      ArrayRef<int64_t> shape = getTensorType(input.get()).getShape();
      for (auto [factor, extent] : llvm::zip_equal(rule.factors, shape))
        if (ShapedType::isDynamic(extent))
          factor.kind = FactorKind::Unsplittable;
      rule.operands.push_back({&input, result});
      rule.operands.back().dims[concat.getDim()].window = Window{1, -start};
      start += std::max<int64_t>(shape[concat.getDim()], 0);
    }
    for (auto [dim, factor] : llvm::enumerate(rule.factors))
      if (dim != concat.getDim() &&
          llvm::all_of(op->getOperands(), [&, dim = dim](Value input) {
            return getTensorType(input).isDynamicDim(dim);
          }))
        allowDynamicSplit(op, factor);
    rule.results.push_back({result});
    rule.makesAnyRange = true;
    addLinearFactorToMove(rule);
    return rule;
  }

  void localize(Operation *op, RewriterBase &rewriter,
                const OpPartition &partition) const {
    auto concat = cast<tensor::ConcatOp>(op);
    unsigned dim = concat.getDim();
    if (!partition.isSplit(dim))
      return partition.retypeResults(rewriter, op);
    Location loc = op->getLoc();
    Value offset = buildBlockOffset(rewriter, loc, partition, dim);
    auto choose = [&](OpBuilder &body, ValueRange elements) {
      Value position = buildGlobalIndex(body, loc, dim, offset);
      Value chosen = elements.front();
      for (auto [element, input] : llvm::drop_begin(
               llvm::zip_equal(elements, partition.getRule().operands))) {
        Value hasBegun = arith::CmpIOp::create(
            body, loc, arith::CmpIPredicate::uge, position,
            buildIndex(body, loc, -input.dims[dim].window->offset));
        chosen = arith::SelectOp::create(body, loc, hasBegun, element, chosen);
      }
      return chosen;
    };
    replaceWithLocal(rewriter, op, partition,
                     buildMap(rewriter, loc,
                              concat.getResultType().getElementType(),
                              concat.getInputs(), choose));
  }
};

} // namespace

/// For each dimension of the destination, the rule of the source's, or null if
/// the source lacks it. Which ones of size one it lacks makes no difference,
/// unless they have a factor.
SmallVector<const DimRule *>
InsertSliceModel::alignSourceDims(tensor::InsertSliceOp insert,
                                  const ShardingRule &rule) {
  ArrayRef<DimRule> source = rule.operands[0].dims;
  ArrayRef<int64_t> shape = insert.getSourceType().getShape();
  SmallVector<const DimRule *> aligned;
  for (auto [dim, size] : llvm::enumerate(insert.getStaticSizes())) {
    bool isPresent =
        !source.empty() && (source.front().factors.empty()
                                ? shape.front() == size
                                : source.front().factors.front() == dim);
    aligned.push_back(isPresent ? &source.front() : nullptr);
    source = source.drop_front(isPresent);
    shape = shape.drop_front(isPresent);
  }
  return aligned;
}

/// Checks along every dimension what the whole insertion would.
void InsertSliceModel::assertFits(OpBuilder &builder,
                                  tensor::InsertSliceOp insert,
                                  const OpPartition &partition,
                                  ArrayRef<const DimRule *> sourceDims) {
  Location loc = insert.getLoc();
  SmallVector<OpFoldResult> sizes = insert.getMixedSizes();
  int64_t nextInSource = 0;
  for (auto [dim, sourceDim] : llvm::enumerate(sourceDims)) {
    assertSliceFits(
        builder, insert, dim,
        partition.isSplit(dim)
            ? builder.getIndexAttr(partition.getRule().factors[dim].size)
            : tensor::getMixedSize(builder, loc, insert.getDest(), dim));
    if (sourceDim && insert.isDynamicSize(dim))
      assertExtentIs(
          builder, loc,
          tensor::getMixedSize(builder, loc, insert.getSource(), nextInSource),
          sizes[dim]);
    nextInSource += sourceDim ? 1 : 0;
  }
}

/// The destination's shard, with the elements that fall in it replaced.
Value InsertSliceModel::buildMerge(OpBuilder &builder,
                                   tensor::InsertSliceOp insert,
                                   const OpPartition &partition,
                                   ArrayRef<const DimRule *> sourceDims) {
  Location loc = insert.getLoc();
  auto materialize = [&](ArrayRef<OpFoldResult> values) {
    return getValueOrCreateConstantIndexOp(builder, loc, values);
  };
  SmallVector<Value> starts = materialize(insert.getMixedOffsets());
  SmallVector<Value> sizes = materialize(insert.getMixedSizes());
  SmallVector<Value> strides = materialize(insert.getMixedStrides());
  SmallVector<Value> sourceStarts(starts.size());
  for (auto [dim, start, sourceDim] : llvm::enumerate(starts, sourceDims)) {
    if (!partition.isSplit(dim))
      continue;
    start = arith::SubIOp::create(
        builder, loc, start, buildBlockOffset(builder, loc, partition, dim));
    if (sourceDim && partition.isSplit(*sourceDim) && sourceDim->window &&
        sourceDim->window->dilation > 1)
      sourceStarts[dim] =
          buildRangeStart(builder, loc, partition, dim,
                          partition.getRange(dim).through(
                              *sourceDim->window, partition.getNumBlocks(dim)));
  }

  auto merge = [&](OpBuilder &body, ValueRange old) -> Value {
    Value inside;
    SmallVector<Value> indices;
    for (auto [dim, sourceDim] : llvm::enumerate(sourceDims)) {
      Value index = linalg::IndexOp::create(body, loc, dim);
      Value distance = arith::SubIOp::create(body, loc, index, starts[dim]);
      Value step =
          body.createOrFold<arith::DivUIOp>(loc, distance, strides[dim]);
      inside =
          buildAnd(body, loc, inside,
                   arith::CmpIOp::create(body, loc, arith::CmpIPredicate::ult,
                                         step, sizes[dim]));
      if (step != distance) {
        Value reached = arith::MulIOp::create(body, loc, step, strides[dim]);
        inside =
            buildAnd(body, loc, inside,
                     arith::CmpIOp::create(body, loc, arith::CmpIPredicate::eq,
                                           reached, distance));
      }
      if (sourceStarts[dim])
        indices.push_back(
            arith::SubIOp::create(body, loc, step, sourceStarts[dim]));
      else if (sourceDim)
        indices.push_back(partition.isSplit(*sourceDim) ? index : step);
    }
    auto read = [&](OpBuilder &then, Location) {
      scf::YieldOp::create(
          then, loc,
          tensor::ExtractOp::create(then, loc, insert.getSource(), indices)
              .getResult());
    };
    auto keep = [&](OpBuilder &otherwise, Location) {
      scf::YieldOp::create(otherwise, loc, old);
    };
    return scf::IfOp::create(body, loc, inside, read, keep).getResult(0);
  };
  return buildMap(builder, loc, insert.getDestType().getElementType(),
                  insert.getDest(), merge);
}

void mw::registerTensorSliceRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    context->loadDialect<cf::ControlFlowDialect>();
    tensor::ExtractSliceOp::attachInterface<ExtractSliceModel>(*context);
    tensor::InsertSliceOp::attachInterface<InsertSliceModel>(*context);
    tensor::PadOp::attachInterface<PadModel>(*context);
    tensor::ConcatOp::attachInterface<ConcatModel>(*context);
  });
}
