//===- Recompute.cpp - Repeats ops in the backward pass -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Recompute.h"
#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Residuals.h"
#include "meshwright/Dialect/PipelineOps.h"
#include "meshwright/Dialect/Provenance.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

bool mw::isBlank(Value value) {
  Operation *op = value.getDefiningOp();
  return op && isa<TensorType>(value.getType()) &&
         (isa<tensor::EmptyOp>(op) ||
          ((isa<linalg::LinalgOp>(op) ||
            op->hasTrait<OpTrait::ConstantLike>()) &&
           getSplatValue(value)));
}

bool Recomputer::isRemade(Value value) const {
  return remade.contains(value.getDefiningOp());
}

Value Recomputer::remake(Value root, Operation *user, Value cotangent) {
  OpBuilder builder(user);
  // A worklist, since a chain of ops may be deeper than the stack.
  SmallVector<Value> stack = {root};
  while (!stack.empty()) {
    Value value = stack.back();
    if (later.contains(value)) {
      stack.pop_back();
      continue;
    }
    if (value.getParentBlock() != forwardEnd->getBlock())
      outerValues.push_back(value);
    if (!isRemade(value) && !isBlank(value)) {
      SmallVector<Value, 2> inputs = {value};
      inputs.append(cotangent ? 1 : 0, cotangent);
      added.push_back(BarrierOp::create(builder, value.getLoc(),
                                        TypeRange(inputs), inputs));
      later.map(value, added.back()->getResult(0));
      continue;
    }
    size_t depth = stack.size();
    forEachRead(value.getDefiningOp(), [&](OpOperand &use) {
      if (isa<TensorType>(use.get().getType()) && !later.contains(use.get()))
        stack.push_back(use.get());
    });
    if (stack.size() == depth)
      added.push_back(builder.clone(*value.getDefiningOp(), later));
    else
      std::reverse(stack.begin() + depth, stack.end());
  }
  return later.lookup(root);
}

Recomputer::Recomputer(Operation *forwardEnd,
                       const DenseSet<Operation *> &remade)
    : forwardEnd(forwardEnd), remade(remade) {
  DenseSet<Value> cotangents;
  Value latest;
  for (Operation *op = forwardEnd->getNextNode(); op->getNextNode();
       op = op->getNextNode()) {
    // A stage of a pipeline can read nothing that another has made.
    if (isa<BeginPassOp>(op)) {
      for (Value value : std::exchange(outerValues, {}))
        later.erase(value);
      latest = nullptr;
    }
    SmallVector<OpOperand *> uses;
    Value cotangent;
    forEachRead(op, [&](OpOperand &use) {
      if (isRemade(use.get()))
        uses.push_back(&use);
      else if (!cotangent && cotangents.contains(use.get()) &&
               !isBlank(use.get()))
        cotangent = use.get();
    });
    for (OpOperand *use : uses) {
      replaced.emplace_back(use, use->get());
      use->set(remake(use->get(), op, cotangent ? cotangent : latest));
    }
    for (Value result : op->getResults()) {
      if (isa<TensorType>(result.getType()) && !isBlank(result)) {
        cotangents.insert(result);
        latest = result;
      }
    }
  }
}

void Recomputer::undo() && {
  for (auto [use, original] : replaced)
    use->set(original);
  for (Operation *op : llvm::reverse(added))
    op->erase();
}

void Recomputer::commit() && {
  for (Operation *copy : added)
    copy->walk([](CollectiveOpInterface op) {
      op->setLoc(withNote(
          op.getLoc(), CauseAttr::get(op.getContext(), CauseKind::Repeat,
                                      /*user=*/nullptr, /*value=*/nullptr, 0)));
    });
  for (Operation *op = forwardEnd->getPrevNode(); op;) {
    Operation *original = std::exchange(op, op->getPrevNode());
    if (original->use_empty() && original->getNumResults() > 0 &&
        later.contains(original->getResult(0)))
      original->erase();
  }
}

void mw::regatherWeights(FunctionOpInterface function) {
  Operation *forwardEnd = findForwardEnd(function);
  if (!forwardEnd)
    return;
  Residuals residuals(function, forwardEnd);
  DenseSet<Operation *> remade;
  for (const Residuals::Gathering &gathering : residuals.getGatherings())
    remade.insert_range(gathering.ops);
  Recomputer(forwardEnd, remade).commit();
}
