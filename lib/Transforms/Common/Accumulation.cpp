//===- Accumulation.cpp - Sums over the trips of a loop -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Accumulation.h"
#include "Analysis/NcclForms.h"
#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "meshwright/Dialect/CostInterface.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

Value mw::buildNeutralLike(OpBuilder &builder, Location loc, Type like,
                           Type elementType, Combiner combiner) {
  Value neutral = buildNeutralElement(builder, loc, combiner, elementType);
  auto tensor = dyn_cast<RankedTensorType>(like);
  if (!tensor)
    return neutral;
  return buildFilled(
      builder, loc,
      getAsIndexOpFoldResult(builder.getContext(), tensor.getShape()), neutral);
}

Value mw::buildAccumulation(OpBuilder &builder, Location loc, Value total,
                            Value term, Combiner combiner) {
  auto type = dyn_cast<RankedTensorType>(total.getType());
  if (!type)
    return buildCombine(builder, loc, combiner, total,
                        buildElementCast(builder, loc, term, total.getType()));
  SmallVector<AffineMap> maps(2,
                              builder.getMultiDimIdentityMap(type.getRank()));
  SmallVector<utils::IteratorType> loops(type.getRank(),
                                         utils::IteratorType::parallel);
  return linalg::GenericOp::create(
             builder, loc, type, term, total, maps, loops,
             [&](OpBuilder &body, Location, ValueRange in) {
               linalg::YieldOp::create(
                   body, loc,
                   buildAccumulation(body, loc, in[1], in[0], combiner));
             })
      .getResult(0);
}

Value mw::getAccumulatedTerm(Operation *op) {
  auto generic = dyn_cast_or_null<linalg::GenericOp>(op);
  if (!generic || generic.getNumDpsInputs() != 1 || op->getNumResults() != 1 ||
      !llvm::all_of(generic.getIndexingMapsArray(),
                    std::mem_fn(&AffineMap::isIdentity)))
    return nullptr;
  Block &body = *generic.getBlock();
  auto add = body.back().getOperand(0).getDefiningOp<arith::AddFOp>();
  if (!add || add.getLhs() != body.getArgument(1))
    return nullptr;
  Value term = add.getRhs();
  if (auto widening = term.getDefiningOp<arith::ExtFOp>())
    term = widening.getIn();
  return term == body.getArgument(0) ? op->getOperand(0) : nullptr;
}

bool mw::commutesWithSum(Operation *op) {
  if (isa<AllGatherOp, AllToAllOp, LocalSliceOp>(op) ||
      (isa<AllReduceOp, ReduceScatterOp>(op) &&
       getReducingCombiner(op) == Combiner::Sum))
    return true;
  if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    Value fill = pad.getConstantPaddingValue();
    return fill && matchPattern(fill, m_AnyZeroFloat());
  }
  return getMovement(op).passesElementsOn() &&
         getElementTypeOrSelf(op->getOperand(0)).isFloat();
}

scf::ForOp mw::addInits(scf::ForOp loop, ValueRange inits) {
  SmallVector<Value> all(loop.getInitArgs());
  llvm::append_range(all, inits);
  OpBuilder builder(loop);
  auto longer = scf::ForOp::create(builder, loop.getLoc(), loop.getLowerBound(),
                                   loop.getUpperBound(), loop.getStep(), all);
  longer.getRegion().takeBody(loop.getRegion());
  longer->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  // The shardings no longer match the results in number.
  longer->removeDiscardableAttr(MWDialect::shardingAttrName);
  loop->replaceAllUsesWith(longer.getResults().drop_back(inits.size()));
  loop.erase();
  return longer;
}

void mw::sortOps(Block &block) {
  DenseMap<Operation *, SmallVector<Operation *, 1>> waiting;
  DenseSet<Operation *> placed;
  SmallVector<Operation *> stack(
      llvm::make_pointer_range(llvm::reverse(block)));
  while (!stack.empty()) {
    Operation *op = stack.pop_back_val(), *missing = nullptr;
    forEachRead(op, [&](OpOperand &use) {
      if (Operation *source = use.get().getDefiningOp();
          source && source->getBlock() == &block && !placed.contains(source))
        missing = source;
    });
    if (missing) {
      waiting[missing].push_back(op);
      continue;
    }
    if (op != &block.back())
      op->moveBefore(&block, block.end());
    placed.insert(op);
    llvm::append_range(stack, llvm::reverse(waiting[op]));
  }
}
