//===- Collapses.cpp - Undoing merged batch dimensions --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Exporters merge batch with heads, or with the sequence, to fit a named
// matmul, and part them again afterwards. The merged dimension cannot be split
// along both at once, so the ops in between get a loop for each.
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Prepare/Prepare.h"
#include "meshwright/Dialect/Dialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

/// The extents that a dimension or loop is made of.
using Parts = SmallVector<int64_t, 2>;

static Parts getParts(RankedTensorType expanded, ArrayRef<int64_t> group) {
  Parts parts;
  for (int64_t dim : group)
    if (expanded.getDimSize(dim) != 1)
      parts.push_back(expanded.getDimSize(dim));
  return parts;
}

/// What a collapse merged into `dim` of `value`, if more than one extent.
static std::optional<Parts> getMergedParts(Value value, unsigned dim) {
  auto collapse = value.getDefiningOp<tensor::CollapseShapeOp>();
  if (!collapse || !collapse.getSrcType().hasStaticShape() ||
      collapse->hasAttr(MWDialect::shardingAttrName))
    return std::nullopt;
  Parts parts =
      getParts(collapse.getSrcType(), collapse.getReassociationIndices()[dim]);
  return parts.size() > 1 ? std::optional(parts) : std::nullopt;
}

/// The coarsest parts of which both `lhs` and `rhs` are made, if there are any.
/// Grouped-query attention merges [batch, heads] and [batch, groups, repeats].
static std::optional<Parts> refine(Parts lhs, Parts rhs) {
  Parts common;
  while (!lhs.empty() && !rhs.empty()) {
    int64_t part = std::min(lhs.front(), rhs.front());
    for (Parts *side : {&lhs, &rhs}) {
      if (part <= 0 || side->front() % part != 0)
        return std::nullopt;
      side->front() /= part;
      if (side->front() == 1)
        side->erase(side->begin());
    }
    common.push_back(part);
  }
  return common;
}

static bool canGainLoops(linalg::LinalgOp op) {
  return op->getNumResults() == 1 && !op.hasDynamicShape() &&
         !op.hasIndexSemantics() && !op->hasAttr(MWDialect::shardingAttrName) &&
         llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
           return map.isProjectedPermutation(/*allowZeroInResults=*/true);
         });
}

static std::optional<unsigned> findDim(linalg::LinalgOp op, OpOperand *operand,
                                       unsigned loop) {
  return op.getMatchingIndexingMap(operand).getResultPosition(
      getAffineDimExpr(loop, op.getContext()));
}

/// Whether `loop` is reduced away, or parted in a like way again soon after.
static bool isPartedLater(linalg::LinalgOp op, unsigned loop,
                          const Parts &parts, unsigned depth = 0) {
  constexpr unsigned maxDepth = 8;
  std::optional<unsigned> dim = findDim(op, op.getDpsInitOperand(0), loop);
  return !dim || llvm::any_of(op->getUses(), [&](OpOperand &use) {
    if (auto expand = dyn_cast<tensor::ExpandShapeOp>(use.getOwner())) {
      Parts later = getParts(expand.getResultType(),
                             expand.getReassociationIndices()[*dim]);
      return later.size() > 1 && refine(later, parts);
    }
    auto user = dyn_cast<linalg::LinalgOp>(use.getOwner());
    if (!user || depth == maxDepth || !canGainLoops(user))
      return false;
    auto next = dyn_cast<AffineDimExpr>(
        user.getMatchingIndexingMap(&use).getResult(*dim));
    return next && isPartedLater(user, next.getPosition(), parts, depth + 1);
  });
}

/// The parts of `loop`, if all inputs that carry it were merged from such.
static std::optional<Parts> findLoopParts(linalg::LinalgOp op, unsigned loop) {
  std::optional<Parts> common;
  for (OpOperand *input : op.getDpsInputOperands()) {
    std::optional<unsigned> dim = findDim(op, input, loop);
    if (!dim || getSplatValue(input->get()))
      continue;
    std::optional<Parts> parts = getMergedParts(input->get(), *dim);
    common = parts && common ? refine(*common, *parts) : parts;
    if (!common)
      return std::nullopt;
  }
  return common && isPartedLater(op, loop, *common) ? common : std::nullopt;
}

