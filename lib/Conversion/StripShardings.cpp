//===- StripShardings.cpp - The unsharded program -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Chunks.h"
#include "Dialect/Ties.h"
#include "Transforms/Plan/OpenShardings.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {
#define GEN_PASS_DEF_STRIPSHARDINGS
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
struct StripShardingsPass : mw::impl::StripShardingsBase<StripShardingsPass> {
  void runOnOperation() override;
};
} // namespace

static void stripSignature(FunctionOpInterface function) {
  for (StringRef text : {chunksAttrName, likeAttrName}) {
    auto name = StringAttr::get(function.getContext(), text);
    for (unsigned i = 0; i < function.getNumArguments(); ++i)
      function.removeArgAttr(i, name);
    for (unsigned i = 0; i < function.getNumResults(); ++i)
      function.removeResultAttr(i, name);
  }
}

void StripShardingsPass::runOnOperation() {
  openShardings(getOperation());
  WalkResult result = getOperation()->walk([](Operation *op) -> WalkResult {
    if (isa<CommActionOp>(op)) {
      op->replaceAllUsesWith(op->getOperands());
      op->erase();
      return success();
    }
    if (op->getParentOfType<ManualOp>())
      return op->emitOpError(
          "is in a manual region; run mw-emulate-manual first");
    if (isa<CollectiveOpInterface, AxisIndexOp>(op) ||
        op->hasAttr(MWDialect::partitionedAttrName))
      return op->emitOpError(
          "belongs to one device's program, which has no unsharded form");
    if (auto function = dyn_cast<FunctionOpInterface>(op))
      stripSignature(function);
    return success();
  });
  if (result.wasInterrupted())
    signalPassFailure();
}
