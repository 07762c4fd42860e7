//===- Layout.h - How a tensor lies on a mesh -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SHARDING_LAYOUT_H
#define MESHWRIGHT_SHARDING_LAYOUT_H

#include "meshwright/Sharding/Mesh.h"

#include <limits>

namespace meshwright {

using Shape = std::vector<int64_t>;
using ShapeSpan = std::span<const int64_t>;

/// An extent known only at run time; the same value as MLIR's.
constexpr int64_t dynamicExtent = std::numeric_limits<int64_t>::min();

/// How the partial results of a split reduction are joined.
enum class Combiner : uint8_t {
  Sum,
  Product,
  /// Signed for integers; for floats NaN wins.
  Max,
  Min,
  UnsignedMax,
  UnsignedMin,
  /// For floats; NaN loses.
  MaxNum,
  MinNum,
  And,
  Or,
  Xor,
};

/// The combiner's keyword in the IR.
std::string_view getName(Combiner combiner);
std::optional<Combiner> parseCombiner(std::string_view name);

/// The extent of each of the `count` blocks that `extent` is split into. When
/// it does not divide, the last blocks are partly or wholly padding.
int64_t getBlockExtent(int64_t extent, int64_t count);

/// The part of a tensor that one device holds, without padding.
struct Tile {
  Shape offsets;
  Shape extents;
};

/// A sharding with nothing left open. The tensor is replicated along the axes
/// that it does not name.
struct Layout {
  /// The axes that split each dimension.
  std::vector<AxisList> dims;
  /// The axes along which devices hold partial results, as `sortAxes` gives.
  AxisList unreduced;
  /// `Sum` whenever `unreduced` is empty, so that equal layouts compare equal.
  Combiner combiner = Combiner::Sum;

  static Layout getReplicated(size_t rank) {
    return {std::vector<AxisList>(rank), {}, Combiner::Sum};
  }

  void setUnreduced(AxisSpan axes, Combiner newCombiner);
  /// This layout once its pending reduction is complete.
  Layout getReduced() const { return {dims, {}, Combiner::Sum}; }

  /// The axes that split dimensions, in dimension order.
  AxisList getSplitAxes() const;
  /// The axes along which devices differ: the split ones, then the unreduced.
  AxisList getVaryingAxes() const;

  /// The shape of every device's shard, padding included.
  Shape getLocalShape(ShapeSpan shape) const;
  Tile getTile(ShapeSpan shape, const Mesh &mesh, int64_t position) const;

  /// For example `[{"x"}, {}], unreduced={"y"}`.
  std::string toString(const Mesh &mesh) const;

  auto operator<=>(const Layout &) const = default;
};

/// Joins lists of axes, one for each dimension, in dimension order.
AxisList flattenAxes(std::span<const AxisList> dims);

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_LAYOUT_H