/// `value` with each dimension in its `parts`. A constant is made anew.
static Value expandOperand(OpBuilder &builder, Location loc, Value value,
                           ArrayRef<Parts> dims,
                           SmallVectorImpl<ReassociationIndices> &groups) {
  SmallVector<int64_t> shape;
  for (const Parts &parts : dims) {
    groups.push_back(llvm::to_vector<2>(
        llvm::seq<int64_t>(shape.size(), shape.size() + parts.size())));
    llvm::append_range(shape, parts);
  }
  if (shape.size() == dims.size())
    return value;
  Type elementType = getTensorType(value).getElementType();
  if (value.getDefiningOp<tensor::EmptyOp>())
    return tensor::EmptyOp::create(builder, loc, shape, elementType);
  if (Attribute splat = getSplatValue(value))
    if (Value scalar =
            arith::ConstantOp::materialize(builder, splat, elementType, loc))
      return buildFilled(builder, loc,
                         getAsIndexOpFoldResult(builder.getContext(), shape),
                         scalar);
  if (auto collapse = value.getDefiningOp<tensor::CollapseShapeOp>())
    value = collapse.getSrc();
  return buildReshape(builder, loc, value, shape);
}

void mw::partMergedLoops(RewriterBase &rewriter, linalg::LinalgOp op) {
  auto isCollapse = [](Value value) {
    return value.getDefiningOp<tensor::CollapseShapeOp>();
  };
  if (llvm::none_of(op->getOperands(), isCollapse) || !canGainLoops(op) ||
      llvm::is_contained(op.getStaticLoopRanges(), 0))
    return;

  SmallVector<Parts> loopParts;
  SmallVector<unsigned> firstLoop;
  SmallVector<utils::IteratorType> loops;
  for (auto [loop, extent, kind] :
       llvm::enumerate(op.getStaticLoopRanges(), op.getIteratorTypesArray())) {
    loopParts.push_back(findLoopParts(op, loop).value_or(Parts{extent}));
    firstLoop.push_back(loops.size());
    loops.append(loopParts.back().size(), kind);
  }
  if (loops.size() == loopParts.size())
    return;

  rewriter.setInsertionPoint(op);
  Location loc = op.getLoc();
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  SmallVector<ReassociationIndices> groups;
  for (OpOperand &operand : op->getOpOperands()) {
    SmallVector<Parts> dims;
    SmallVector<AffineExpr> exprs;
    for (auto [expr, extent] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   op.getShape(&operand))) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      dims.push_back(loop ? loopParts[loop.getPosition()] : Parts{extent});
      for (unsigned part = 0; part < dims.back().size(); ++part)
        exprs.push_back(loop ? rewriter.getAffineDimExpr(
                                   firstLoop[loop.getPosition()] + part)
                             : expr);
    }
    groups.clear();
    operands.push_back(
        expandOperand(rewriter, loc, operand.get(), dims, groups));
    maps.push_back(AffineMap::get(loops.size(), 0, exprs, op.getContext()));
  }

  auto parted = linalg::GenericOp::create(
      rewriter, loc, operands.back().getType(), ArrayRef(operands).drop_back(),
      operands.back(), maps, loops);
  rewriter.inlineRegionBefore(op->getRegion(0), parted.getRegion(),
                              parted.getRegion().end());
  Value result = parted.getResult(0);
  if (result.getType() != op->getResult(0).getType())
    result = tensor::CollapseShapeOp::create(rewriter, loc, result, groups);
  rewriter.replaceOp(op, result);
}

void mw::cancelReshapes(RewriterBase &rewriter, tensor::ExpandShapeOp op) {
  auto collapse = op.getSrc().getDefiningOp<tensor::CollapseShapeOp>();
  if (!collapse || !collapse.getSrcType().hasStaticShape() ||
      !op.getType().hasStaticShape() || op.getType().getNumElements() == 0 ||
      collapse->hasAttr(MWDialect::shardingAttrName))
    return;
  detachAnnotations(rewriter, op);
  rewriter.setInsertionPoint(op);
  rewriter.replaceOp(op, buildReshape(rewriter, op.getLoc(), collapse.getSrc(),
                                      op.getType().getShape()));
}
