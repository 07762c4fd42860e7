//===- Copies.cpp - What each stage makes for itself ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Stages/Cut/Copies.h"
#include "Analysis/TrainingStep.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Stages/Passes.h"
#include "meshwright/Dialect/CostInterface.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

static bool isCheap(Operation *op) {
  return op->getNumResults() > 0 && !op->hasAttr(cutAttrName) &&
         isRepeatable(op) && !multiplies(op);
}

/// Whether the next value of `carried` follows from it and constants alone, and
/// other ops read it too.
static bool countsTrips(BlockArgument carried, scf::ForOp loop) {
  Operation *step =
      loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp();
  return step && loop->isProperAncestor(step) && isCheap(step) &&
         step->getNumRegions() == 0 &&
         llvm::any_of(carried.getUsers(),
                      [&](Operation *user) { return user != step; }) &&
         llvm::all_of(step->getOperands(), [&](Value operand) {
           return operand == carried || loop.isDefinedOutsideOfLoop(operand) ||
                  matchPattern(operand, m_Constant());
         });
}

Copies::Copies(Block &block, bool isSparing)
    : block(block), isSparing(isSparing) {
  auto loop = dyn_cast<scf::ForOp>(block.getParentOp());
  for (Value argument : (loop ? *loop->getBlock() : block).getArguments())
    origins[argument] = {isParameter(argument), !isParameter(argument),
                         argument};
  if (loop) {
    visitOutside(loop);
    for (BlockArgument carried : loop.getRegionIterArgs()) {
      if (countsTrips(carried, loop))
        counters.insert(carried);
      else
        origins[carried].readsData = true;
    }
  }
  for (Operation &op : block.without_terminator())
    visit(&op);
}

/// Has a source if all that is no constant has the same.
Copies::Origin Copies::mergeOrigins(Operation *op) const {
  Origin merged;
  forEachRead(op, [&](OpOperand &use) {
    Origin other = origins.lookup(use.get());
    if (other.isConstant())
      return;
    bool isSame = merged.isConstant() || merged.source == other.source;
    merged = {merged.isLearned || other.isLearned,
              merged.readsData || other.readsData,
              isSame ? other.source : nullptr};
  });
  return merged;
}

void Copies::visitOutside(Operation *loop) {
  for (Operation &op :
       llvm::make_range(loop->getBlock()->begin(), loop->getIterator())) {
    Origin origin = mergeOrigins(&op);
    for (Value result : op.getResults())
      if (!origin.isConstant())
        origins[result] = {origin.isLearned, origin.readsData, result};
  }
}

bool Copies::isAvailable(Value value) const {
  if (value.getParentBlock() != &block)
    return true;
  if (Operation *op = value.getDefiningOp())
    return contains(op);
  auto loop = dyn_cast<scf::ForOp>(block.getParentOp());
  return !loop || value == loop.getInductionVar() || isCounter(value);
}

void Copies::visit(Operation *op) {
  bool isCopied = true;
  forEachRead(op, [&](OpOperand &use) { isCopied &= isAvailable(use.get()); });
  isCopied = isCopied && isCheap(op);

  Origin origin = mergeOrigins(op);
  bool passesOn =
      isCopied && (isa<BarrierOp>(op) || getViewed(op->getResult(0)));
  bool prepares =
      passesOn || (isCopied && (onlyPreparesOperand(op) ||
                                llvm::none_of(op->getResultTypes(),
                                              llvm::IsaPred<TensorType>)));
  if (!origin.isConstant())
    isCopied &=
        isSparing ? passesOn : !origin.isLearned || (prepares && origin.source);
  if (!isCopied || !prepares)
    origin.source = nullptr;
  // What follows a pinned cut is part of the model's main line.
  origin.readsData |= op->hasAttr(cutAttrName);

  if (isCopied)
    ops.insert(op);
  bool isSource = isCopied && !origin.source && !origin.isConstant();
  for (Value result : op->getResults())
    origins[result] = {origin.isLearned, origin.readsData,
                       isSource ? result : origin.source};
}
