//===- OverlapExchanges.cpp - Waits for ragged exchanges ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/OpCosts.h"
#include "Analysis/PeakMemory.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "meshwright/Transforms/OptimizeComm.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::mw {
#define GEN_PASS_DEF_OVERLAPEXCHANGES
#include "meshwright/Transforms/Comm/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Puts the wait for `exchange` before the first op that needs its result, if
/// there is other work or another exchange on the way.
static RaggedWaitOp waitLate(RaggedAllToAllOp exchange) {
  Block *block = exchange->getBlock();
  Operation *first = nullptr;
  for (Operation *user : exchange->getUsers()) {
    Operation *ancestor = block->findAncestorOpInBlock(*user);
    if (!ancestor || isa<RaggedWaitOp>(user))
      return nullptr;
    if (!first || ancestor->isBeforeInBlock(first))
      first = ancestor;
  }
  auto isWork = [](Operation &op) {
    return isa<LoopLikeOpInterface, RaggedAllToAllOp>(op) ||
           getMatmulFlops(&op) > 0;
  };
  if (!first || !exchange->isBeforeInBlock(first) ||
      std::none_of(std::next(exchange->getIterator()), first->getIterator(),
                   isWork))
    return nullptr;
  OpBuilder builder(first);
  auto wait = RaggedWaitOp::create(builder, exchange.getLoc(), exchange,
                                   exchange.getInput());
  exchange.getResult().replaceAllUsesExcept(wait, wait);
  return wait;
}

static void removeWait(RaggedWaitOp wait) {
  wait->getResult(0).replaceAllUsesWith(wait->getOperand(0));
  wait.erase();
}

namespace {
struct OverlapExchangesPass
    : mw::impl::OverlapExchangesBase<OverlapExchangesPass> {
  using Base::Base;

  void runOnOperation() override {
    bool changed = false;
    for (Operation &op : getOperation().getOps())
      changed |= overlap(&op);
    if (!changed)
      markAllAnalysesPreserved();
  }

private:
  /// Returns whether `root` may have changed.
  bool overlap(Operation *root);
};
} // namespace

bool OverlapExchangesPass::overlap(Operation *root) {
  SmallVector<RaggedAllToAllOp> exchanges;
  root->walk([&](RaggedAllToAllOp op) { exchanges.push_back(op); });
  if (exchanges.empty())
    return false;
  auto function = dyn_cast<FunctionOpInterface>(root);
  auto fits = [&] {
    return estimateMemory(function).getBytesWithOptimizer(optimizerState) <=
           static_cast<double>(memoryLimit);
  };
  bool mustFit = function && memoryLimit != noMemoryLimit && fits();

  SmallVector<RaggedWaitOp> waits;
  for (RaggedAllToAllOp exchange : exchanges)
    if (RaggedWaitOp wait = waitLate(exchange))
      waits.push_back(wait);
  if (!mustFit || fits())
    return true;
  llvm::for_each(waits, removeWait);
  for (RaggedAllToAllOp exchange : exchanges)
    if (RaggedWaitOp wait = waitLate(exchange); wait && !fits())
      removeWait(wait);
  return true;
}
