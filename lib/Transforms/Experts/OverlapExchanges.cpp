//===- OverlapExchanges.cpp - Waits for ragged exchanges ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/OpCosts.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "meshwright/Transforms/Layouts.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::mw {
#define GEN_PASS_DEF_OVERLAPEXCHANGES
#include "meshwright/Transforms/Layouts.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Puts the wait for `exchange` before the first op that needs its result, if
/// there is other work or another exchange on the way.
static void waitLate(RaggedAllToAllOp exchange) {
  Block *block = exchange->getBlock();
  Operation *first = nullptr;
  for (Operation *user : exchange->getUsers()) {
    Operation *ancestor = block->findAncestorOpInBlock(*user);
    if (!ancestor || isa<RaggedWaitOp>(user))
      return;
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
    return;
  OpBuilder builder(first);
  auto wait = RaggedWaitOp::create(builder, exchange.getLoc(), exchange,
                                   exchange.getInput());
  exchange.getResult().replaceAllUsesExcept(wait, wait);
}

namespace {
struct OverlapExchangesPass
    : mw::impl::OverlapExchangesBase<OverlapExchangesPass> {
  void runOnOperation() override { getOperation().walk(waitLate); }
};
} // namespace
