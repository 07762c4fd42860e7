//===- Pipeline.cpp - The phases, in order --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::mw {
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Import/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Plan/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Partition/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Grad/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Comm/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static void buildLaterPhases(OpPassManager &pm,
                             const PipelineOptions &options) {
  buildPartitionPipeline(pm);
  buildGradientPipeline(pm, options);
  buildCommPipeline(pm, options);
}

static LaterPhases getLaterPhases() {
  return {buildLaterPhases, [](StringRef function) {
            return createGrad({.functionName = function.str()});
          }};
}

std::unique_ptr<Pass> mw::createAutoShard(AutoShardOptions options) {
  return createAutoShard(std::move(options), getLaterPhases());
}

void mw::buildShardingPipeline(OpPassManager &pm,
                               const PipelineOptions &options) {
  buildImportPipeline(pm, options);
  buildPlanPipeline(pm, options, getLaterPhases());
  buildLaterPhases(pm, options);
}

void mw::registerShardingPasses() {
  registerImportPhasePasses();
  registerPlanPhasePasses();
  registerPartitionPhasePasses();
  registerGradPhasePasses();
  registerCommPhasePasses();
}

void mw::registerShardingPipeline() {
  PassPipelineRegistration<PipelineOptions>(
      "mw-pipeline",
      "Shards a program, and returns the one that each device runs",
      buildShardingPipeline);
}
