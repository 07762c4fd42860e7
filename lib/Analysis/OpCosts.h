//===- OpCosts.h - What one op computes or sends ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_OPCOSTS_H
#define MESHWRIGHT_LIB_ANALYSIS_OPCOSTS_H

#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/Ops.h"
#include "meshwright/Sharding/CostModel.h"

namespace mlir::mw {

/// One execution of a collective.
struct Traffic {
  meshwright::CollectiveKind kind;
  AxisList axes;
  /// The size of the larger of its two buffers.
  double bufferBytes;
  /// What a device sends. In a permute, some may send nothing.
  double bytesSent;
};

/// Empty unless some device sends data to another in `op`.
std::optional<Traffic> getTraffic(Operation *op, MeshOp mesh);

/// Whether the device at `position` sends to another in `op`.
bool sendsFrom(PermuteOp op, MeshOp mesh, int64_t position);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_OPCOSTS_H
