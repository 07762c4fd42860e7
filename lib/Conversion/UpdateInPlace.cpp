//===- UpdateInPlace.cpp - Results in their arguments' memory -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Conversion/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::mw {
#define GEN_PASS_DEF_UPDATEINPLACE
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
/// A result that can be moved into an argument.
struct Update {
  unsigned number;
  Value old;
  memref::AllocOp next;
  /// Null if `next` can be `old` from the start. Otherwise it is copied here.
  Operation *copyAfter;
};
} // namespace

/// The uses of the memory of `buffer`, other than to return it.
static SmallVector<OpOperand *>
getAccesses(Value buffer, const BufferViewFlowAnalysis &views) {
  SmallVector<OpOperand *> accesses;
  for (Value view : views.resolve(buffer))
    for (OpOperand &use : view.getUses())
      if (!isa<func::ReturnOp, memref::DimOp>(use.getOwner()))
        accesses.push_back(&use);
  return accesses;
}

/// Whether `op` needs the element of `read`, a use of `old`, only to write the
/// same one of `next`.
static bool readsElementForElement(Operation *op, OpOperand &read, Value old,
                                   Value next) {
  if (read.getOwner() != op || read.get() != old)
    return false;
  if (auto copy = dyn_cast<memref::CopyOp>(op))
    return copy.getTarget() == next;
  auto map = dyn_cast<linalg::LinalgOp>(op);
  return map && map.getNumReductionLoops() == 0 && map.getNumDpsInits() == 1 &&
         map.getDpsInits().front() == next &&
         map.getMatchingIndexingMap(&read).isPermutation() &&
         map.getMatchingIndexingMap(&read) == map.getIndexingMapsArray().back();
}

/// The op after which `next` may be copied to `old`, or null if the last read
/// of `old` comes in time for `next` to take its place.
static Operation *findCopyPoint(Value old, memref::AllocOp next,
                                const BufferViewFlowAnalysis &views) {
  Block *block = next->getBlock();
  Operation *first = block->getTerminator(), *last = next;
  auto visit = [&](OpOperand *use) {
    Operation *op = block->findAncestorOpInBlock(*use->getOwner());
    if (last->isBeforeInBlock(op))
      last = op;
    return op;
  };
  for (OpOperand *use : getAccesses(next, views))
    if (Operation *op = visit(use); op->isBeforeInBlock(first))
      first = op;
  bool isInTime = true;
  for (OpOperand *use : getAccesses(old, views))
    isInTime &= visit(use)->isBeforeInBlock(first) ||
                readsElementForElement(first, *use, old, next);
  return isInTime ? nullptr : last;
}

namespace {
struct UpdateInPlacePass : mw::impl::UpdateInPlaceBase<UpdateInPlacePass> {
  void runOnOperation() override;
};
} // namespace

void UpdateInPlacePass::runOnOperation() {
  func::FuncOp function = getOperation();
  auto targets = dyn_cast_or_null<DenseI64ArrayAttr>(
      function->removeDiscardableAttr(overwritesAttrName));
  if (!targets || !function.getBody().hasOneBlock())
    return markAllAnalysesPreserved();

  BufferViewFlowAnalysis views(function);
  Operation *exit = function.front().getTerminator();
  // A buffer that is returned twice, or that may be freed, is left as it is.
  auto isOnlyReturnedOnce = [&](Value buffer) {
    size_t count = 0;
    for (Value view : views.resolve(buffer))
      count += llvm::count_if(view.getUsers(),
                              llvm::IsaPred<func::ReturnOp, memref::DeallocOp>);
    return count == 1;
  };
  SmallVector<Update> updates;
  for (auto [result, target] :
       llvm::zip(exit->getOpOperands(), targets.asArrayRef())) {
    auto next = result.get().getDefiningOp<memref::AllocOp>();
    if (!next || target < 0 || target >= function.getNumArguments())
      continue;
    Value old = function.getArgument(target);
    if (old.getType() == next.getType() && next.getType().hasStaticShape() &&
        isOnlyReturnedOnce(next))
      updates.push_back({result.getOperandNumber(), old, next,
                         findCopyPoint(old, next, views)});
  }

  IRRewriter rewriter(&getContext());
  for (auto [number, old, next, copyAfter] : updates) {
    if (!copyAfter)
      continue;
    rewriter.setInsertionPointAfter(copyAfter);
    memref::CopyOp::create(rewriter, next.getLoc(), next, old);
    memref::DeallocOp::create(rewriter, next.getLoc(), next);
    exit->setOperand(number, old);
  }
  for (auto [number, old, next, copyAfter] : updates)
    if (!copyAfter)
      rewriter.replaceOp(next, old);
  function.walk([&](memref::CopyOp copy) {
    if (copy.getSource() == copy.getTarget())
      rewriter.eraseOp(copy);
  });
}
