//===- Partition.h - The partitioning phase ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_PARTITION_H
#define MESHWRIGHT_TRANSFORMS_PARTITION_H

#include "meshwright/Transforms/VerifySpmd.h"

namespace mlir::mw {

#define GEN_PASS_DECL_INSERTCOMMACTIONS
#define GEN_PASS_DECL_INSERTRESHARDS
#define GEN_PASS_DECL_PARTITION
#include "meshwright/Transforms/Partition/Passes.h.inc"

/// From functions in which every tensor has a sharding to one device's program.
void buildPartitionPipeline(OpPassManager &pm);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_PARTITION_H
