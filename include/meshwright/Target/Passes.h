//===- Passes.h - Code generation for the CPU and CUDA ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These back ends exist so that programs can be run and checked.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TARGET_PASSES_H
#define MESHWRIGHT_TARGET_PASSES_H

#include "meshwright/Transforms/PipelineOptions.h"
#include "mlir/Pass/Pass.h"

namespace mlir::mw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "meshwright/Target/Passes.h.inc"

/// The symbol of the main function once compiled.
constexpr StringLiteral entryPointName = "mw_entry";

/// From the output of `mw-lower-to-nccl` to the LLVM dialect. `numDevices` says
/// how often the host will run the code, which guides optimisation.
void buildCpuPipeline(OpPassManager &pm, int64_t numDevices);

/// What a program for a GPU needs before `mw-bufferize`. Without it, attention
/// takes many more launches.
void buildCudaPreparation(OpPassManager &pm);

/// The same as `buildCpuPipeline` for a GPU. Its kernels are left in a nested
/// module.
void buildCudaPipeline(OpPassManager &pm);

/// Registers those as `mw-cpu-pipeline`, `mw-cuda-prepare` and
/// `mw-cuda-pipeline`, and also `mw-count-launches`.
void registerTargetPipelines();

} // namespace mlir::mw

#endif // MESHWRIGHT_TARGET_PASSES_H
