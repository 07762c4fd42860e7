//===- TrainingStep.cpp - The parts of a training step --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Dialect/StepSettings.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/PipelineOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

bool mw::isTrained(FunctionOpInterface function, unsigned index) {
  return function.getArgAttr(index, MWDialect::paramAttrName) &&
         !function.getArgAttr(index, frozenAttrName);
}

scf::ForOp mw::findMicrobatchLoop(FunctionOpInterface function) {
  for (auto loop : function.front().getOps<scf::ForOp>())
    if (loop->hasAttr(microbatchesAttrName))
      return loop;
  return nullptr;
}

OpOperand *mw::getRunningTotal(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  if (!loop || !loop->hasAttr(microbatchesAttrName) ||
      op->getNumResults() != 1 || !op->hasOneUse() ||
      !isa<scf::YieldOp>(*op->user_begin()) ||
      op->user_begin()->getParentOp() != loop)
    return nullptr;
  Value total = loop.getRegionIterArg(op->use_begin()->getOperandNumber());
  for (OpOperand &use : op->getOpOperands())
    if (use.get() == total)
      return &use;
  return nullptr;
}

Block &mw::getPassesBlock(FunctionOpInterface function) {
  scf::ForOp loop = findMicrobatchLoop(function);
  return loop ? *loop.getBody() : function.front();
}

bool mw::isRepeatable(Operation *op) {
  auto effects = getEffectsRecursively(op);
  // An assertion writes, but to nothing in particular.
  return effects && llvm::all_of(*effects, [](const auto &effect) {
           return isa<MemoryEffects::Write>(effect.getEffect()) &&
                  !effect.getValue();
         });
}

void mw::forEachRead(Operation *op, function_ref<void(OpOperand &)> visit) {
  for (OpOperand &use : op->getOpOperands())
    visit(use);
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { visit(*use); });
}

static bool hasManyElements(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && (!type.hasStaticShape() || type.getNumElements() > 1);
}

/// The first result that is one float, or else the first. Null if there is
/// none.
static Value findLoss(FunctionOpInterface function) {
  ValueRange results = function.front().getTerminator()->getOperands();
  for (Value result : results)
    if (!hasManyElements(result) && getElementTypeOrSelf(result).isFloat())
      return result;
  return results.empty() ? nullptr : results.front();
}

SmallVector<Operation *> mw::findLossReductions(FunctionOpInterface function) {
  Value loss =
      function.getFunctionBody().hasOneBlock() ? findLoss(function) : nullptr;
  if (!loss)
    return {};
  Block &block = getPassesBlock(function);
  SmallVector<Operation *> found;
  SetVector<Value> reached;
  reached.insert(loss);
  for (size_t next = 0; next < reached.size(); ++next) {
    auto value = dyn_cast<OpResult>(reached[next]);
    if (!value)
      continue;
    Operation *op = value.getOwner();
    if (op == block.getParentOp()) {
      reached.insert(block.back().getOperand(value.getResultNumber()));
      continue;
    }
    SmallVector<Value> read;
    forEachRead(op, [&](OpOperand &use) { read.push_back(use.get()); });
    if (op->getBlock() != &block ||
        (!isa<BarrierOp>(op) && llvm::none_of(read, hasManyElements)))
      reached.insert_range(read);
    else
      found.push_back(op);
  }
  return found;
}

Operation *mw::findForwardEnd(FunctionOpInterface function) {
  Operation *end = nullptr;
  if (getRank(function)) {
    for (auto begin : getPassesBlock(function).getOps<BeginPassOp>())
      if (begin.getKind() != PassKind::Forward)
        return begin->getPrevNode();
    return nullptr;
  }
  for (Operation *op : findLossReductions(function))
    if (!end || end->isBeforeInBlock(op))
      end = op;
  for (Operation *op = end; op && (op = op->getNextNode());)
    if (llvm::any_of(op->getResults(), hasManyElements))
      return end;
  return nullptr;
}

bool mw::onlyPreparesOperand(Operation *op) {
  if (op->getNumResults() != 1 ||
      !isa<RankedTensorType>(op->getResult(0).getType()) ||
      !isMemoryEffectFree(op))
    return false;
  return getMovement(op).fuses || op->hasTrait<OpTrait::ConstantLike>() ||
         op->hasTrait<OpTrait::Elementwise>() ||
         isa<AllGatherOp, AllToAllOp, LocalSliceOp, PermuteOp, ReshardOp,
             ShardingConstraintOp>(op);
}

DenseSet<Value> mw::findWeights(FunctionOpInterface function) {
  DenseSet<Value> weights, constants;
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), MWDialect::paramAttrName))
      weights.insert(argument);
  auto visit = [&](Operation &op) {
    if (isa<BarrierOp>(op) && op.getNumOperands() == 1 &&
        op.getParentOp()->hasAttr(microbatchesAttrName) &&
        weights.contains(op.getOperand(0)))
      return (void)weights.insert(op.getResult(0));
    // Before its micro-batches, a rank receives weights that another stores.
    if (isa<ReceiveOp>(op))
      return (void)weights.insert(op.getResult(0));
    bool readsWeight = false, readsData = false;
    forEachRead(&op, [&](OpOperand &use) {
      if (weights.contains(use.get()))
        readsWeight = true;
      else if (isa<TensorType>(use.get().getType()))
        readsData |= !constants.contains(use.get());
    });
    if (!readsData && onlyPreparesOperand(&op))
      (readsWeight ? weights : constants).insert(op.getResult(0));
  };
  llvm::for_each(function.front(), visit);
  if (scf::ForOp loop = findMicrobatchLoop(function))
    llvm::for_each(*loop.getBody(), visit);
  return weights;
}
