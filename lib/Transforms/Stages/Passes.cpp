//===- Passes.cpp - The passes in a loop over micro-batches ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Stages/Passes.h"
#include "Analysis/TrainingStep.h"
#include "Transforms/Common/Functions.h"
#include "meshwright/Dialect/CostInterface.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

SmallVector<MarkedPass> stages::findMarkedPasses(FunctionOpInterface function) {
  SmallVector<MarkedPass> passes;
  scf::ForOp loop =
      function.isExternal() ? nullptr : findMicrobatchLoop(function);
  if (!loop)
    return passes;
  for (Operation &op : *loop.getBody()) {
    if (auto begin = dyn_cast<BeginPassOp>(op))
      passes.push_back({begin, nullptr});
    else if (!passes.empty() && !passes.back().end)
      passes.back().end = dyn_cast<EndPassOp>(op);
  }
  return passes;
}

LogicalResult stages::verifyMarkedPasses(ArrayRef<MarkedPass> passes) {
  auto loop = cast<scf::ForOp>(passes.front().begin->getParentOp());
  DenseMap<Operation *, const MarkedPass *> owners;
  for (const MarkedPass &pass : passes)
    for (Operation &op : pass.getOps())
      owners[&op] = &pass;

  for (Operation &op : loop.getBody()->without_terminator()) {
    const MarkedPass *own = owners.lookup(&op);
    bool isContained = own != nullptr;
    forEachRead(&op, [&](OpOperand &use) {
      const MarkedPass *other = owners.lookup(use.get().getDefiningOp());
      isContained =
          isContained && (!other || other->getStage() == own->getStage());
    });
    if (!isContained)
      return op.emitError("this op must be in a pass, and read nothing of "
                          "another stage");
  }
  for (auto [total, next] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    const MarkedPass *maker = owners.lookup(next.getDefiningOp());
    if (!maker)
      return emitError(next.getLoc(), "in a pipeline, a stage must make what "
                                      "one micro-batch hands to the next");
    for (Operation *user : total.getUsers()) {
      const MarkedPass *reader =
          owners.lookup(loop.getBody()->findAncestorOpInBlock(*user));
      if (!reader || reader->getStage() != maker->getStage() || reader < maker)
        return user->emitError("this op needs a result of the micro-batch "
                               "before, which a pipeline has not yet finished");
    }
  }
  return success();
}

LogicalResult stages::verifySendable(Value value) {
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  if (tensor ? tensor.hasStaticShape()
             : value.getType().isIntOrIndexOrFloat() ||
                   isa<ComplexType>(value.getType()))
    return success();
  return emitError(value.getLoc(), "another stage needs this ")
         << value.getType()
         << ", but only scalars and tensors of a static shape can be sent";
}

Type stages::getMessageType(Type type) {
  return isa<TensorType>(type) ? type : RankedTensorType::get({}, type);
}

Value stages::buildPacking(OpBuilder &builder, Value value) {
  if (isa<TensorType>(value.getType()))
    return value;
  return tensor::FromElementsOp::create(builder, value.getLoc(),
                                        getMessageType(value.getType()), value);
}

Value stages::buildUnpacking(OpBuilder &builder, Value message, Type type) {
  if (message.getType() == type)
    return message;
  return tensor::ExtractOp::create(builder, message.getLoc(), message,
                                   ValueRange());
}

bool stages::isLarge(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && (!type.hasStaticShape() || type.getNumElements() > 1);
}

bool stages::multiplies(Operation *op) {
  bool found = getWork(op).flops > 0;
  if (!isa<linalg::LinalgOp>(op))
    walkTensorOps(op, [&](Operation *nested) {
      found = found || getWork(nested).flops > 0;
    });
  return found;
}
