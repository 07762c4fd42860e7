//===- ScoreCode.cpp - Scalar code on scores ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/SequenceParallel/ScoreCode.h"
#include "Analysis/Activity.h"
#include "Gradients/Cotangents.h"
#include "Transforms/Common/Sweep.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::mw;

Value ScoreCode::getPosition(unsigned loop, Location loc) {
  Value &position = positions[loop];
  if (!position)
    position = addArgument(IndexType::get(loc.getContext()), loc);
  return position;
}

std::optional<unsigned> ScoreCode::getLoop(Value argument) const {
  for (auto [loop, position] : positions)
    if (position == argument)
      return loop;
  return std::nullopt;
}

void ScoreCode::replacePosition(ImplicitLocOpBuilder &builder, unsigned loop,
                                function_ref<Value()> compute) {
  Value old = positions.lookup(loop);
  if (!old)
    return;
  positions.erase(loop);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(&block);
  old.replaceAllUsesWith(compute());
}

SetVector<Value> ScoreCode::getSources(Value root, Value limit) {
  SetVector<Value> reached, sources;
  reached.insert(root);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (reached[next] == limit)
      continue;
    if (op && op->getBlock() == &block)
      reached.insert_range(op->getOperands());
    else
      sources.insert(reached[next]);
  }
  return sources;
}

/// Whether the slope of `op` stays finite at the infinite score of a masked
/// position, where it meets a weight of zero.
static bool hasFiniteSlope(Operation *op, const DenseSet<Value> &active) {
  auto isActive = [&](Value operand) { return active.contains(operand); };
  if (isa<arith::MulFOp>(op))
    return !llvm::all_of(op->getOperands(), isActive);
  if (isa<arith::DivFOp>(op))
    return !isActive(op->getOperand(1));
  return isa<arith::AddFOp, arith::ExtFOp, arith::MaximumFOp, arith::MaxNumFOp,
             arith::MinimumFOp, arith::MinNumFOp, arith::NegFOp,
             arith::SelectOp, arith::SubFOp, arith::TruncFOp, math::TanhOp>(op);
}

Value ScoreCode::differentiate(Value root, Value variable) {
  DenseSet<Value> active = Dependencies(block).findActive(variable, root);
  for (Value value : active)
    if (value != variable && !hasFiniteSlope(value.getDefiningOp(), active))
      return nullptr;

  OpBuilder builder(root.getContext());
  builder.setInsertionPointToEnd(&block);
  Value one = arith::ConstantOp::create(
      builder, root.getLoc(), builder.getFloatAttr(root.getType(), 1));
  std::unique_ptr<ReverseSweep> sweep =
      createFunctionSweep(block, builder, std::move(active));
  sweep->accumulate(root, one);
  return succeeded(sweep->run()) ? takeCotangentOrZeros(*sweep, variable)
                                 : nullptr;
}

Value ScoreCode::emit(OpBuilder &builder, Value root, IRMapping &mapping,
                      function_ref<Value(unsigned)> buildPosition) {
  if (mapping.contains(root) || root.getParentBlock() != &block)
    return mapping.lookupOrDefault(root);
  if (Operation *op = root.getDefiningOp()) {
    for (Value operand : op->getOperands())
      emit(builder, operand, mapping, buildPosition);
    builder.clone(*op, mapping);
  } else if (std::optional<unsigned> loop = getLoop(root)) {
    mapping.map(root, buildPosition(*loop));
  }
  return mapping.lookup(root);
}
