//===- Linalg.cpp - Gradients of Linalg's structured ops ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An operand's cotangent is a `linalg.generic` over the same loops, which
// writes through the operand's indexing map. So a broadcast becomes a sum, and
// a contraction or convolution becomes another with as many multiplications.
//
//===----------------------------------------------------------------------===//

#include "Gradients/Linalg.h"
#include "Gradients/Cotangents.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

SmallVector<unsigned> mw::getSequentialLoops(linalg::LinalgOp op) {
  llvm::SmallSetVector<unsigned, 4> loops;
  for (OpResult result : op->getResults())
    if (!matchReducedResult(result))
      loops.insert_range(
          getRevisitingLoops(op, op.getIndexingMapMatchingResult(result)));
  return SmallVector<unsigned>(loops.getArrayRef());
}

FailureOr<Value> StructuredGradient::sweepTo(Iteration &iteration,
                                             Value target) {
  for (std::optional<ResultCotangent> &result : results)
    if (result)
      result->seed(iteration);
  if (failed(iteration.getSweep().run()))
    return failure();
  return iteration.getSweep().takeCotangent(target);
}

/// Adds to the cotangent of `primal`, which the body reads through `map` as the
/// scalar `target`.
LogicalResult StructuredGradient::addTo(Value primal, Value target,
                                        AffineMap map) {
  GenericIteration iteration(sweep, op, target);
  FailureOr<Value> scalar = sweepTo(iteration, target);
  if (failed(scalar) || !*scalar)
    return scalar;
  if (isa<TensorType>(primal.getType())) {
    Value sum = sweep.takeAccumulator(primal);
    sweep.accumulate(primal, iteration.add(*scalar, sum,
                                           getPrimalSizes(sweep, primal), map));
    return success();
  }
  Value total = iteration.add(*scalar, /*sum=*/nullptr, /*sizes=*/{}, map);
  sweep.accumulate(primal, tensor::ExtractOp::create(sweep.getBuilder(), loc,
                                                     total, ValueRange()));
  return success();
}

LogicalResult StructuredGradient::addToInit(OpResult result) {
  OpOperand *init = op.getDpsInitOperand(result.getResultNumber());
  std::optional<ResultCotangent> &own = results[result.getResultNumber()];
  if (matchReducedResult(result)) {
    if (own)
      sweep.accumulate(init->get(), own->buildStartCotangent());
    return success();
  }

  Value old = op.getMatchingBlockArgument(init);
  AffineMap map = op.getMatchingIndexingMap(init);
  if (!own || isSurjective(map, op.getShape(init)))
    return addTo(init->get(), old, map);
  // The elements that the op does not write pass through it.
  GenericIteration iteration(sweep, op, old);
  FailureOr<Value> scalar = sweepTo(iteration, old);
  if (failed(scalar))
    return failure();
  Value written = *scalar ? *scalar : buildZerosLike(iteration.getSweep(), old);
  sweep.accumulate(init->get(), iteration.store(written, own->getValue(), map));
  return success();
}

LogicalResult StructuredGradient::run() {
  if (!op.hasPureTensorSemantics())
    return op.emitOpError("has no gradient, as it works on buffers");
  if (!getSequentialLoops(op).empty())
    return op.emitOpError("has no gradient, as it writes an element several "
                          "times and is no sum, product, maximum or minimum");
  results.resize(op->getNumResults());
  for (OpResult result : op->getResults())
    if (Value dy = sweep.takeCotangent(result))
      results[result.getResultNumber()].emplace(sweep, result, dy);

  for (OpOperand *input : op.getDpsInputOperands()) {
    Value element = op.getMatchingBlockArgument(input);
    if (sweep.isActive(element) &&
        failed(addTo(input->get(), element, op.getMatchingIndexingMap(input))))
      return failure();
  }
  for (auto [init, result] :
       llvm::zip_equal(op.getDpsInits(), op->getResults()))
    if (sweep.isActive(init) && failed(addToInit(result)))
      return failure();

  AffineMap toScalar = AffineMap::get(op.getNumLoops(), 0, op.getContext());
  for (Value capture : getActiveCaptures(sweep, op))
    if (failed(isa<TensorType>(capture.getType())
                   ? addToTable(capture)
                   : addTo(capture, capture, toScalar)))
      return failure();
  return success();
}

namespace {
/// One model serves every op that implements `linalg::LinalgOp`.
struct StructuredModel : GradientOpInterface::FallbackModel<StructuredModel> {
  void addDependencies(Operation *operation, DependencyGraph &graph) const {
    auto op = cast<linalg::LinalgOp>(operation);
    if (!op.hasPureTensorSemantics())
      return graph.addOpaque(op);
    graph.addBlock(*op.getBlock());
    for (OpOperand &operand : op->getOpOperands())
      graph.addEdge(operand.get(), op.getMatchingBlockArgument(&operand));
    for (auto [init, yielded, result] : llvm::zip_equal(
             op.getDpsInitsMutable(),
             op.getBlock()->getTerminator()->getOperands(), op->getResults())) {
      AffineMap map = op.getMatchingIndexingMap(&init);
      graph.addEdge(yielded, result);
      if (!getRevisitingLoops(op, map).empty())
        graph.addEdge(yielded, op.getMatchingBlockArgument(&init));
      if (!isSurjective(map, op.getShape(&init)))
        graph.addEdge(init.get(), result);
    }
  }

  LogicalResult buildGradient(Operation *op, ReverseSweep &sweep) const {
    return StructuredGradient(cast<linalg::LinalgOp>(op), sweep).run();
  }
};
} // namespace

void mw::attachLinalgGradients(MLIRContext &context) {
  for (RegisteredOperationName name : context.getRegisteredOperations())
    if (isa<linalg::LinalgDialect>(name.getDialect()) &&
        name.hasInterface<linalg::LinalgOp>())
      name.attachInterface<StructuredModel>();
}
