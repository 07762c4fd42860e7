//===- ScalarUpdates.cpp - Loops that store elements ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Cuda/ScalarUpdates.h"
#include "Target/Kernels.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace mlir::mw;

bool mw::isScalarUpdate(Operation *op) {
  if (op->getNumResults() != 0 || isa<ModuleOp, FunctionOpInterface>(op))
    return false;
  bool stores = false;
  WalkResult result = op->walk([&](Operation *nested) -> WalkResult {
    stores |= isa<memref::StoreOp>(nested);
    return failure(nested->hasAttr(kernelAttrName) ||
                   isa<CallOpInterface, linalg::LinalgOp, memref::AllocOp,
                       memref::DeallocOp>(nested));
  });
  return stores && !result.wasInterrupted();
}

bool mw::writesThroughAlias(Operation *op,
                            const BufferViewFlowAnalysis &views) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  WalkResult result = op->walk([&](memref::StoreOp store) -> WalkResult {
    auto origins = views.resolveReverse(store.getMemRef());
    return success(llvm::none_of(captured, [&](Value other) {
      return other != store.getMemRef() &&
             isa<BaseMemRefType>(other.getType()) &&
             llvm::set_intersects(origins, views.resolveReverse(other));
    }));
  });
  return result.wasInterrupted();
}

bool mw::isCountingLoop(scf::ForOp loop) {
  return loop.getNumResults() == 0 && loop.getStep().getType().isIndex() &&
         isZeroInteger(loop.getLowerBound()) && isOneInteger(loop.getStep());
}

void mw::replaceByIteration(scf::ForOp loop, Value index) {
  IRRewriter rewriter(loop);
  rewriter.eraseOp(loop.getBody()->getTerminator());
  rewriter.inlineBlockBefore(loop.getBody(), loop, index);
  rewriter.eraseOp(loop);
}
