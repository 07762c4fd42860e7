//===- Pipeline.cpp - The phase's passes, in order ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Comm.h"
#include "meshwright/Transforms/Stages.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::mw;

/// A search and recomputation plan for the machine's memory unless they are
/// given a limit, and overlap should not spoil that.
static uint64_t getLimitForOverlap(const PipelineOptions &options) {
  bool fits = options.searches() || !options.recompute.empty();
  if (!fits || options.memoryLimit != noMemoryLimit)
    return options.memoryLimit;
  meshwright::Result<meshwright::Machine> machine =
      meshwright::Machine::load(options.machine);
  return machine && machine->memory < 0x1p63
             ? static_cast<uint64_t>(machine->memory)
             : noMemoryLimit;
}

void mw::buildCommPipeline(OpPassManager &pm, const PipelineOptions &options) {
  // After the gradients, since each pass of an attention has its own ring.
  pm.addPass(createFormRings());
  pm.addPass(createOptimizeComm());
  // Stages are cut by the collectives that are left, and each rank then fits
  // its own memory.
  pm.addPass(createCutStages());
  pm.addPass(createSplitRanks());
  if (options.legalize)
    pm.addPass(createLegalizeComm());
  // It counts the buffers that packing takes.
  pm.addPass(createFitMemory());
  pm.addPass(createOutlinePasses());
  if (options.gatherLimit != UINT64_MAX)
    pm.addPass(createLimitGathers({options.gatherLimit}));
}

void mw::buildOverlapPipeline(OpPassManager &pm,
                              const PipelineOptions &options) {
  // An engine that schedules for itself also picks its own algorithms.
  if (!options.overlaps())
    return;
  uint64_t limit = getLimitForOverlap(options);
  pm.addPass(createSplitCollectives(
      {.bucketBytes = options.bucketBytes, .memoryLimit = limit}));
  if (options.legalize)
    pm.addPass(createLegalizeComm());
  // Last, so that it sees the buffers that NCCL will, and their packing.
  pm.addPass(createScheduleComm({.bucketBytes = options.bucketBytes,
                                 .overlapBytes = options.overlapBytes,
                                 .memoryLimit = limit,
                                 .anyForm = !options.legalize}));
}
