//===- PendingReductions.cpp - Split maxima and products ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A device's share of a maximum's cotangent is in proportion to how many of its
// own elements attain it. Its local reduction divides that share equally, so
// every tie on any device gets the same, as in the unsharded program.
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Gradients/Reductions.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

static Value buildAllReduce(OpBuilder &builder, CollectiveOpInterface op,
                            Value partial, Combiner combiner) {
  MeshOp mesh = MeshOp::lookup(op, op.getMeshAttr());
  return AllReduceOp::create(builder, op.getLoc(), partial, mesh,
                             mesh.resolve(op.getGroupAxes()), combiner);
}

static std::optional<Combiner> getCombiner(Operation *op) {
  if (auto allReduce = dyn_cast<AllReduceOp>(op))
    return allReduce.getCombiner();
  if (auto reduceScatter = dyn_cast<ReduceScatterOp>(op))
    return reduceScatter.getCombiner();
  return std::nullopt;
}

/// The result of `op` before any scattering.
static Value getWholeResult(ReverseSweep &sweep, CollectiveOpInterface op) {
  Value result = sweep.getPrimal(op->getResult(0));
  auto scatter = dyn_cast<ReduceScatterOp>(op.getOperation());
  if (!scatter)
    return result;
  return AllGatherOp::create(
      sweep.getBuilder(), op.getLoc(), scatter.getInput().getType(), result,
      op.getMeshAttr(), scatter.getAxes(), TransitionAttr());
}

static Value countBehind(ReverseSweep &sweep, Value partial, Combiner combiner);

/// How many elements on this device attain the result of `op`.
static Value countWinners(ReverseSweep &sweep, CollectiveOpInterface op,
                          Combiner combiner) {
  Value input = op->getOperand(0);
  SmallVector<Value> tensors = {sweep.getPrimal(input),
                                getWholeResult(sweep, op)};
  if (Value counts = countBehind(sweep, input, combiner))
    tensors.push_back(counts);
  OpBuilder &builder = sweep.getBuilder();
  return mapFormula(builder, op.getLoc(), builder.getF32Type(), tensors,
                    [](ArrayRef<Formula> in) {
                      Formula wins = in[0].equals(in[1]);
                      return in.size() == 2 ? toCount(wins)
                                            : wins.select(in[2]);
                    });
}

/// How many elements attain each of the partial extrema `partial`, found by
/// sending the local reduction's counts the way that its results went. Null if
/// each stands for itself.
static Value countBehind(ReverseSweep &sweep, Value partial,
                         Combiner combiner) {
  auto step = partial.getDefiningOp<CollectiveOpInterface>();
  if (!step)
    return countTies(sweep, partial, combiner);
  std::optional<Combiner> reduces = getCombiner(step);
  if (isa<MakePendingOp>(step) || (reduces && *reduces != combiner))
    return nullptr;
  Value counts = reduces ? countWinners(sweep, step, combiner)
                         : countBehind(sweep, step->getOperand(0), combiner);
  if (!counts || isa<CommActionOp>(step))
    return counts;

  OpBuilder &builder = sweep.getBuilder();
  Operation *copy = builder.clone(*step);
  copy->setOperand(0, counts);
  copy->getResult(0).setType(
      getTensorType(partial).clone(builder.getF32Type()));
  copy->removeAttr("transition");
  if (reduces)
    copy->setAttr("combiner",
                  CombinerAttr::get(builder.getContext(), Combiner::Sum));
  return copy->getResult(0);
}

static Value shareExtremum(ReverseSweep &sweep, CollectiveOpInterface op,
                           Combiner combiner, Value dy) {
  Type type = getElementTypeOrSelf(dy);
  Value own = countWinners(sweep, op, combiner);
  Value all = buildAllReduce(sweep.getBuilder(), op, own, Combiner::Sum);
  return mapFormula(sweep.getBuilder(), op.getLoc(), type, {dy, own, all},
                    [&](ArrayRef<Formula> in) {
                      Formula share =
                          in[0] * in[1].castTo(type) / in[2].castTo(type);
                      return in[1].equals(0).select(share.constant(0), share);
                    });
}

static Value shareProduct(ReverseSweep &sweep, CollectiveOpInterface op,
                          Value dy) {
  OpBuilder &builder = sweep.getBuilder();
  Location loc = op.getLoc();
  Type type = getElementTypeOrSelf(dy);
  Value factor = sweep.getPrimal(op->getOperand(0));
  Value nonzero =
      mapFormula(builder, loc, type, factor,
                 [](ArrayRef<Formula> in) { return skipZero(in[0]); });
  Value isZero =
      mapFormula(builder, loc, builder.getF32Type(), factor,
                 [](ArrayRef<Formula> in) { return toCount(in[0].equals(0)); });
  Value product = buildAllReduce(builder, op, nonzero, Combiner::Product);
  Value numZeros = buildAllReduce(builder, op, isZero, Combiner::Sum);
  return mapFormula(builder, loc, type, {dy, factor, product, numZeros},
                    [](ArrayRef<Formula> in) {
                      return in[0] * multiplyOthers(in[1], in[2], in[3]);
                    });
}

Value mw::shareAmongDevices(ReverseSweep &sweep, CollectiveOpInterface op,
                            Value dy) {
  Combiner combiner = *getCombiner(op);
  if (combiner == Combiner::Sum)
    return dy;
  if (combiner == Combiner::Product)
    return shareProduct(sweep, op, dy);
  return shareExtremum(sweep, op, combiner, dy);
}
