//===- OpenShardings.cpp - Removes annotations ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/OpenShardings.h"
#include "meshwright/Dialect/Ops.h"
#include "meshwright/Transforms/Plan.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {
#define GEN_PASS_DEF_OPENSHARDINGS
#include "meshwright/Transforms/Plan/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

void mw::openShardings(Operation *root) {
  auto name = StringAttr::get(root->getContext(), MWDialect::shardingAttrName);
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op->hasAttr(MWDialect::partitionedAttrName))
      return WalkResult::skip();
    if (isa<ShardingConstraintOp, ReshardOp>(op)) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
      return WalkResult::skip();
    }
    op->removeDiscardableAttr(name);
    if (auto function = dyn_cast<FunctionOpInterface>(op)) {
      for (unsigned index : llvm::seq(function.getNumArguments()))
        function.removeArgAttr(index, name);
      for (unsigned index : llvm::seq(function.getNumResults()))
        function.removeResultAttr(index, name);
    }
    return WalkResult::advance();
  });
}

namespace {
struct OpenShardingsPass : mw::impl::OpenShardingsBase<OpenShardingsPass> {
  void runOnOperation() override { openShardings(getOperation()); }
};
} // namespace
