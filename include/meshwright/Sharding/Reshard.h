//===- Reshard.h - From one layout to another -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SHARDING_RESHARD_H
#define MESHWRIGHT_SHARDING_RESHARD_H

#include "meshwright/Sharding/Layout.h"

#include <map>
#include <tuple>

namespace meshwright {

enum class CollectiveKind : uint8_t {
  AllReduce,
  AllGather,
  ReduceScatter,
  AllToAll,
  Permute,
  Broadcast,
  LocalSlice,
  MakePending,
};

/// One collective of a reshard.
struct ReshardStep {
  CollectiveKind kind;
  Layout source;
  Layout target;
  /// The axes of the group, in the order that ranks it.
  AxisList axes;
  /// For a permute, the order in which the same devices receive.
  AxisList targetAxes;
  /// The axes that each dimension loses and gains. Empty for a permute.
  std::vector<AxisList> concatAxes;
  std::vector<AxisList> splitAxes;
  /// What the busiest device sends, padding included. A dynamic extent counts
  /// as one.
  double elementsSent = 0;
};

using ReshardPlan = std::vector<ReshardStep>;

/// Finds the collectives that send least on the way from `source` to `target`.
/// No step holds more than the larger of their two shards, unless padding or
/// incompatible sub-axes leave no such way.
ReshardPlan planReshard(ShapeSpan shape, const Layout &source,
                        const Layout &target);

/// Remembers plans, since a model asks for the same few many times.
class ReshardPlanner {
public:
  const ReshardPlan &getPlan(ShapeSpan shape, const Layout &source,
                             const Layout &target);

private:
  std::map<std::tuple<Shape, Layout, Layout>, ReshardPlan, std::less<>> plans;
};

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_RESHARD_H
