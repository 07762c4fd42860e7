//===- Pipeline.cpp - The phases, in order --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Refusal.h"
#include "meshwright/Transforms/ApplyPlan.h"
#include "meshwright/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::mw {
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Import/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Step/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Plan/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Partition/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Grad/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Stages/Passes.h.inc"
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/Comm/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

std::optional<StringRef> mw::findIdleOption(const PipelineOptions &options) {
  if (options.differentiateImported && !options.grad)
    return "the option 'differentiate-imported' needs 'grad'";
  if (options.effort != 1 && !options.searches())
    return "the option 'effort' needs 'auto' or 'devices'";
  if (!options.overlaps() && options.bucketBytes != defaultBucketBytes)
    return "the option 'bucket-bytes' needs 'overlap'";
  if (!options.overlaps() && options.overlapBytes != defaultOverlapBytes)
    return "the option 'overlap-bytes' needs 'overlap'";
  if (options.stages.empty() && !options.getStageSchedule().empty())
    return "the option 'schedule' needs 'stages', unless it is true or false";
  if (options.stages.empty() && options.stagesPerRank != 0)
    return "the option 'stages-per-rank' needs 'stages'";
  return std::nullopt;
}

static void buildLaterPhases(OpPassManager &pm,
                             const PipelineOptions &options) {
  buildPartitionPipeline(pm);
  buildGradientPipeline(pm, options);
  buildCommPipeline(pm, options);
}

/// A trial's collectives must take the forms and the places that those of the
/// program will, which is compiled with `real`.
static LaterPhases getLaterPhases(const PipelineOptions &real) {
  auto shared = std::make_shared<PipelineOptions>();
  shared->copyOptionValuesFrom(real);
  auto adapt = [shared](auto build) {
    return [shared, build](OpPassManager &pm, const PipelineOptions &given) {
      PipelineOptions options;
      options.copyOptionValuesFrom(given);
      options.legalize = shared->legalize.getValue();
      options.overlap = shared->overlaps();
      options.bucketBytes = shared->bucketBytes.getValue();
      options.overlapBytes = shared->overlapBytes.getValue();
      build(pm, options);
    };
  };
  auto createGradient = [](StringRef function) {
    return createGrad(
        {.functionName = function.str(), .differentiateImported = true});
  };
  return {adapt(buildLaterPhases), adapt(buildOverlapPipeline), createGradient,
          real.overlaps()};
}

std::unique_ptr<Pass> mw::createAutoShard(AutoShardOptions options) {
  return createAutoShard(std::move(options), getLaterPhases(PipelineOptions()));
}

void mw::buildShardingPipeline(OpPassManager &pm,
                               const PipelineOptions &options) {
  if (std::optional<StringRef> fault = findIdleOption(options))
    return pm.addPass(std::make_unique<RefuseOptionsPass>(*fault));
  buildStageDescription(pm, options);
  buildImportPipeline(pm, options);
  buildStepPipeline(pm, options);
  buildPlanPipeline(pm, options, getLaterPhases(options));
  buildLaterPhases(pm, options);
  buildOverlapPipeline(pm, options);
  if (options.memoryLimit != noMemoryLimit)
    pm.addPass(createLimitMemory({options.memoryLimit}));
}

void mw::registerShardingPasses() {
  registerImportPhasePasses();
  registerStepPhasePasses();
  registerPlanPhasePasses();
  registerPartitionPhasePasses();
  registerGradPhasePasses();
  registerStagesPhasePasses();
  registerCommPhasePasses();
}

void mw::registerShardingPipeline() {
  PassPipelineRegistration<OptionsWithPlan>(
      "mw-pipeline",
      "Shards a program, and returns the one that each device runs",
      [](OpPassManager &pm, const OptionsWithPlan &options) {
        buildShardingPipeline(pm, *addPlanPasses(pm, options));
      });
}
