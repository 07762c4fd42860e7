//===- Passes.h - The sharding pipeline -------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_PASSES_H
#define MESHWRIGHT_TRANSFORMS_PASSES_H

#include "meshwright/Transforms/AutoShard.h"
#include "meshwright/Transforms/Grad.h"
#include "meshwright/Transforms/Import.h"
#include "meshwright/Transforms/Partition.h"
#include "meshwright/Transforms/Stages.h"
#include "meshwright/Transforms/Step.h"

namespace mlir::mw {

/// All phases, from global functions to one device's program, still on tensors.
/// `pm` runs on a module.
void buildShardingPipeline(OpPassManager &pm, const PipelineOptions &options);

/// Registers the passes of all phases.
void registerShardingPasses();

/// Registers the whole pipeline as `mw-pipeline`.
void registerShardingPipeline();

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_PASSES_H
