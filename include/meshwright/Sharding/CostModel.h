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

/// Seconds as a function of a size. Each way to do a thing is a straight line,
/// and the fastest is taken.
class TimeCurve {
public:
  /// No time at any size.
  TimeCurve() : TimeCurve(0, 0) {}
  TimeCurve(double latency, double slope) : lines{{latency, slope}} {}

  double operator()(double size) const;

  /// Takes the ways of `other` wherever they are faster.
  void allow(const TimeCurve &other);
  /// Does `other` afterwards, on `scale` times the size.
  void append(const TimeCurve &other, double scale = 1);

private:
  struct Line {
    double latency, slope;
    auto operator<=>(const Line &) const = default;
  };
  void dropSlowLines();

  std::vector<Line> lines;
};

/// Prices the collectives of one mesh on one machine, as NCCL runs them. All
/// the groups along some axes are taken to run at once.
class CostModel {
public:
  CostModel(Mesh mesh, Machine machine)
      : mesh(std::move(mesh)), machine(std::move(machine)) {}

  const Machine &getMachine() const { return machine; }

  /// The innermost link that joins every group along `axes`.
  const Link &getLink(AxisSpan axes) const;

  /// The time of one collective, by the bytes of its larger buffer.
  TimeCurve getCurve(CollectiveKind kind, AxisSpan axes) const;

  /// The time of one collective in which a device sends `bytesSent`.
  double estimateSeconds(CollectiveKind kind, AxisSpan axes,
                         double bytesSent) const;

  /// A collective as one inside each node, and one between the devices that
  /// have the same place in theirs.
  struct Hierarchy {
    AxisList across, inside;
    /// By the bytes of the whole collective's larger buffer.
    TimeCurve curve;
  };
  /// Empty unless the machine allows it, and the group's major axes are those
  /// that leave a node.
  std::optional<Hierarchy> findHierarchy(CollectiveKind kind,
                                         AxisSpan axes) const;

  /// The cost of the planner's way from `source` to `target`.
  CommCost getReshardCost(ShapeSpan shape, double elementBytes,
                          const Layout &source, const Layout &target);

private:
  /// How many devices of a group along `axes` one run of `link` joins.
  int64_t countJoined(AxisSpan axes, const Link &link) const;

  Mesh mesh;
  Machine machine;
  ReshardPlanner planner;
};

} // namespace meshwright

#endif // MESHWRIGHT_SHARDING_COSTMODEL_H
