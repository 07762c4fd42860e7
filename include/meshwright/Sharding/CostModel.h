//===- CostModel.h - What communication costs -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SHARDING_COSTMODEL_H
#define MESHWRIGHT_SHARDING_COSTMODEL_H

#include "meshwright/Sharding/Machine.h"
#include "meshwright/Sharding/Reshard.h"

namespace meshwright {

/// What the busiest device of a group sends, where `buffer` is the size of the
/// larger of the collective's two buffers. The unit is that of `buffer`.
double getAmountSent(CollectiveKind kind, int64_t groupSize, double buffer);

/// Ordered by bytes first.
struct CommCost {
  double bytes = 0;
  double seconds = 0;

  CommCost &operator+=(const CommCost &other) {
    bytes += other.bytes;
    seconds += other.seconds;
    return *this;
  }
  auto operator<=>(const CommCost &) const = default;
};

/// Prices the collectives of one mesh on one machine.
class CostModel {
public:
  CostModel(Mesh mesh, Machine machine)
      : mesh(std::move(mesh)), machine(std::move(machine)) {}

  /// The innermost link that joins every group along `axes`.
  const Link &getLink(AxisSpan axes) const;

  /// The time of a ring algorithm in which a device sends `bytesSent`.
  double estimateSeconds(CollectiveKind kind, AxisSpan axes,
                         double bytesSent) const;

  /// The cost of the planner's way from `source` to `target`.
  CommCost getReshardCost(ShapeSpan shape, double elementBytes,
                          const Layout &source, const Layout &target);

private:
  Mesh mesh;
  Machine machine;
  ReshardPlanner planner;
};

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_COSTMODEL_H
