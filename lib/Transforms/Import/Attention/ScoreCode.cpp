//===- ScoreCode.cpp - Scalar code on scores ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Attention/ScoreCode.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::mw;

Value mw::skipCasts(Value value) {
  while (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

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
    if (op)
      reached.insert_range(op->getOperands());
    else
      sources.insert(reached[next]);
  }
  return sources;
}

Value ScoreCode::emit(OpBuilder &builder, Value root, IRMapping &mapping) {
  if (!mapping.contains(root)) {
    for (Value operand : root.getDefiningOp()->getOperands())
      emit(builder, operand, mapping);
    builder.clone(*root.getDefiningOp(), mapping);
  }
  return mapping.lookup(root);
}
