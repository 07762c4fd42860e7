//===- Passes.h - StableHLO in, StableHLO out -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_EXPORT_PASSES_H
#define MESHWRIGHT_EXPORT_PASSES_H

#include "meshwright/Transforms/Passes.h"

namespace mlir::mw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "meshwright/Export/Passes.h.inc"

/// The engine that takes StableHLO packs and schedules collectives itself.
struct StableHloPipelineOptions : PipelineOptions {
  StableHloPipelineOptions() {
    legalize.setInitialValue(false);
    overlap.setInitialValue(false);
  }
};

/// From StableHLO on whole tensors to that of one device. `pm` runs on a
/// module.
void buildStableHloPipeline(OpPassManager &pm,
                            const StableHloPipelineOptions &options);

/// Registers that as `mw-stablehlo-pipeline`.
void registerStableHloPipeline();

} // namespace mlir::mw

#endif // MESHWRIGHT_EXPORT_PASSES_H
