//===- AttentionKernels.h - Attention on tensor cores -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_CUDA_ATTENTIONKERNELS_H
#define MESHWRIGHT_LIB_TARGET_CUDA_ATTENTIONKERNELS_H

#include "Builders/RuntimeCalls.h"
#include "Target/Cuda/KernelBuilder.h"
#include "Transforms/Common/Einsum.h"
#include "meshwright/Dialect/AttentionOps.h"

namespace mlir::mw {

/// The loops of an attention that the kernels can compute.
struct AttentionLoops {
  /// The features of queries and keys, and those of values and outputs.
  unsigned depth, width;
  /// The heads and batches that the keys have, and those that share them.
  Loops own, sharing;
};

/// Nothing unless the kernels can compute `op`.
std::optional<AttentionLoops> matchAttentionKernels(AttentionOpInterface op);

/// Builds the launches that compute `op`. There is a row-major buffer for each
/// operand but the step, and for each result. Features are innermost.
void buildAttentionKernels(KernelBuilder &builder, RuntimeCalls &runtime,
                           AttentionOpInterface op, ArrayRef<Indexed> operands,
                           ArrayRef<Indexed> results, Value step);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_CUDA_ATTENTIONKERNELS_H
