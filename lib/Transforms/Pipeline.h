//===- Pipeline.h - A part of the sharding pipeline -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PIPELINE_H
#define MESHWRIGHT_LIB_TRANSFORMS_PIPELINE_H

#include "meshwright/Transforms/Passes.h"

namespace mlir::mw {

/// From prepared functions to collectives that NCCL has, not yet scheduled. The
/// search tries its plans on this.
void buildPartitioningPipeline(OpPassManager &pm,
                               const PipelineOptions &options);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PIPELINE_H
