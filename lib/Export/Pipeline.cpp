//===- Pipeline.cpp - StableHLO in, StableHLO out -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Refusal.h"
#include "meshwright/Export/Passes.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::mw;

static std::optional<StringRef>
findWrongOption(const PipelineOptions &options) {
  if (options.grad)
    return "the option 'grad' cannot differentiate StableHLO; give it the "
           "framework's whole training step";
  if (!options.stages.empty())
    return "the option 'stages' gives each rank a program of its own, but the "
           "engine that takes the StableHLO runs one on all devices";
  if (options.legalize || options.overlaps() ||
      (options.schedule.hasValue() && options.schedule != "false"))
    return "the options 'legalize' and 'schedule' are for NCCL; the engine "
           "that "
           "takes the StableHLO does both itself";
  if (options.sequenceParallel)
    return "the option 'sequence-parallel' does not find attention in "
           "StableHLO; constrain the heads and the sequence instead";
  return std::nullopt;
}

void mw::buildStableHloPipeline(OpPassManager &pm,
                                const StableHloPipelineOptions &options) {
  if (std::optional<StringRef> fault = findWrongOption(options))
    return pm.addPass(std::make_unique<RefuseOptionsPass>(*fault));
  pm.addPass(createImportStableHlo());
  buildShardingPipeline(pm, options);
  pm.addPass(createExportStableHlo());
}

void mw::registerStableHloPipeline() {
  PassPipelineRegistration<StableHloPipelineOptions>(
      "mw-stablehlo-pipeline",
      "Shards StableHLO, and returns the StableHLO that each device runs",
      buildStableHloPipeline);
}
