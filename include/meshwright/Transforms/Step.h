//===- Step.h - The phase that shapes a training step -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_STEP_H
#define MESHWRIGHT_TRANSFORMS_STEP_H

#include "meshwright/Transforms/PipelineOptions.h"

namespace mlir::mw {

#define GEN_PASS_DECL
#include "meshwright/Transforms/Step/Passes.h.inc"

/// Records what `options` say about the step, and splits it over time.
void buildStepPipeline(OpPassManager &pm, const PipelineOptions &options);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_STEP_H
