//===- Pipeline.cpp - The phase's passes, in order ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Import.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::mw;

void mw::buildImportPipeline(OpPassManager &pm,
                             const PipelineOptions &options) {
  pm.addPass(createImport());
  if (!options.stages.empty())
    pm.addPass(createUnrollLayers());
  pm.addPass(createLowerExperts());
  if (options.sequenceParallel)
    pm.addPass(createSequenceParallel());
  pm.addPass(createPrepare());
  pm.addPass(createRaiseAttention());
}
