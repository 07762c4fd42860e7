//===- AttentionBlock.cpp - One device's part of an attention -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/AttentionBlock.h"
#include "Builders/Tensors.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

AttentionBlock::AttentionBlock(ImplicitLocOpBuilder &builder,
                               AttentionOpInterface op, Value step)
    : builder(builder), op(op) {
  Value sums = op.isBackward() ? Value(cast<AttentionBackwardOp>(*op).getSums())
                               : cast<AttentionOp>(*op).getSums();
  type = cast<FloatType>(getElementTypeOrSelf(sums));
  for (auto [loop, axes, block, whole] : llvm::enumerate(
           op.getLoopAxes(), op.getLoopExtents(), op.getWholeExtents())) {
    int64_t numDevices = getGroupSize(axes);
    if (numDevices == 1) {
      starts.push_back(index(0));
      lengths.push_back(builder.getIndexAttr(whole));
      continue;
    }
    Value owner = AxisIndexOp::create(
        builder, MeshOp::lookup(op, op.getMeshAttr()), axes);
    if (loop == KeyLoop) {
      Value forward = apply<arith::SubIOp>(index(numDevices), step);
      owner = apply<arith::AddIOp>(owner, forward);
      owner = apply<arith::RemUIOp>(owner, index(numDevices));
    }
    bool isStriped = loop <= KeyLoop && step && op.getBalanced();
    if (isStriped)
      stride = numDevices;
    starts.push_back(apply<arith::MulIOp>(owner, index(isStriped ? 1 : block)));
    lengths.push_back(builder.getIndexAttr(block));
    if (block * numDevices != whole) {
      Value left = apply<arith::SubIOp>(index(whole), starts.back());
      left = apply<arith::MaxSIOp>(left, index(0));
      lengths.back() = apply<arith::MinSIOp>(left, index(block));
    }
  }
}

Value AttentionBlock::index(int64_t number) {
  return buildIndex(builder, builder.getLoc(), number);
}

Value AttentionBlock::getLength(unsigned loop) {
  return getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                         lengths[loop]);
}

Value AttentionBlock::getPosition(unsigned loop, Value inBlock) {
  if (loop <= KeyLoop)
    inBlock = apply<arith::MulIOp>(inBlock, index(stride));
  return apply<arith::AddIOp>(inBlock, starts[loop]);
}

std::pair<Value, Value> AttentionBlock::findVisible(unsigned loop, Value begin,
                                                    Value end,
                                                    int64_t tileSize) {
  // The index along `loop` of `reach` positions after one along the other.
  auto find = [&](Value other, int64_t reach) {
    Value position = getPosition(loop == KeyLoop ? QueryLoop : KeyLoop, other);
    position = apply<arith::AddIOp>(position, index(reach));
    position = apply<arith::SubIOp>(position, starts[loop]);
    position = apply<arith::MaxSIOp>(position, index(0));
    return apply<arith::DivUIOp>(position, index(stride));
  };
  auto [after, before] = op.getBand();
  if (loop == QueryLoop)
    std::swap(after, before);
  Value first = index(0), last = getLength(loop);
  if (before)
    first = apply<arith::MulIOp>(
        apply<arith::DivUIOp>(find(begin, -*before), index(tileSize)),
        index(tileSize));
  if (after)
    last = apply<arith::MinSIOp>(last, find(end, *after));
  return {first, last};
}

/// Floats are converted on the way in and out. Spare `arguments` are ignored.
SmallVector<Value> AttentionBlock::inlineScalarCode(Region &region,
                                                    ValueRange arguments) {
  Location loc = builder.getLoc();
  IRMapping mapping;
  for (auto [argument, value] : llvm::zip(region.getArguments(), arguments))
    mapping.map(argument,
                buildElementCast(builder, loc, value, argument.getType()));
  for (Operation &nested : region.front().without_terminator())
    builder.clone(nested, mapping);
  return llvm::map_to_vector(
      region.front().getTerminator()->getOperands(), [&](Value yielded) {
        return buildElementCast(builder, loc, mapping.lookup(yielded), type);
      });
}

Scored AttentionBlock::score(ValueRange elements, ValueRange positions,
                             Value isValid) {
  if (!isValid)
    isValid = arith::ConstantOp::create(builder, builder.getBoolAttr(true));
  Scored scored{elements.front(), constant(1), isValid, elements};
  llvm::append_range(scored.arguments, positions);
  if (!op.getScores().empty()) {
    SmallVector<Value> yielded =
        inlineScalarCode(op.getScores(), scored.arguments);
    scored.logit = yielded.front();
    if (yielded.size() > 1)
      scored.factor = yielded.back();
  }
  auto limit = [&](unsigned first, unsigned second, int64_t reach) {
    Value distance = apply<arith::SubIOp>(positions[second], positions[first]);
    Value isNear = arith::CmpIOp::create(builder, arith::CmpIPredicate::sle,
                                         distance, index(reach));
    scored.isVisible = apply<arith::AndIOp>(isNear, scored.isVisible);
  };
  if (std::optional<int64_t> ahead = op.getAhead())
    limit(QueryLoop, KeyLoop, *ahead);
  if (std::optional<int64_t> behind = op.getBehind())
    limit(KeyLoop, QueryLoop, *behind);
  scored.logit = arith::SelectOp::create(
      builder, scored.isVisible, scored.logit,
      constant(-std::numeric_limits<double>::infinity()));
  return scored;
}

SmallVector<Value> AttentionBlock::differentiate(const Scored &scored,
                                                 Value probability,
                                                 Value cotangent, Value mean) {
  Value excess = apply<arith::SubFOp>(
      apply<arith::MulFOp>(cotangent, scored.factor), mean);
  SmallVector<Value> values = {apply<arith::MulFOp>(probability, excess),
                               apply<arith::MulFOp>(probability, cotangent)};
  Region &gradient = cast<AttentionBackwardOp>(*op).getGradient();
  if (!gradient.empty()) {
    values.append(scored.arguments);
    values = inlineScalarCode(gradient, values);
  }
  for (Value &value : values)
    value =
        arith::SelectOp::create(builder, scored.isVisible, value, constant(0));
  return values;
}

Value AttentionBlock::constant(double number) {
  return arith::ConstantOp::create(builder, builder.getFloatAttr(type, number));
}

Value AttentionBlock::buildLowest() {
  return constant(
      APFloat::getLargest(type.getFloatSemantics(), /*Negative=*/true)
          .convertToDouble());
}

Value AttentionBlock::buildExpOfDifference(Value lhs, Value rhs) {
  return math::ExpOp::create(builder, apply<arith::SubFOp>(lhs, rhs));
}

Value AttentionBlock::divideUnlessBlind(Value term, Value sum) {
  Value isBlind = arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, sum,
                                        constant(0));
  return apply<arith::DivFOp>(
      term, arith::SelectOp::create(builder, isBlind, constant(1), sum));
}
