//===- SingleTrip.cpp - A loop for one micro-batch ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Stages/Cut/SingleTrip.h"
#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Common/Accumulation.h"
#include "Transforms/Stages/Cut/Copies.h"
#include "Transforms/Stages/Passes.h"
#include "meshwright/Dialect/CostInterface.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

/// The forward pass, and what of the rest multiplies, reads an activation, or
/// shrinks a tensor of the loop; and all that those need.
static SmallVector<Operation *> findOps(Block &body, Operation *forwardEnd,
                                        const Copies &copies) {
  DenseSet<Operation *> forward, inside;
  for (Operation &op : body.without_terminator()) {
    if (copies.contains(&op))
      continue;
    bool isForward = !forwardEnd || !forwardEnd->isBeforeInBlock(&op);
    bool isInside = isForward || multiplies(&op);
    double made = 0;
    for (Type type : op.getResultTypes())
      made += getTensorBytes(type);
    forEachRead(&op, [&](OpOperand &use) {
      Operation *source = use.get().getDefiningOp();
      isInside |= forward.contains(source) ||
                  (inside.contains(source) &&
                   made < getTensorBytes(use.get().getType()));
    });
    if (isForward)
      forward.insert(&op);
    if (isInside)
      inside.insert(&op);
  }

  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(body)) {
    // The parts of a fused weight or of a stack are weights of their own.
    if (!inside.contains(&op) ||
        (isa<tensor::ExtractSliceOp>(op) && op.getNumOperands() == 1 &&
         isa<BlockArgument>(op.getOperand(0))))
      continue;
    ops.push_back(&op);
    forEachRead(
        &op, [&](OpOperand &use) { inside.insert(use.get().getDefiningOp()); });
  }
  std::ranges::reverse(ops);
  return ops;
}

/// A start for a carried value that no trip reads.
static Value buildUnread(OpBuilder &builder, Location loc, Type type) {
  if (isa<TensorType>(type))
    return tensor::EmptyOp::create(builder, loc, type, ValueRange());
  return buildZero(builder, loc, type);
}

FailureOr<Operation *> stages::buildSingleTrip(FunctionOpInterface function,
                                               Operation *forwardEnd,
                                               const Copies &copies) {
  Block &body = function.front();
  SmallVector<Operation *> ops = findOps(body, forwardEnd, copies);
  DenseSet<Operation *> inside(llvm::from_range, ops);
  // Copied ops stay outside as well, for the ops there.
  auto moved = llvm::filter_to_vector(
      ops, [&](Operation *op) { return !copies.contains(op); });
  SmallVector<Value> outputs;
  for (Operation *op : moved)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), [&](Operation *user) {
            return !inside.contains(body.findAncestorOpInBlock(*user));
          }))
        outputs.push_back(result);
  if (!llvm::all_of(outputs, [](Value value) {
        return succeeded(verifySendable(value));
      }))
    return failure();

  Location loc = function.getLoc();
  auto builder = OpBuilder::atBlockBegin(&body);
  auto inits = llvm::map_to_vector(outputs, [&](Value output) {
    return buildUnread(builder, output.getLoc(), output.getType());
  });
  Value zero = buildIndex(builder, loc, 0), one = buildIndex(builder, loc, 1);
  IRMapping mapping;
  Operation *newEnd = nullptr;
  auto loop = scf::ForOp::create(
      builder, loc, zero, one, one, inits,
      [&](OpBuilder &nested, Location, Value, ValueRange) {
        for (Operation *op : ops) {
          Operation *copy = nested.clone(*op, mapping);
          if (forwardEnd && !forwardEnd->isBeforeInBlock(op))
            newEnd = copy;
        }
        scf::YieldOp::create(nested, loc,
                             llvm::map_to_vector(outputs, [&](Value output) {
                               return mapping.lookup(output);
                             }));
      });
  loop->setAttr(microbatchesAttrName, builder.getUnitAttr());

  for (auto [output, result] : llvm::zip_equal(outputs, loop.getResults()))
    output.replaceAllUsesWith(result);
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty())
      op->erase();
  sortOps(body);
  return newEnd;
}
