//===- Views.cpp - Following loops through ops ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/SequenceParallel/Views.h"
#include "Builders/Tensors.h"

using namespace mlir;
using namespace mlir::mw;

View View::skipReshapes() const {
  Value source = tensor;
  while (isa_and_nonnull<tensor::CastOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp>(source.getDefiningOp())) {
    Operation *op = source.getDefiningOp();
    if (op->hasAttr(MWDialect::shardingAttrName) ||
        !cast<ShapedType>(op->getOperand(0).getType()).hasStaticShape())
      break;
    source = op->getOperand(0);
  }
  return {source, loops};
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

std::optional<NamedOp> LoopSpace::nameProducer(const View &result) {
  auto op = result.tensor.getDefiningOp<linalg::LinalgOp>();
  if (!op || !hasPlainOperands(op))
    return std::nullopt;
  NamedOp named{op, SmallVector<Loops>(op.getNumLoops()), {}};
  AffineMap map = op.getIndexingMapsArray().back();
  const unsigned *next = result.loops.begin();
  for (auto [dim, extent] :
       llvm::enumerate(getTensorType(result.tensor).getShape())) {
    for (int64_t left = extent; left > 1; left /= extents[*next++]) {
      if (left % extents[*next] != 0) {
        if (extents[*next] % left == 0)
          missingCut = Cut{*next, left};
        return std::nullopt;
      }
      named.loops[map.getDimPosition(dim)].push_back(*next);
    }
  }
  for (auto [own, extent] : llvm::enumerate(op.getStaticLoopRanges()))
    if (extent != 1 && named.loops[own].empty())
      named.reduced.push_back(own);
  return named;
}

Indexed LoopSpace::materialize(OpBuilder &builder, Location loc,
                               const View &view) const {
  SmallVector<int64_t> shape = llvm::map_to_vector(
      view.loops, [&](unsigned loop) { return extents[loop]; });
  return {buildReshape(builder, loc, view.tensor, shape), view.loops};
}
