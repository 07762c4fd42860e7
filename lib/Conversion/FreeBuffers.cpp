//===- FreeBuffers.cpp - Deallocation after the last use ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Conversion/Passes.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::mw {
#define GEN_PASS_DEF_FREEBUFFERS
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using bufferization::BufferizationDialect;

/// The last op in the block of `alloc` that needs its memory, or null if the
/// memory may outlive the block or has another owner.
static Operation *findLastUser(memref::AllocOp alloc,
                               const BufferViewFlowAnalysis &views) {
  Block *block = alloc->getBlock();
  Operation *last = alloc;
  for (Value view : views.resolve(alloc)) {
    for (Operation *user : view.getUsers()) {
      Operation *ancestor = block->findAncestorOpInBlock(*user);
      if (!ancestor || ancestor->hasTrait<OpTrait::IsTerminator>() ||
          isa<memref::DeallocOp>(user))
        return nullptr;
      if (last->isBeforeInBlock(ancestor))
        last = ancestor;
    }
  }
  return last;
}

namespace {
struct FreeBuffersPass : mw::impl::FreeBuffersBase<FreeBuffersPass> {
  void runOnOperation() override {
    // All are found first, since each insertion disturbs the order of a block.
    BufferViewFlowAnalysis views(getOperation());
    SmallVector<std::pair<memref::AllocOp, Operation *>> lifetimes;
    getOperation().walk([&](memref::AllocOp alloc) {
      if (Operation *last = findLastUser(alloc, views))
        lifetimes.emplace_back(alloc, last);
    });

    OpBuilder builder(&getContext());
    for (auto [alloc, last] : lifetimes) {
      builder.setInsertionPointAfter(last);
      Operation *dealloc =
          memref::DeallocOp::create(builder, alloc.getLoc(), alloc);
      for (Operation *op : {alloc.getOperation(), dealloc})
        op->setDiscardableAttr(BufferizationDialect::kManualDeallocation,
                               builder.getUnitAttr());
    }
  }
};
} // namespace
