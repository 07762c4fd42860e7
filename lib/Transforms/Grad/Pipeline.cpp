//===- Pipeline.cpp - The phase's passes, in order ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Grad.h"
#include "meshwright/Transforms/VerifySpmd.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::mw;

void mw::buildGradientPipeline(OpPassManager &pm,
                               const PipelineOptions &options) {
  // Comm actions can be checked only before they have become sums.
  if (options.grad && options.verify)
    pm.addPass(createVerifySpmdPass({.grad = true}));
  if (options.grad)
    pm.addPass(
        createGrad({.differentiateImported = options.differentiateImported}));
  pm.addPass(createStripGradientOps());
  if (options.verify)
    pm.addPass(createVerifySpmdPass());
  // Until here, the chunks of a fused argument are arguments of their own.
  pm.addPass(createFuseChunks());
}
