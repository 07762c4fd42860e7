//===- LimitGathers.cpp - The mw-limit-gathers pass -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/GatherLimit.h"
#include "meshwright/Dialect/Dialect.h"
#include "meshwright/Transforms/Comm.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LIMITGATHERS
#include "meshwright/Transforms/Comm/Passes.h.inc"

namespace {
struct LimitGathersPass : impl::LimitGathersBase<LimitGathersPass> {
  using Base::Base;

  void runOnOperation() override {
    markAllAnalysesPreserved();
    if (failed(checkGatherLimit(getOperation(), bytes)))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::mw
