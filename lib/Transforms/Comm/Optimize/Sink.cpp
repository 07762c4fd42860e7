//===- Sink.cpp - All-reduces through linear ops --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/OpCosts.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Transforms/Comm/Optimize/Rewrites.h"
#include "meshwright/Dialect/OpaqueOps.h"

using namespace mlir;
using namespace mlir::mw;

/// Keeps the search from being quadratic in the length of a chain.
constexpr unsigned maxSteps = 16;

/// Whether `value` is known to be the same on every device. As a term of a sum,
/// it must also be zero, or it would count once for each.
static bool isUniform(Value value, bool isTerm) {
  Attribute splat = getSplatValue(value);
  return splat && (!isTerm || canCombineRepeatedly(Combiner::Sum, splat));
}

/// Whether `op` applies one linear map to `input` on all devices. Its rule says
/// that it is linear; the map is the same if all else that it reads is.
static bool isLinearIn(Operation *op, Value input) {
  auto described = dyn_cast<ShardingRuleOpInterface>(op);
  if (!described || op->getNumResults() != 1)
    return false;
  FailureOr<ShardingRule> rule = described.getShardingRule();
  if (failed(rule))
    return false;
  auto hasRole = [&](OpOperand &use, OperandRole role) {
    return llvm::any_of(rule->operands, [&](const OperandRule &operand) {
      return operand.use == &use && operand.role == role;
    });
  };
  if (!hasRole(*input.use_begin(), OperandRole::Linear))
    return false;

  WalkResult result = op->walk([&](Operation *user) -> WalkResult {
    auto isAllowed = [&](OpOperand &use) {
      Value value = use.get();
      return value == input ||
             op->isAncestor(value.getParentRegion()->getParentOp()) ||
             hasRole(use, OperandRole::Ignored) ||
             isUniform(value, hasRole(use, OperandRole::Linear));
    };
    return success(!isa<AxisIndexOp>(user) &&
                   llvm::all_of(user->getOpOperands(), isAllowed));
  });
  return !result.wasInterrupted();
}

/// Whether `op` records that it differs between the devices of `reduce`.
static bool isSplitAmong(Operation *op, AllReduceOp reduce) {
  auto opaque = dyn_cast<OpaqueOp>(op);
  if (!opaque || !opaque.getSplitAttr())
    return false;
  AxisList group =
      MeshOp::lookup(reduce, reduce.getMeshAttr()).resolve(reduce.getAxes());
  return subtractAxes(group, meshwright::flattenAxes(opaque.getFactorAxes())) !=
         group;
}

/// The op after `value` if a pending sum can pass through it, or null.
static Operation *getLinearUser(Value value) {
  Operation *user = getOnlyUser(value);
  if (!user || !isLinearIn(user, value) ||
      !getTensorType(user->getResult(0)).hasStaticShape())
    return nullptr;
  return user;
}

/// Whether an all-reduce that made `value` might merge with what uses it.
static bool invitesMerging(Value value) {
  Operation *user = getOnlyUser(value);
  return user && (isa<AllReduceOp, LocalSliceOp, ReduceScatterOp>(user) ||
                  isAddition(user));
}

/// Moves `op` to the smallest tensor in the chain of linear ops that follows.
/// Among equals it stays early, where there is more to overlap with, unless the
/// end of the chain gives the other patterns something to work on.
static LogicalResult sinkAllReduce(AllReduceOp op, PatternRewriter &rewriter) {
  if (op.getCombiner() != Combiner::Sum || !op.getType().hasStaticShape())
    return failure();
  Value best = op, value = op;
  for (unsigned step = 0; step < maxSteps; ++step) {
    Operation *user = getLinearUser(value);
    if (!user || isSplitAmong(user, op))
      break;
    value = user->getResult(0);
    double bytes = getTensorBytes(value.getType());
    double least = getTensorBytes(best.getType());
    if (bytes < least || (bytes == least && invitesMerging(value)))
      best = value;
  }
  if (best == op)
    return failure();

  // The layouts are those of another tensor now, so they are dropped.
  rewriter.setInsertionPointAfterValue(best);
  auto sunk =
      AllReduceOp::create(rewriter, op.getLoc(), best, op.getMeshAttr(),
                          op.getAxes(), op.getCombinerAttr(), TransitionAttr());
  rewriter.replaceAllUsesExcept(best, sunk, sunk);
  rewriter.replaceOp(op, op.getInput());
  return success();
}

void mw::populateSinkPatterns(RewritePatternSet &patterns) {
  patterns.add(sinkAllReduce);
}
