//===- CostModel.cpp - What communication costs ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/CostModel.h"

#include <algorithm>

using namespace meshwright;

/// The messages that follow one another in a ring of `groupSize` devices.
static int64_t getNumHops(CollectiveKind kind, int64_t groupSize) {
  switch (kind) {
  case CollectiveKind::AllReduce:
    return 2 * (groupSize - 1);
  case CollectiveKind::AllGather:
  case CollectiveKind::ReduceScatter:
  case CollectiveKind::AllToAll:
  case CollectiveKind::Broadcast:
    return groupSize - 1;
  case CollectiveKind::Permute:
    return groupSize > 1 ? 1 : 0;
  case CollectiveKind::LocalSlice:
  case CollectiveKind::MakePending:
    break;
  }
  return 0;
}

double meshwright::getAmountSent(CollectiveKind kind, int64_t groupSize,
                                 double buffer) {
  int64_t hops = getNumHops(kind, groupSize);
  if (kind == CollectiveKind::Permute || kind == CollectiveKind::Broadcast)
    return hops > 0 ? buffer : 0;
  return buffer * static_cast<double>(hops) / static_cast<double>(groupSize);
}

const Link &CostModel::getLink(AxisSpan axes) const {
  // Every group lies within an aligned run of this many devices. With
  // `device_ids` it may lie anywhere, and finding out would enumerate devices.
  int64_t numDevices = mesh.getNumDevices();
  int64_t reach = mesh.getDeviceIds().empty() ? 1 : numDevices;
  for (const AxisRef &axis : axes)
    if (axis.size > 1)
      reach = std::max(reach, mesh.getStride(axis) * axis.size);
  return *std::ranges::find_if(machine.links, [&](const Link &link) {
    return link.devices % reach == 0 || link.devices >= numDevices;
  });
}

double CostModel::estimateSeconds(CollectiveKind kind, AxisSpan axes,
                                  double bytesSent) const {
  int64_t hops = getNumHops(kind, getGroupSize(axes));
  if (hops == 0)
    return 0;
  const Link &link = getLink(axes);
  return link.latency + static_cast<double>(hops) * link.hopLatency +
         bytesSent / link.bandwidth;
}

CommCost CostModel::getReshardCost(ShapeSpan shape, double elementBytes,
                                   const Layout &source, const Layout &target) {
  CommCost cost;
  if (source == target)
    return cost;
  for (const ReshardStep &step : planner.getPlan(shape, source, target)) {
    double bytes = step.elementsSent * elementBytes;
    cost += {bytes, estimateSeconds(step.kind, step.axes, bytes)};
  }
  return cost;
}
