//===- Passes.h - From tensors to NCCL calls --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_CONVERSION_PASSES_H
#define MESHWRIGHT_CONVERSION_PASSES_H

#include "meshwright/Transforms/Passes.h"

namespace mlir::func {
class FuncOp;
} // namespace mlir::func

namespace mlir::mw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "meshwright/Conversion/Passes.h.inc"

/// On a function: for each result, the argument that it may overwrite, or -1.
constexpr StringLiteral overwritesAttrName = "mw_overwrites";

/// Lets One-Shot Bufferize turn legalized collectives into `mw.nccl` ops.
void registerCollectiveBufferization(DialectRegistry &registry);

/// From one device's program on tensors to the same on buffers, all of which
/// are freed or returned. `pm` runs on a module.
void buildBufferizationPipeline(OpPassManager &pm);

/// The sharding pipeline, bufferization, and the lowering to NCCL calls.
void buildNcclPipeline(OpPassManager &pm, const PipelineOptions &options);

/// Registers those two as `mw-bufferize` and `mw-nccl-pipeline`.
void registerNcclPipelines();

} // namespace mlir::mw

#endif // MESHWRIGHT_CONVERSION_PASSES_H
