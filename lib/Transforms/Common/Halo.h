//===- Halo.h - What a window needs from neighbours -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_HALO_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_HALO_H

#include "meshwright/Dialect/ShardingRule.h"

namespace mlir::mw {

/// Pieces of nearby blocks that, joined, cover the window of any device.
struct Halo {
  /// Part of the block of the device `distance` places on.
  struct Piece {
    int64_t distance, offset, extent;
  };
  SmallVector<Piece> pieces;
  /// Device `i` finds its window at `firstOffset + i * drift` in the pieces.
  int64_t firstOffset, drift;
  /// Along the dimension, for each device.
  int64_t elementsSent;
};

/// Plans for a dimension of `extent` in `numDevices` blocks. Gives up if
/// gathering would send less, or the IR would grow with the number of devices.
std::optional<Halo> planHalo(int64_t extent, int64_t numDevices,
                             const DeviceRange &range);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_HALO_H
