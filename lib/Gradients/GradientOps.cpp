//===- GradientOps.cpp - Gradients of the steering ops --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Gradients/Cotangents.h"
#include "Gradients/Models.h"
#include "meshwright/Dialect/ManualOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

//===----------------------------------------------------------------------===//
// Identities
//===----------------------------------------------------------------------===//

static void addPairwise(Operation *op, DependencyGraph &graph) {
  for (auto [input, result] :
       llvm::zip_equal(op->getOperands(), op->getResults()))
    graph.addEdge(input, result);
}

static void passThrough(Operation *op, ReverseSweep &sweep) {
  for (auto [input, result] :
       llvm::zip_equal(op->getOperands(), op->getResults()))
    sweep.accumulate(input, sweep.takeCotangent(result));
}

//===----------------------------------------------------------------------===//
// mw.custom_gradient
//===----------------------------------------------------------------------===//

static void addCustomDependencies(CustomGradientOp op, DependencyGraph &graph) {
  auto addUse = [&](OpOperand *use) {
    for (Value result : op.getResults())
      graph.addEdge(use->get(), result);
  };
  for (OpOperand &input : op->getOpOperands())
    addUse(&input);
  visitUsedValuesDefinedAbove(op.getForward(), op.getForward(), addUse);
}

static LogicalResult verifyNoActiveCapture(CustomGradientOp op,
                                           ReverseSweep &sweep) {
  OpOperand *active = nullptr;
  visitUsedValuesDefinedAbove(op.getForward(), op.getForward(),
                              [&](OpOperand *use) {
                                if (!active && sweep.isActive(use->get()))
                                  active = use;
                              });
  if (!active)
    return success();
  InFlightDiagnostic error = op.emitOpError(
      "gives no gradient for a value from above that depends on a parameter; "
      "make it an input, or pass it through 'mw.stop_gradient'");
  error.attachNote(active->getOwner()->getLoc()) << "the value is used here";
  return error;
}

static LogicalResult runCustomGradient(CustomGradientOp op,
                                       ReverseSweep &sweep) {
  if (failed(verifyNoActiveCapture(op, sweep)))
    return failure();
  OpBuilder &builder = sweep.getBuilder();
  Region &backward = op.getBackward();
  IRMapping mapping;
  for (OpResult result : op.getResults()) {
    Value primal = backward.getArgument(result.getResultNumber());
    Value dy =
        backward.getArgument(op.getNumResults() + result.getResultNumber());
    if (!primal.use_empty())
      mapping.map(primal, sweep.getPrimal(result));
    if (!dy.use_empty())
      mapping.map(dy, takeCotangentOrZeros(sweep, result));
    sweep.takeTerms(result);
  }
  visitUsedValuesDefinedAbove(backward, backward, [&](OpOperand *use) {
    mapping.map(use->get(), sweep.getPrimal(use->get()));
  });
  for (Operation &nested : backward.front().without_terminator())
    builder.clone(nested, mapping);

  for (auto [input, yielded] : llvm::zip_equal(
           op.getInputs(), backward.front().getTerminator()->getOperands())) {
    Value cotangent = mapping.lookup(yielded);
    // A forward value cannot stand as a cotangent: its rule may replace it.
    if (yielded.getParentRegion() != &backward)
      cotangent = BarrierOp::create(builder, op.getLoc(), cotangent.getType(),
                                    cotangent)
                      .getResult(0);
    sweep.accumulate(input, cotangent);
  }
  return success();
}

//===----------------------------------------------------------------------===//
// mw.recompute
//===----------------------------------------------------------------------===//

static void addBodyDependencies(Operation *op, DependencyGraph &graph) {
  Block &body = op->getRegion(0).front();
  graph.addBlock(body);
  for (auto [yielded, result] :
       llvm::zip_equal(body.getTerminator()->getOperands(), op->getResults()))
    graph.addEdge(yielded, result);
}

static LogicalResult recompute(RecomputeOp op, ReverseSweep &sweep) {
  auto dys = llvm::map_to_vector(op.getResults(), [&](Value result) {
    return sweep.takeCotangent(result);
  });
  Value anyDy = *llvm::find_if(dys, [](Value dy) { return dy != nullptr; });
  Block &body = op.getBody().front();
  std::unique_ptr<ReverseSweep> inner = sweep.enter(
      body, sweep.getBuilder(), [&](OpBuilder &at, Value value) -> Value {
        // Nothing is gained by hiding scalars, and constants should stay so.
        if (value.getParentBlock() == &body ||
            !isa<TensorType>(value.getType()) || getSplatValue(value) ||
            value.getDefiningOp<tensor::EmptyOp>())
          return nullptr;
        return buildBarrier(at, sweep.getPrimal(value), anyDy);
      });
  for (Value capture : getActiveCaptures(sweep, op))
    inner->accumulate(capture, sweep.takeAccumulator(capture));
  for (auto [yielded, dy] :
       llvm::zip_equal(body.getTerminator()->getOperands(), dys))
    inner->accumulate(yielded, dy);
  if (failed(inner->run()))
    return failure();
  for (const CotangentTerm &term : inner->takeRemainingTerms())
    sweep.accumulate(term);
  return success();
}

//===----------------------------------------------------------------------===//
// mw.manual
//===----------------------------------------------------------------------===//

static void addManualDependencies(ManualOp op, DependencyGraph &graph) {
  for (auto [input, block] :
       llvm::zip_equal(op.getInputs(), op.getBody().getArguments()))
    graph.addEdge(input, block);
  addBodyDependencies(op, graph);
}

static LogicalResult refuseManualRegion(ManualOp op, ReverseSweep &) {
  return op.emitOpError(
      "is differentiated after mw-partition, or after mw-emulate-manual");
}

void mw::attachGradientOpGradients(MLIRContext &context) {
  attachZeroGradient<StopGradientOp>(context);
  attachGradient<BarrierOp, passThrough, addPairwise>(context);
  attachGradient<ReshardOp, passThrough>(context);
  attachGradient<ShardingConstraintOp, passThrough>(context);
  attachGradient<CustomGradientOp, runCustomGradient, addCustomDependencies>(
      context);
  attachGradient<RecomputeOp, recompute, addBodyDependencies>(context);
  attachGradient<ManualOp, refuseManualRegion, addManualDependencies>(context);
}
