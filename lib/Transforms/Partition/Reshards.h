//===- Reshards.h - From a plan to collectives ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PARTITION_RESHARDS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PARTITION_RESHARDS_H

#include "meshwright/Dialect/Ops.h"
#include "meshwright/Sharding/Reshard.h"
#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// Applies `plan` to `shard`, which is part of a tensor of `globalType`.
Value buildReshard(OpBuilder &builder, Location loc, MeshOp mesh, Value shard,
                   RankedTensorType globalType,
                   const meshwright::ReshardPlan &plan);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PARTITION_RESHARDS_H
