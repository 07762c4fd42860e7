//===- Views.cpp - Following loops through ops ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Attention/Views.h"
#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"

using namespace mlir;
using namespace mlir::mw;

bool mw::isPlainReshape(Operation *op) {
  return isa_and_nonnull<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp>(op) &&
         !op->hasAttr(MWDialect::shardingAttrName) &&
         cast<ShapedType>(op->getOperand(0).getType()).hasStaticShape();
}

bool mw::isPlainSum(linalg::LinalgOp op) {
  std::optional<Reduction> sum = matchReduction(op, 0);
  auto start = dyn_cast_or_null<FloatAttr>(getSplatValue(op.getDpsInits()[0]));
  return sum && sum->combiner == Combiner::Sum && start &&
         start.getValue().isZero() &&
         llvm::none_of(sum->chain, llvm::IsaPred<arith::SubFOp>);
}

bool mw::isCopy(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  return op.getNumDpsInputs() == 1 && op.getNumReductionLoops() == 0 &&
         !op.isScalar(op.getDpsInputOperand(0)) &&
         body.getTerminator()->getOperand(0) == body.getArgument(0);
}

View View::skipReshapes() const {
  Value source = tensor;
  while (isPlainReshape(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  return {source, loops};
}

SmallVector<unsigned> NamedOp::getUnnamed() {
  SmallVector<unsigned> unnamed;
  for (auto [own, extent] : llvm::enumerate(op.getStaticLoopRanges()))
    if (extent != 1 && loops[own].empty())
      unnamed.push_back(own);
  return unnamed;
}

View NamedOp::getOperand(OpOperand *operand) {
  View view{operand->get(), {}};
  for (AffineExpr expr : op.getMatchingIndexingMap(operand).getResults())
    if (auto own = dyn_cast<AffineDimExpr>(expr))
      view.loops.append(loops[own.getPosition()]);
  return view;
}

/// Whether each dimension of the operands is one loop, or has extent one.
static bool hasPlainOperands(linalg::LinalgOp op) {
  if (op->getNumResults() != 1 || op.hasDynamicShape() ||
      op->hasAttr(MWDialect::shardingAttrName))
    return false;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
      return false;
    for (auto [expr, extent] :
         llvm::zip(map.getResults(), op.getShape(&operand)))
      if (extent == 0 || (extent != 1 && !isa<AffineDimExpr>(expr)))
        return false;
  }
  return true;
}

bool LoopSpace::name(NamedOp &named, OpOperand &operand, const Loops &loops) {
  AffineMap map = named.op.getMatchingIndexingMap(&operand);
  const unsigned *next = loops.begin();
  for (auto [dim, extent] : llvm::enumerate(named.op.getShape(&operand))) {
    if (extent == 1)
      continue;
    Loops parts;
    for (int64_t left = extent; left > 1; left /= extents[*next++]) {
      if (left % extents[*next] != 0) {
        if (extents[*next] % left == 0)
          missingCut = Cut{*next, left};
        return false;
      }
      parts.push_back(*next);
    }
    Loops &known = named.loops[map.getDimPosition(dim)];
    if (!known.empty() && known != parts)
      return false;
    known = parts;
  }
  return true;
}

std::optional<NamedOp> LoopSpace::nameUser(OpOperand &use, const Loops &loops) {
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  if (!op || !hasPlainOperands(op))
    return std::nullopt;
  NamedOp named{op, SmallVector<Loops>(op.getNumLoops())};
  return name(named, use, loops) ? std::optional(named) : std::nullopt;
}

std::optional<NamedOp> LoopSpace::nameProducer(const View &result) {
  auto op = result.tensor.getDefiningOp<linalg::LinalgOp>();
  return op ? nameUser(*op.getDpsInitOperand(0), result.loops) : std::nullopt;
}

SmallVector<int64_t> LoopSpace::getShape(const Loops &loops) const {
  return llvm::map_to_vector(loops,
                             [&](unsigned loop) { return extents[loop]; });
}

Indexed LoopSpace::materialize(OpBuilder &builder, Location loc,
                               const View &view) const {
  if (!isa<TensorType>(view.tensor.getType()))
    return {buildFilled(builder, loc, {}, view.tensor), {}};
  return {buildReshape(builder, loc, view.tensor, getShape(view.loops)),
          view.loops};
}
