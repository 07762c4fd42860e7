//===- StripGradientOps.cpp - mw-strip-gradient-ops -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Rewrites.h"
#include "meshwright/Dialect/Ops.h"
#include "meshwright/Transforms/Grad.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::mw {
#define GEN_PASS_DEF_STRIPGRADIENTOPS
#include "meshwright/Transforms/Grad/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
struct StripGradientOpsPass
    : mw::impl::StripGradientOpsBase<StripGradientOpsPass> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    bool hasChanged = false;
    getOperation()->walk([&](Operation *op) {
      if (isa<StopGradientOp>(op))
        rewriter.replaceOp(op, op->getOperands());
      else if (isa<CustomGradientOp, RecomputeOp>(op))
        inlineFirstRegion(op);
      else
        return;
      hasChanged = true;
    });
    if (!hasChanged)
      markAllAnalysesPreserved();
  }
};
} // namespace
