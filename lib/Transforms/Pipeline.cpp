//===- Pipeline.cpp - The order of the sharding passes --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Grad.h"
#include "meshwright/Transforms/LegalizeComm.h"
#include "meshwright/Transforms/Passes.h"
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
}

void mw::buildShardingPipeline(OpPassManager &pm,
                               const PipelineOptions &options) {
  pm.addPass(createPrepare());
  // Nothing may canonicalise from here to the partitioning: rewrites would drop
  // the attributes that hold the shardings.
  pm.addPass(createPropagate({options.machine, options.grad}));
  pm.addPass(createInsertReshards());
  pm.addPass(createInsertCommActions());
  pm.addPass(createPartition());
  buildGradientPipeline(pm, options);
  pm.addPass(createOptimizeComm());
  pm.addPass(createLegalizeComm());
  if (options.gatherLimit != UINT64_MAX)
    pm.addPass(createLimitGathers({options.gatherLimit}));
  // Last, so that it sees the buffers that NCCL will, and their packing.
  if (options.schedule)
    pm.addPass(createScheduleComm({.bucketBytes = options.bucketBytes,
                                   .overlapBytes = options.overlapBytes}));
}

void mw::registerShardingPipeline() {
  PassPipelineRegistration<PipelineOptions>(
      "mw-pipeline",
      "Shards a program, and returns the one that each device runs",
      buildShardingPipeline);
}
