//===- Pipeline.cpp - The phase's passes, in order ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Step.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::mw;

void mw::buildStepPipeline(OpPassManager &pm, const PipelineOptions &options) {
  std::string regather;
  if (options.regather || options.regather.hasValue())
    regather = options.regather ? "true" : "false";
  pm.addPass(createDescribeStep({.memoryLimit = options.memoryLimit,
                                 .optimizerState = options.optimizerState,
                                 .grad = options.grad,
                                 .recompute = options.recompute,
                                 .regather = regather,
                                 .zero = options.zero,
                                 .masterWeights = options.masterWeights,
                                 .gradientType = options.gradientType,
                                 .accumulate = options.accumulate}));
  if (options.microbatches != 1 || !options.stages.empty())
    pm.addPass(createSplitBatch({options.microbatches}));
  // Whoever spends time to save memory has no use for whole logits.
  bool savesMemory = !options.recompute.empty() && options.recompute != "none";
  if (options.lossPieces != 0 ? options.lossPieces != 1 : savesMemory)
    pm.addPass(createSplitLoss({options.lossPieces}));
}
