//===- Comm.h - The communication phase -------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_COMM_H
#define MESHWRIGHT_TRANSFORMS_COMM_H

#include "meshwright/Transforms/LegalizeComm.h"
#include "meshwright/Transforms/OptimizeComm.h"

namespace mlir::mw {

#define GEN_PASS_DECL_FITMEMORY
#define GEN_PASS_DECL_FORMRINGS
#define GEN_PASS_DECL_LIMITGATHERS
#define GEN_PASS_DECL_LIMITMEMORY
#define GEN_PASS_DECL_SPLITCOLLECTIVES
#include "meshwright/Transforms/Comm/Passes.h.inc"

/// Makes collectives fewer, gives them forms that NCCL has, and fits the step
/// into its memory.
void buildCommPipeline(OpPassManager &pm, const PipelineOptions &options);

/// Spends the memory that is left then on faster and overlapped collectives.
void buildOverlapPipeline(OpPassManager &pm, const PipelineOptions &options);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_COMM_H
