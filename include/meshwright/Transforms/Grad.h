//===- Grad.h - The gradient phase ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_GRAD_H
#define MESHWRIGHT_TRANSFORMS_GRAD_H

#include "meshwright/Transforms/Chunks.h"
#include "meshwright/Transforms/PipelineOptions.h"

namespace mlir::mw {

#define GEN_PASS_DECL_GRAD
#define GEN_PASS_DECL_STRIPGRADIENTOPS
#include "meshwright/Transforms/Grad/Passes.h.inc"

/// Differentiates and verifies, as `options` ask. It suits functions that are
/// partitioned, or never will be.
void buildGradientPipeline(OpPassManager &pm, const PipelineOptions &options);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_GRAD_H
