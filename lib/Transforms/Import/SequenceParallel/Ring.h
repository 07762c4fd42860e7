//===- Ring.h - Ring attention ----------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_RING_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_RING_H

#include "Transforms/Import/SequenceParallel/Attention.h"
#include "meshwright/Dialect/Ops.h"

namespace mlir::mw {

/// Why the blocks of `attention` cannot be computed one by one, or nothing.
std::optional<StringRef> findRingObstacle(Attention &attention);

/// The result of `attention`, whose sequences must divide evenly along `axes`,
/// from a manual region in which keys and values travel round them.
Indexed buildRingAttention(ImplicitLocOpBuilder &builder, Attention &attention,
                           MeshOp mesh, AxisSpan axes, Type resultType);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_RING_H
