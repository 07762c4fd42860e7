//===- GradientOps.cpp - Ops that steer mw-grad ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::mw;

/// Checks that the region called `name` maps `arguments` to `yielded`.
static LogicalResult verifySignature(Region &region, StringRef name,
                                     TypeRange arguments, TypeRange yielded) {
  Operation *op = region.getParentOp();
  if (!llvm::equal(region.getArgumentTypes(), arguments))
    return op->emitOpError("expects its ")
           << name << " to take (" << arguments << "), not ("
           << TypeRange(region.getArguments()) << ")";
  auto yield = dyn_cast<YieldOp>(region.front().back());
  if (!yield)
    return op->emitOpError("expects its ") << name << " to end in 'mw.yield'";
  if (!llvm::equal(yield.getOperandTypes(), yielded))
    return yield.emitOpError("must yield (")
           << yielded << "), not (" << yield.getOperandTypes() << ")";
  return success();
}

LogicalResult CustomGradientOp::verifyRegions() {
  // A cotangent shares its primal's sharding, which a pending sum's does not.
  if (Attribute shardings = (*this)->getAttr(MWDialect::shardingAttrName)) {
    auto findPending = [](ShardingAttr sharding) {
      return sharding.getUnreduced().empty() ? WalkResult::skip()
                                             : WalkResult::interrupt();
    };
    if (shardings.walk<WalkOrder::PreOrder>(findPending).wasInterrupted())
      return emitOpError("cannot take or return an unreduced tensor");
  }
  SmallVector<Type> resultsAndCotangents(getResultTypes());
  llvm::append_range(resultsAndCotangents, getResultTypes());
  return failure(
      failed(verifySignature(getForward(), "forward region", getOperandTypes(),
                             getResultTypes())) ||
      failed(verifySignature(getBackward(), "backward region",
                             resultsAndCotangents, getOperandTypes())));
}

LogicalResult RecomputeOp::verifyRegions() {
  return verifySignature(getBody(), "body", {}, getResultTypes());
}
