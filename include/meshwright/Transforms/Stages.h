//===- Stages.h - Pipeline stages -------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_STAGES_H
#define MESHWRIGHT_TRANSFORMS_STAGES_H

#include "meshwright/Transforms/PipelineOptions.h"

namespace mlir::mw {

#define GEN_PASS_DECL
#include "meshwright/Transforms/Stages/Passes.h.inc"

/// Records what `options` say about the pipeline, if they ask for one. This
/// comes before the import, and `buildCommPipeline` runs the other passes.
void buildStageDescription(OpPassManager &pm, const PipelineOptions &options);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_STAGES_H
