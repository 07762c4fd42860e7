//===- LimitMemory.cpp - Refuses too large programs -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/PeakMemory.h"
#include "Builders/Specialize.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/PipelineOps.h"
#include "meshwright/Transforms/Comm.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LIMITMEMORY
#include "meshwright/Transforms/Comm/Passes.h.inc"

namespace {
struct LimitMemoryPass : impl::LimitMemoryBase<LimitMemoryPass> {
  using Base::Base;

  void runOnOperation() override {
    markAllAnalysesPreserved();
    OwningOpRef<ModuleOp> hinted = copyAtHintedSizes(getOperation());
    ModuleOp module = hinted ? *hinted : getOperation();
    for (auto function : module.getOps<FunctionOpInterface>()) {
      // A pipeline's function speaks for those of its ranks.
      if (function.isExternal() || !getPartitionMesh(function) ||
          getRank(function))
        continue;
      MemoryUse use = estimateMemory(function);
      double needed = use.getBytesWithOptimizer(optimizerState);
      if (needed <= static_cast<double>(memoryLimit))
        continue;
      emitError(use.peakOp->getLoc()) << llvm::formatv(
          "@{0} needs {1:f0} bytes on each device here, which exceeds the "
          "memory limit of {2}",
          function.getName(), needed, memoryLimit.getValue());
      signalPassFailure();
    }
  }
};
} // namespace
} // namespace mlir::mw
