//===- Attention.cpp - The gradient of mw.attention -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gradients/Cotangents.h"
#include "Gradients/Models.h"
#include "meshwright/Dialect/AttentionOps.h"

using namespace mlir;
using namespace mlir::mw;

static void addScoreDependencies(AttentionOp op, DependencyGraph &graph) {
  if (op.getScores().empty())
    return graph.addOpaque(op);
  Block &scores = op.getScores().front();
  graph.addEdge(op.getQuery(), scores.getArgument(0));
  graph.addEdge(op.getKey(), scores.getArgument(0));
  for (auto [input, element] :
       llvm::zip(op.getInputs(), scores.getArguments().drop_front()))
    graph.addEdge(input, element);
  graph.addBlock(scores);
  graph.addEdge(op.getValue(), op.getOutput());
  for (Value result : op.getResults()) {
    for (Value yielded : scores.getTerminator()->getOperands())
      graph.addEdge(yielded, result);
    for (Value carried : op.getCarried())
      graph.addEdge(carried, result);
  }
}

/// Fills the region `gradient` of `backward` with the derivative of `scores`.
static LogicalResult differentiateScores(Block &scores,
                                         AttentionBackwardOp backward,
                                         ReverseSweep &sweep) {
  Location loc = backward.getLoc();
  OperandRange yielded = scores.getTerminator()->getOperands();
  SmallVector<Type> types = {yielded.front().getType(),
                             yielded.back().getType()};
  llvm::append_range(types, scores.getArgumentTypes());
  OpBuilder builder(backward.getContext());
  Block *gradient =
      builder.createBlock(&backward.getGradient(), {}, types,
                          SmallVector<Location>(types.size(), loc));

  std::unique_ptr<ReverseSweep> inner =
      sweep.enter(scores, builder, [&](OpBuilder &, Value value) -> Value {
        auto argument = dyn_cast<BlockArgument>(value);
        return argument ? gradient->getArgument(2 + argument.getArgNumber())
                        : nullptr;
      });
  for (auto [value, cotangent] : llvm::zip(yielded, gradient->getArguments()))
    inner->accumulate(value, cotangent);
  if (failed(inner->run()))
    return failure();
  SmallVector<Value> cotangents = {
      takeCotangentOrZeros(*inner, scores.getArgument(0))};
  for (int64_t index : backward.getTrained())
    cotangents.push_back(
        takeCotangentOrZeros(*inner, scores.getArgument(1 + index)));
  AttentionYieldOp::create(inner->getBuilder(), loc, cotangents);
  return success();
}

static LogicalResult buildBackward(AttentionOp op, ReverseSweep &sweep) {
  if (op.getPayloadAttr())
    return op.emitOpError("is another engine's, which has its gradient");
  if (op.getStep())
    return op.emitOpError("is a step of a ring, which has no gradient; give "
                          "'grad' to the pipeline that makes the ring");
  if (sweep.takeCotangent(op.getMaxima()) || sweep.takeCotangent(op.getSums()))
    return op.emitOpError("has no gradient for its maxima and sums; pass them "
                          "through 'mw.stop_gradient'");
  SmallVector<Value> primals = {op.getQuery(), op.getKey(), op.getValue()};
  SmallVector<int64_t> trained;
  for (auto [index, input] : llvm::enumerate(op.getInputs())) {
    if (sweep.isActive(op.getScores().getArgument(1 + index))) {
      trained.push_back(static_cast<int64_t>(index));
      primals.push_back(input);
    }
  }

  Value cotangent = sweep.takeCotangent(op.getOutput());
  auto backward = AttentionBackwardOp::create(sweep.getBuilder(), op.getLoc(),
                                              op, cotangent, trained);
  for (OpOperand &operand : backward->getOpOperands().drop_back())
    operand.set(sweep.getPrimal(operand.get()));
  if (!op.getScores().empty() &&
      failed(differentiateScores(op.getScores().front(), backward, sweep)))
    return failure();
  for (auto [primal, gradient] :
       llvm::zip_equal(primals, backward.getGradients()))
    sweep.accumulate(primal, gradient);
  return success();
}

void mw::attachAttentionGradients(MLIRContext &context) {
  attachGradient<AttentionOp, buildBackward, addScoreDependencies>(context);
}
