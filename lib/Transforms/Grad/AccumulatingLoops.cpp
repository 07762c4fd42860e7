//===- AccumulatingLoops.cpp - Both passes in each trip -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Grad/AccumulatingLoops.h"
#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Dialect/StepSettings.h"
#include "Gradients/Cotangents.h"
#include "Transforms/Common/Accumulation.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

/// Whether any of `values`, which may be null, is computed from `source`.
static bool dependOn(ArrayRef<Value> values, Operation *source) {
  SetVector<Operation *> reached;
  auto reach = [&](Value value) {
    if (Operation *op = value ? value.getDefiningOp() : nullptr)
      reached.insert(op);
  };
  llvm::for_each(values, reach);
  for (size_t next = 0; next < reached.size() && reached[next] != source;
       ++next)
    forEachRead(reached[next], [&](OpOperand &use) { reach(use.get()); });
  return reached.contains(source);
}

static bool hasStaticShape(Value value) {
  auto type = dyn_cast<ShapedType>(value.getType());
  return !type || type.hasStaticShape();
}

/// Whether each trip reads only a slice of `capture`. Its cotangent is then
/// filled in place.
static bool isOnlySliced(Value capture, scf::ForOp loop) {
  return llvm::all_of(capture.getUsers(), [&](Operation *user) {
    return isa<tensor::ExtractSliceOp>(user) || !loop->isProperAncestor(user);
  });
}

static LogicalResult addBackwardPass(scf::ForOp loop, ArrayRef<Value> dys,
                                     ReverseSweep &sweep,
                                     const DenseSet<Value> &active) {
  Location loc = loop.getLoc();
  Block &body = *loop.getBody();
  Operation *yield = body.getTerminator();
  OpBuilder &outside = sweep.getBuilder();
  StepSettings settings =
      StepSettings::get(loop->getParentOfType<FunctionOpInterface>());
  std::unique_ptr<ReverseSweep> inner = createFunctionSweep(
      body, OpBuilder(yield), active, getAccumulatingLoopRule(active));

  // Each is a term of a capture's cotangent, with the value that it starts
  // from.
  SmallVector<CotangentTerm> carried;
  for (Value capture : getActiveCaptures(sweep, loop)) {
    if (!isOnlySliced(capture, loop))
      continue;
    carried.push_back({capture, takeAccumulatorOrZeros(sweep, capture)});
    inner->accumulate(capture, body.addArgument(capture.getType(), loc));
  }
  for (auto [yielded, dy] : llvm::zip_equal(yield->getOperands(), dys))
    inner->accumulate(yielded, dy);
  if (failed(inner->run()))
    return failure();

  SmallVector<Value> totals =
      llvm::map_to_vector(carried, [&](const CotangentTerm &term) {
        return inner->takeAccumulator(term.primal);
      });
  for (CotangentTerm &term : inner->takeRemainingTerms()) {
    if (term.primal.getParentBlock() == &body)
      continue;
    Type type = term.value.getType();
    Value zeros = buildNeutralLike(
        outside, loc, type, settings.getSumType(getElementTypeOrSelf(type)));
    carried.push_back({term.primal, zeros, term.pending});
    OpBuilder early = getBuilderAfter(inner->getBuilder(), term.value);
    totals.push_back(buildAccumulation(
        early, loc, body.addArgument(zeros.getType(), loc), term.value));
  }
  inner.reset();
  yield->insertOperands(yield->getNumOperands(), totals);

  for (auto [init, dy] : llvm::zip_equal(loop.getInitArgs(), dys))
    sweep.accumulate(init, dy);
  loop->moveBefore(outside.getBlock(), outside.getInsertionPoint());
  loop = addInits(loop, llvm::map_to_vector(carried, [](const auto &term) {
                    return term.value;
                  }));
  sortOps(*loop->getBlock());
  for (auto [term, total] :
       llvm::zip_equal(carried, loop.getResults().take_back(carried.size()))) {
    term.value = buildElementCast(outside, loc, total,
                                  getElementTypeOrSelf(term.primal));
    sweep.accumulate(term);
  }
  return success();
}

SpecialRule mw::getAccumulatingLoopRule(const DenseSet<Value> &active) {
  return [&active](Operation *op,
                   ReverseSweep &sweep) -> std::optional<LogicalResult> {
    if (!op->hasAttr(accumulatesAttrName) && !op->hasAttr(microbatchesAttrName))
      return std::nullopt;
    auto dys = llvm::map_to_vector(op->getResults(), [&](Value result) {
      return sweep.takeCotangent(result);
    });
    if (op->hasAttr(accumulatesAttrName) && !dependOn(dys, op) &&
        llvm::all_of(getActiveCaptures(sweep, op), hasStaticShape))
      return addBackwardPass(cast<scf::ForOp>(op), dys, sweep, active);

    for (auto [result, dy] : llvm::zip_equal(op->getResults(), dys))
      sweep.accumulate(result, dy);
    op->removeDiscardableAttr(accumulatesAttrName);
    if (op->removeDiscardableAttr(microbatchesAttrName))
      emitRemark(op->getLoc())
          << "the gradient of a micro-batch depends on the others, so each "
             "runs its forward pass twice, and recomputes nothing else";
    return std::nullopt;
  };
}
