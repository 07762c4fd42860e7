//===- Iteration.cpp - One iteration of a Linalg op -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gradients/Iteration.h"
#include "Builders/StructuredOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

//===----------------------------------------------------------------------===//
// Loops and maps
//===----------------------------------------------------------------------===//

/// Whether `expr` is `a * loop + b` with `a` not zero.
static bool isInjectiveIn(AffineExpr expr, unsigned loop) {
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dim.getPosition() == loop;
  if (expr.getKind() != AffineExprKind::Add &&
      expr.getKind() != AffineExprKind::Mul)
    return false;
  auto binary = cast<AffineBinaryOpExpr>(expr);
  return isa<AffineConstantExpr>(binary.getRHS()) &&
         isInjectiveIn(binary.getLHS(), loop);
}

SmallVector<unsigned> mw::getRevisitingLoops(linalg::LinalgOp op,
                                             AffineMap map) {
  SmallVector<unsigned> loops;
  for (auto [loop, extent] : llvm::enumerate(op.getStaticLoopRanges()))
    if (extent != 1 && llvm::none_of(map.getResults(), [&](AffineExpr expr) {
          return isInjectiveIn(expr, loop);
        }))
      loops.push_back(loop);
  return loops;
}

OpFoldResult mw::getLoopExtent(ReverseSweep &sweep, linalg::LinalgOp op,
                               unsigned loop) {
  int64_t extent = op.getStaticLoopRanges()[loop];
  if (ShapedType::isStatic(extent))
    return sweep.getBuilder().getIndexAttr(extent);
  Value operand;
  unsigned dim = 0;
  // The verifier makes sure that some operand has the loop as a dimension.
  (void)op.mapIterationSpaceDimToOperandDim(loop, operand, dim);
  return tensor::getMixedSize(sweep.getBuilder(), op.getLoc(),
                              sweep.getPrimal(operand), dim);
}

SmallVector<ValidExtentAttr> mw::getValidExtents(Operation *op) {
  auto extents = op->getAttrOfType<ArrayAttr>(MWDialect::validExtentsAttrName);
  if (!extents)
    return {};
  return llvm::to_vector(extents.getAsRange<ValidExtentAttr>());
}

SmallVector<PaddedDim>
mw::buildPaddedLoops(OpBuilder &builder, linalg::LinalgOp op,
                     function_ref<bool(unsigned)> isWanted) {
  SmallVector<PaddedDim> loops;
  for (ValidExtentAttr valid : getValidExtents(op)) {
    if (!isWanted(valid.getLoop()))
      continue;
    MeshOp mesh = MeshOp::lookup(op, valid.getMesh());
    Value offset = buildBlockOffset(builder, op.getLoc(), mesh,
                                    mesh.resolve(valid.getAxes()),
                                    op.getStaticLoopRanges()[valid.getLoop()]);
    loops.push_back({valid.getLoop(), offset, valid.getExtent()});
  }
  return loops;
}

//===----------------------------------------------------------------------===//
// Iteration
//===----------------------------------------------------------------------===//

void Iteration::start(const OpBuilder &builder, Value seed) {
  sweep = outer.enter(
      *op.getBlock(), builder,
      [this](OpBuilder &at, Value value) { return supplyPrimal(at, value); },
      seed);
}

/// The operand that the op which defines `value` broadcasts or transposes.
static OpOperand *getCopiedOperand(Value value) {
  auto copy = value.getDefiningOp<linalg::LinalgOp>();
  if (!copy || copy->getNumResults() != 1 ||
      !copy.getIndexingMapsArray().back().isPermutation())
    return nullptr;
  auto yielded =
      dyn_cast<BlockArgument>(copy.getBlock()->getTerminator()->getOperand(0));
  if (!yielded || yielded.getOwner() != copy.getBlock())
    return nullptr;
  OpOperand *source = copy.getMatchingOpOperand(yielded);
  bool isPlain = copy.getMatchingIndexingMap(source).isProjectedPermutation(
      /*allowZeroInResults=*/true);
  return isPlain ? source : nullptr;
}

/// Reads through broadcasts, so that only their small sources are kept for the
/// backward pass. A contraction keeps the operands that BLAS was given.
Value Iteration::readOperand(OpBuilder &builder, Value operand, AffineMap map) {
  if (!isSumOfProducts(op)) {
    while (OpOperand *source = getCopiedOperand(operand)) {
      auto copy = cast<linalg::LinalgOp>(source->getOwner());
      map = copy.getMatchingIndexingMap(source)
                .compose(inversePermutation(copy.getIndexingMapsArray().back()))
                .compose(map);
      operand = source->get();
    }
  }
  Value primal = outer.getPrimal(operand);
  return isa<TensorType>(operand.getType()) ? readElement(builder, primal, map)
                                            : primal;
}

Value Iteration::supplyPrimal(OpBuilder &builder, Value value) {
  if (value.getParentBlock() != op.getBlock())
    return nullptr;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    OpOperand *operand = op.getMatchingOpOperand(argument);
    return readOperand(builder, operand->get(),
                       op.getMatchingIndexingMap(operand));
  }
  if (auto index = value.getDefiningOp<linalg::IndexOp>())
    return getIndex(builder, index.getDim());

  // What the forward op stored need not be computed again.
  for (auto [yielded, result] : llvm::zip_equal(
           op.getBlock()->getTerminator()->getOperands(), op->getResults())) {
    AffineMap map = op.getIndexingMapMatchingResult(result);
    if (yielded == value && getRevisitingLoops(op, map).empty())
      return readElement(builder, outer.getPrimal(result), map);
  }
  return nullptr;
}

Value ScalarIteration::readElement(OpBuilder &builder, Value tensor,
                                   AffineMap map) {
  return tensor::ExtractOp::create(
      builder, op.getLoc(), tensor,
      *affine::expandAffineMap(builder, op.getLoc(), map, positions));
}
