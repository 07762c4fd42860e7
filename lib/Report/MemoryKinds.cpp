//===- MemoryKinds.cpp - What each tensor holds ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A weight is a parameter, or what is moved, cast or gathered from one. A
// gradient is a result like a parameter, or what is moved, summed or reduced
// into one.
//
//===----------------------------------------------------------------------===//

#include "Analysis/NcclForms.h"
#include "Analysis/TrainingStep.h"
#include "Report/Report.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/RaggedOps.h"

using namespace mlir;
using namespace mlir::mw;

/// The operand whose elements `result` has, or null.
static Value getSource(OpResult result) {
  Operation *op = result.getOwner();
  if (isa<BarrierOp, StartOp, WaitOp>(op))
    return op->getOperand(result.getResultNumber());
  return isa<CollectiveOpInterface>(op) ||
                 getMovement(op).reads <= Movement::Reads::AtMostOnce
             ? op->getOperand(0)
             : nullptr;
}

static DenseSet<Value> findGradients(FunctionOpInterface function) {
  DenseSet<ArrayRef<int64_t>> shapes;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        tensor && isTrained(function, index))
      shapes.insert(tensor.getShape());
  SmallVector<Value> worklist;
  // The first result is the loss, or the model's output.
  ValueRange results = function.front().getTerminator()->getOperands();
  for (Value result : results.drop_front(results.empty() ? 0 : 1))
    if (auto type = dyn_cast<RankedTensorType>(result.getType());
        type && shapes.contains(type.getShape()))
      worklist.push_back(result);

  DenseSet<Value> gradients;
  while (!worklist.empty()) {
    auto result = dyn_cast_or_null<OpResult>(worklist.pop_back_val());
    if (!result || !gradients.insert(result).second)
      continue;
    Operation *op = result.getOwner();
    if (auto loop = dyn_cast<scf::ForOp>(op))
      worklist.append({loop.getInitArgs()[result.getResultNumber()],
                       loop.getYieldedValues()[result.getResultNumber()]});
    else if (isa<PipelineOp>(op))
      worklist.push_back(op->getOperand(result.getResultNumber()));
    else if (getRunningTotal(op))
      llvm::append_range(worklist, op->getOperands());
    else if (Value source = getSource(result))
      worklist.push_back(source);
    else if (auto product = dyn_cast<DestinationStyleOpInterface>(op))
      worklist.push_back(product.getTiedOpOperand(result)->get());
  }
  return gradients;
}

std::function<MemoryKind(Value)>
report::classifyTensors(FunctionOpInterface function) {
  return [function, gradients = findGradients(function)](Value value) {
    if (gradients.contains(value))
      return MemoryKind::Gradients;
    Value root = value;
    while (isa<OpResult>(root) && getSource(cast<OpResult>(root)))
      root = getSource(cast<OpResult>(root));
    FunctionOpInterface owner = function;
    if (auto argument = dyn_cast<BlockArgument>(root);
        argument && argument.getOwner() == &owner.front() &&
        owner.getArgAttr(argument.getArgNumber(), MWDialect::paramAttrName))
      return MemoryKind::Weights;
    Operation *op = value.getDefiningOp();
    return sendsData(op) || isa<RaggedAllToAllOp, StartOp>(op)
               ? MemoryKind::Buffers
               : MemoryKind::Activations;
  };
}
