//===- TrimDeallocs.cpp - Spares the buffers that are returned ------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Conversion/Passes.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

namespace mlir::mw {
#define GEN_PASS_DEF_TRIMDEALLOCS
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;

/// The allocation of which `buffer` is a view, or null.
static Value findAllocation(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return buffer.getDefiningOp<memref::AllocOp>() ? buffer : Value();
}

static void trim(bufferization::DeallocOp dealloc) {
  DenseMap<Value, SmallVector<Value, 1>> ownerships;
  for (auto [retained, ownership] :
       llvm::zip_equal(dealloc.getRetained(), dealloc.getUpdatedConditions())) {
    Value allocation = findAllocation(retained);
    // It could be any of the buffers, and get its ownership from that.
    if (!allocation)
      return;
    ownerships[allocation].push_back(ownership);
  }

  SmallVector<Value> buffers, conditions;
  for (auto [buffer, condition] :
       llvm::zip_equal(dealloc.getMemrefs(), dealloc.getConditions())) {
    auto found = ownerships.find(findAllocation(buffer));
    if (found != ownerships.end() && matchPattern(condition, m_One())) {
      for (Value ownership : found->second)
        ownership.replaceAllUsesWith(condition);
      continue;
    }
    buffers.push_back(buffer);
    conditions.push_back(condition);
  }
  dealloc.getMemrefsMutable().assign(buffers);
  dealloc.getConditionsMutable().assign(conditions);
}

namespace {
struct TrimDeallocsPass : mw::impl::TrimDeallocsBase<TrimDeallocsPass> {
  void runOnOperation() override { getOperation().walk(trim); }
};
} // namespace
