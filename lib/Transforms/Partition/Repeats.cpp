//===- Repeats.cpp - Ops that are split as an earlier one -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/Repeats.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::mw;

/// What stands for the rule of `op`, given its types. Null if nothing does.
static const void *identifyRule(Operation *op) {
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return opaque.getSplitAttr() ? nullptr
                                 : opaque.getRuleAttr().getAsOpaquePointer();
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return constant.getValue().getAsOpaquePointer();
  // Which terms of a sum may be pending depends on what made them.
  auto isComplete = [](Value value) {
    ShardingAttr sharding = getSharding(value);
    return !sharding || sharding.getUnreduced().empty();
  };
  if (isa<arith::AddFOp>(op) && isComplete(op->getResult(0)) &&
      llvm::all_of(op->getOperands(), isComplete))
    return op->getName().getAsOpaquePointer();
  return nullptr;
}

Operation *Repeats::findFirst(Operation *op) {
  const void *rule = identifyRule(op);
  if (!rule)
    return op;
  // The block stands for the manual regions around the op.
  SmallVector<const void *, 16> words = {rule, op->getBlock()};
  auto add = [&](Value value) {
    words.append({value.getType().getAsOpaquePointer(),
                  getSharding(value).getAsOpaquePointer()});
  };
  llvm::for_each(op->getOperands(), add);
  llvm::for_each(op->getResults(), add);
  StringRef key(reinterpret_cast<const char *>(words.data()),
                words.size_in_bytes());
  return firsts.try_emplace(key, op).first->second;
}
