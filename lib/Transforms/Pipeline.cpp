//===- Pipeline.cpp - The order of the sharding passes --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Pipeline.h"
#include "meshwright/Transforms/AutoShard.h"
#include "meshwright/Transforms/Chunks.h"
#include "meshwright/Transforms/Grad.h"
#include "meshwright/Transforms/Import.h"
#include "meshwright/Transforms/Layouts.h"
#include "meshwright/Transforms/LegalizeComm.h"
#include "meshwright/Transforms/VerifySpmd.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

void mw::buildGradientPipeline(OpPassManager &pm,
                               const PipelineOptions &options) {
  // Comm actions can be checked only before they have become sums.
  if (options.grad && options.verify)
    pm.addPass(createVerifySpmdPass({.grad = true}));
  if (options.grad)
    pm.addPass(createGrad({.regather = options.regather}));
  pm.addPass(createStripGradientOps());
  if (options.verify)
    pm.addPass(createVerifySpmdPass());
  // Until here, the chunks of a fused argument are arguments of their own.
  pm.addPass(createFuseChunks());
}

void mw::buildPartitioningPipeline(OpPassManager &pm,
                                   const PipelineOptions &options) {
  // Nothing may canonicalise from here to the partitioning: rewrites would drop
  // the attributes that hold the shardings.
  pm.addPass(createPropagate({options.machine, options.grad}));
  pm.addPass(createInsertReshards());
  pm.addPass(createInsertCommActions());
  pm.addPass(createPartition());
  buildGradientPipeline(pm, options);
  pm.addPass(createOptimizeComm());
  pm.addPass(createLegalizeComm());
}

static bool searches(const mw::PipelineOptions &options) {
  return options.autoShard || options.devices != 0;
}

/// A search plans for the machine's memory unless it is given a limit, and
/// overlap should not spoil that.
static uint64_t getLimitForOverlap(const mw::PipelineOptions &options) {
  if (!searches(options) || options.memoryLimit != mw::noMemoryLimit)
    return options.memoryLimit;
  meshwright::Result<meshwright::Machine> machine =
      meshwright::Machine::load(options.machine);
  return machine && machine->memory < 0x1p63
             ? static_cast<uint64_t>(machine->memory)
             : mw::noMemoryLimit;
}

void mw::buildShardingPipeline(OpPassManager &pm,
                               const PipelineOptions &options) {
  pm.addPass(createImport());
  pm.addPass(createLowerExperts());
  pm.addPass(options.sequenceParallel ? createSequenceParallel()
                                      : createPrepare());
  if (searches(options))
    pm.addPass(createAutoShard({.memoryLimit = options.memoryLimit,
                                .optimizerState = options.optimizerState,
                                .machine = options.machine,
                                .grad = options.grad,
                                .regather = options.regather,
                                .devices = options.devices,
                                .effort = options.effort}));
  buildPartitioningPipeline(pm, options);
  if (options.gatherLimit != UINT64_MAX)
    pm.addPass(createLimitGathers({options.gatherLimit}));
  // Last, so that it sees the buffers that NCCL will, and their packing.
  if (options.schedule)
    pm.addPass(createScheduleComm({.bucketBytes = options.bucketBytes,
                                   .overlapBytes = options.overlapBytes,
                                   .memoryLimit = getLimitForOverlap(options),
                                   .optimizerState = options.optimizerState}));
  if (options.schedule)
    pm.addPass(createOverlapExchanges(
        {getLimitForOverlap(options), options.optimizerState}));
  if (options.memoryLimit != noMemoryLimit)
    pm.addPass(
        createLimitMemory({options.memoryLimit, options.optimizerState}));
}

void mw::registerShardingPipeline() {
  PassPipelineRegistration<PipelineOptions>(
      "mw-pipeline",
      "Shards a program, and returns the one that each device runs",
      buildShardingPipeline);
}
