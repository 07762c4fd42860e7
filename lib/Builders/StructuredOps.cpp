//===- StructuredOps.cpp - What the body of a Linalg op computes ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Dialect/Combiners.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

/// How the owner of `use` combines its other operands into that one.
static std::optional<Combiner> matchAccumulation(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<arith::SubFOp, arith::SubIOp>(op) && use.getOperandNumber() == 0)
    return Combiner::Sum;
  if (isa<math::FmaOp>(op) && use.getOperandNumber() == 2)
    return Combiner::Sum;
  return matchCombiner(op);
}

std::optional<Reduction> mw::matchReduction(linalg::LinalgOp op,
                                            unsigned index) {
  Reduction reduction{};
  Value running = op.getRegionOutputArgs()[index];
  if (isa<ShapedType>(running.getType()))
    return std::nullopt;
  while (running.hasOneUse()) {
    OpOperand &use = *running.use_begin();
    Operation *user = use.getOwner();
    if (user->getBlock() != op.getBlock())
      break;
    if (isa<linalg::YieldOp>(user)) {
      if (use.getOperandNumber() != index || reduction.terms.empty())
        break;
      return reduction;
    }
    if (!isa<arith::ExtFOp, arith::TruncFOp>(user)) {
      std::optional<Combiner> combiner = matchAccumulation(use);
      if (!combiner ||
          (!reduction.terms.empty() && *combiner != reduction.combiner))
        break;
      reduction.combiner = *combiner;
      for (OpOperand &operand : user->getOpOperands())
        if (&operand != &use)
          reduction.terms.push_back(&operand);
    }
    reduction.chain.push_back(user);
    running = user->getResult(0);
  }
  return std::nullopt;
}

bool mw::isSumOfProducts(linalg::LinalgOp op) {
  if (op.getNumDpsInputs() != 2 || op.getNumDpsInits() != 1 ||
      op.getNumReductionLoops() == 0)
    return false;
  std::optional<Reduction> reduction = matchReduction(op, 0);
  if (!reduction || reduction->combiner != Combiner::Sum)
    return false;

  auto skipCasts = [](Value value) {
    while (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp,
                           arith::ExtUIOp, arith::TruncIOp, arith::SIToFPOp,
                           arith::UIToFPOp>(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    return value;
  };
  Operation *product = reduction->terms.front()->getOwner();
  bool isFused = isa<math::FmaOp>(product);
  if (reduction->terms.size() != (isFused ? 2 : 1))
    return false;
  if (!isFused) {
    product = skipCasts(reduction->terms.front()->get()).getDefiningOp();
    if (!product || matchCombiner(product) != Combiner::Product)
      return false;
  }
  std::array<Value, 2> factors = {skipCasts(product->getOperand(0)),
                                  skipCasts(product->getOperand(1))};
  return std::is_permutation(factors.begin(), factors.end(),
                             op.getRegionInputArgs().begin());
}

bool mw::isMatrixProduct(Operation *op) {
  auto product = dyn_cast_or_null<linalg::LinalgOp>(op);
  if (!product || !isSumOfProducts(product))
    return false;
  SmallVector<AffineMap> maps = product.getIndexingMapsArray();
  for (auto [loop, extent] : llvm::enumerate(product.getStaticLoopRanges()))
    if (extent != 1 && maps[2].isFunctionOfDim(loop) &&
        maps[0].isFunctionOfDim(loop) != maps[1].isFunctionOfDim(loop))
      return true;
  return false;
}

Operation *mw::matchConversion(Operation *op) {
  auto map = dyn_cast_or_null<linalg::LinalgOp>(op);
  if (!map || op->getNumOperands() != 2 || map.getNumDpsInputs() != 1 ||
      !llvm::all_of(map.getIndexingMapsArray(),
                    std::mem_fn(&AffineMap::isIdentity)))
    return nullptr;
  Block &body = *map.getBlock();
  Operation &first = body.front();
  bool converts = isa<arith::ExtFOp, arith::TruncFOp>(first) &&
                  first.getNextNode() == body.getTerminator() &&
                  first.getOperand(0) == body.getArgument(0) &&
                  first.hasOneUse() && !first.hasAttr("roundingmode");
  return converts ? &first : nullptr;
}

bool mw::isSurjective(AffineMap map, ArrayRef<int64_t> shape) {
  for (auto [expr, extent] : llvm::zip_equal(map.getResults(), shape)) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    auto usesLoop = [&](AffineExpr other) {
      return other.isFunctionOfDim(loop.getPosition());
    };
    if (extent != 1 &&
        (!loop || llvm::count_if(map.getResults(), usesLoop) > 1))
      return false;
  }
  return true;
}

linalg::GenericOp mw::generalize(RewriterBase &rewriter, linalg::LinalgOp op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op.getOperation()))
    return generic;
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  auto generic = linalg::GenericOp::create(
      rewriter, op.getLoc(), op->getResultTypes(), op.getDpsInputs(),
      op.getDpsInits(), op.getIndexingMapsArray(), op.getIteratorTypesArray());
  for (NamedAttribute attr : op->getDiscardableAttrs())
    if (attr.getName() !=
            linalg::LinalgDialect::kMemoizedIndexingMapsAttrName &&
        attr.getName().getValue().contains('.'))
      generic->setDiscardableAttr(attr.getName(), attr.getValue());
  rewriter.inlineRegionBefore(op->getRegion(0), generic.getRegion(),
                              generic.getRegion().end());
  rewriter.replaceOp(op, generic);
  return generic;
}

linalg::GenericOp mw::buildEmptyGeneric(OpBuilder &builder, Location loc,
                                        ValueRange inputs, ValueRange inits,
                                        ArrayRef<AffineMap> maps,
                                        ArrayRef<utils::IteratorType> loops) {
  auto generic = linalg::GenericOp::create(builder, loc, inits.getTypes(),
                                           inputs, inits, maps, loops);
  Block &body = generic.getRegion().emplaceBlock();
  for (Value operand : generic->getOperands())
    body.addArgument(getElementTypeOrSelf(operand), loc);
  return generic;
}
