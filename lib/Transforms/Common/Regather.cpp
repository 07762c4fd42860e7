//===- Regather.cpp - Weights to gather a second time ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Regather.h"
#include "Builders/Tensors.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

/// Whether `op` only moves or maps elements, as a view, a cast or a mask does.
static bool isCheap(Operation *op) {
  if (op->getNumResults() != 1 || !isMemoryEffectFree(op) ||
      !isa<TensorType>(op->getResult(0).getType()))
    return false;
  return getMovement(op).fuses ||
         isa<AllGatherOp, AllToAllOp, LocalSliceOp, PermuteOp>(op);
}

static bool isFree(Value value) {
  return !isa<TensorType>(value.getType()) ||
         value.getDefiningOp<tensor::EmptyOp>() || getSplatValue(value);
}

GatheredWeights GatheredWeights::find(Block &body, ValueRange parameters) {
  GatheredWeights found;
  DenseSet<Value> weights(llvm::from_range, parameters);
  auto isWeight = [&](Value value) { return weights.contains(value); };
  auto isGathered = [&](Value value) { return found.gathered.contains(value); };
  for (Operation &op : body) {
    if (llvm::none_of(op.getOperands(), isWeight) || !isCheap(&op) ||
        !llvm::all_of(op.getOperands(), [&](Value operand) {
          return isWeight(operand) || isFree(operand);
        }))
      continue;
    weights.insert(op.getResult(0));
    if (llvm::any_of(op.getOperands(), isGathered)) {
      found.gathered.insert(op.getResult(0));
    } else if (auto gather = dyn_cast<AllGatherOp>(op)) {
      found.gathered.insert(gather);
      found.shards.insert(gather.getInput());
    }
  }
  return found;
}
