//===- Slices.h - Where a shard's elements come from ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SHARDING_SLICES_H
#define MESHWRIGHT_SHARDING_SLICES_H

#include "meshwright/Sharding/Layout.h"

#include <functional>

namespace meshwright {

/// A dimension that is fused from parts, such as q, k and v. Each part is split
/// on its own, and a shard holds its padded block of each, side by side.
struct Chunks {
  size_t dim = 0;
  /// They add up to the dimension's extent. Empty if nothing is fused.
  Shape sizes;

  bool empty() const { return sizes.empty(); }

  bool operator==(const Chunks &) const = default;
};

/// Fails unless `chunks` are positive, and fill a dimension of `shape`.
Status checkChunks(const Chunks &chunks, ShapeSpan shape);

/// A tile of a tensor, and where it lies in a shard.
struct SlicePair {
  Shape localOffsets;
  Tile global;
};

/// The shape of every device's shard, padding included.
Shape getLocalShape(ShapeSpan shape, const Layout &layout,
                    const Chunks &chunks);

/// What the device at `position` holds: one pair for each chunk, or a single
/// one. A tile may be empty.
std::vector<SlicePair> getSlicePairs(ShapeSpan shape, const Layout &layout,
                                     const Chunks &chunks, const Mesh &mesh,
                                     int64_t position);

/// The tile that is all of `shape`.
Tile getWholeTile(ShapeSpan shape);

/// The part of `pair` that lies within `tile` of the tensor, unless it is
/// empty.
std::optional<SlicePair> restrictTo(const SlicePair &pair, const Tile &tile);

/// Where a tile begins in a row-major array.
struct ArrayOrigin {
  ShapeSpan shape;
  ShapeSpan offsets;
};

/// Calls `visit` with the longest runs of a tile that are consecutive in two
/// arrays, in order. It gets the run's index in each, and its length.
void forEachRun(ShapeSpan extents, ArrayOrigin first, ArrayOrigin second,
                const std::function<void(size_t, size_t, size_t)> &visit);

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_SLICES_H
