//===- ScoreCode.cpp - Scalar code on scores ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/SequenceParallel/ScoreCode.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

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

/// The slope of the result of `op`, or null.
static Value applyChainRule(ImplicitLocOpBuilder &builder, Operation *op,
                            ArrayRef<Value> slopes) {
  auto multiply = [&](Value lhs, Value rhs) -> Value {
    return arith::MulFOp::create(builder, lhs, rhs);
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::ExtFOp,
            arith::TruncFOp, arith::SelectOp>([&](auto) {
        Operation *linear = builder.clone(*op);
        linear->setOperands(slopes);
        return linear->getResult(0);
      })
      .Case([&](arith::MulFOp product) -> Value {
        // A zero slope must not meet an infinite score.
        if (matchPattern(slopes[1], m_AnyZeroFloat()))
          return multiply(slopes[0], product.getRhs());
        if (matchPattern(slopes[0], m_AnyZeroFloat()))
          return multiply(slopes[1], product.getLhs());
        return nullptr;
      })
      .Case([&](arith::DivFOp quotient) -> Value {
        if (!matchPattern(slopes[1], m_AnyZeroFloat()))
          return nullptr;
        return arith::DivFOp::create(builder, slopes[0], quotient.getRhs());
      })
      .Case<arith::MaximumFOp, arith::MaxNumFOp, arith::MinimumFOp,
            arith::MinNumFOp>([&](auto choice) -> Value {
        auto ifChosen = [&](Value operand, Value slope, Value otherwise) {
          Value isChosen = arith::CmpFOp::create(
              builder, arith::CmpFPredicate::OEQ, choice.getResult(), operand);
          return arith::SelectOp::create(builder, isChosen, slope, otherwise);
        };
        // Equal operands share the slope, as they do in `mw-grad`.
        Value half = arith::ConstantOp::create(
            builder, builder.getFloatAttr(choice.getType(), 0.5));
        Value mean = multiply(
            arith::AddFOp::create(builder, slopes[0], slopes[1]), half);
        return ifChosen(choice.getLhs(),
                        ifChosen(choice.getRhs(), mean, slopes[0]), slopes[1]);
      })
      .Case([&](math::TanhOp tanh) -> Value {
        Value square = multiply(tanh, tanh);
        return arith::SubFOp::create(builder, slopes[0],
                                     multiply(slopes[0], square));
      })
      .Default(Value());
}

Value ScoreCode::differentiate(ImplicitLocOpBuilder &builder, Value root,
                               Value variable) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&block);
  auto buildConstant = [&](Type type, double number) -> Value {
    return arith::ConstantOp::create(builder,
                                     builder.getFloatAttr(type, number));
  };
  DenseMap<Value, Value> known = {
      {variable, buildConstant(variable.getType(), 1)}};
  auto visit = [&](auto &self, Value value) -> Value {
    if (!isa<FloatType>(value.getType()))
      return value;
    if (known.contains(value))
      return known.at(value);
    if (!getSources(value).contains(variable))
      return known[value] = buildConstant(value.getType(), 0);
    SmallVector<Value> slopes;
    for (Value operand : value.getDefiningOp()->getOperands())
      slopes.push_back(self(self, operand));
    if (llvm::is_contained(slopes, Value()))
      return nullptr;
    return known[value] =
               applyChainRule(builder, value.getDefiningOp(), slopes);
  };
  return visit(visit, root);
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
