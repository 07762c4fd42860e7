//===- Repeats.cpp - Ops that are split as an earlier one -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/Repeats.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/OpaqueOps.h"

using namespace mlir;
using namespace mlir::mw;

Operation *Repeats::findFirst(Operation *op) {
  auto opaque = dyn_cast<OpaqueOp>(op);
  if (!opaque || !opaque.getRuleAttr() || opaque.getSplitAttr())
    return op;
  // The block stands for the manual regions around the op.
  SmallVector<const void *, 16> words = {
      opaque.getRuleAttr().getAsOpaquePointer(), op->getBlock()};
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
