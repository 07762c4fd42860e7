//===- Halo.cpp - What a window needs from neighbours ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Halo.h"

using namespace mlir;
using namespace mlir::mw;

std::optional<Halo> mw::planHalo(int64_t extent, int64_t numDevices,
                                 const DeviceRange &range) {
  constexpr int64_t maxPieces = 5;
  int64_t block = meshwright::getBlockExtent(extent, numDevices);
  if (block == 0)
    return std::nullopt;

  // Relative to a device's own block, the windows drift unless they advance as
  // the blocks do.
  int64_t drift = range.advance - block;
  int64_t begin = range.start + std::min<int64_t>(drift * (numDevices - 1), 0);
  int64_t end = range.start + std::max<int64_t>(drift * (numDevices - 1), 0) +
                range.extent;
  int64_t first = llvm::divideFloorSigned(begin, block);
  int64_t last = llvm::divideFloorSigned(end - 1, block);
  if (last - first >= maxPieces)
    return std::nullopt;

  Halo halo{{}, range.start - begin, drift, 0};
  for (int64_t distance = first; distance <= last; ++distance) {
    int64_t from = std::max<int64_t>(begin - distance * block, 0);
    int64_t to = std::min(end - distance * block, block);
    halo.pieces.push_back({distance, from, to - from});
    if (distance != 0 && std::abs(distance) < numDevices)
      halo.elementsSent += to - from;
  }
  if (halo.elementsSent > (numDevices - 1) * block)
    return std::nullopt;
  return halo;
}
