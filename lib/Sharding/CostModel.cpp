//===- CostModel.cpp - What communication costs ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/CostModel.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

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

//===----------------------------------------------------------------------===//
// TimeCurve
//===----------------------------------------------------------------------===//

double TimeCurve::operator()(double size) const {
  double least = unbounded;
  for (auto [latency, slope] : lines)
    least = std::min(least, latency + slope * size);
  return least;
}

void TimeCurve::allow(const TimeCurve &other) {
  lines.insert(lines.end(), other.lines.begin(), other.lines.end());
  dropSlowLines();
}

void TimeCurve::append(const TimeCurve &other, double scale) {
  std::vector<Line> sums;
  sums.reserve(lines.size() * other.lines.size());
  for (auto [latency, slope] : lines)
    for (const Line &next : other.lines)
      sums.push_back({latency + next.latency, slope + next.slope * scale});
  lines = std::move(sums);
  dropSlowLines();
}

/// Leaves the lower envelope, by rising latency.
void TimeCurve::dropSlowLines() {
  auto getCrossing = [](const Line &steep, const Line &flat) {
    return (flat.latency - steep.latency) / (steep.slope - flat.slope);
  };
  std::ranges::sort(lines);
  size_t kept = 1;
  for (Line line : std::span(lines).subspan(1)) {
    if (line.slope >= lines[kept - 1].slope || line.latency == unbounded)
      continue;
    while (kept > 1 && getCrossing(lines[kept - 1], line) <=
                           getCrossing(lines[kept - 2], lines[kept - 1]))
      --kept;
    lines[kept++] = line;
  }
  lines.resize(kept);
}

//===----------------------------------------------------------------------===//
// NCCL's algorithms
//===----------------------------------------------------------------------===//

/// How much longer a byte takes in the protocol for small messages, which sends
/// a flag beside each word, and in a tree, whose inner nodes serve two others.
static constexpr double smallProtocolCost = 2, treeCost = 2;

namespace {
/// A link that a group uses, and how many of the group's devices one run of the
/// link before it joins, and one run of this.
struct Level {
  const Link &link;
  double below, joined;
};
} // namespace

/// `share` is what a device sends of each byte in the buffer. The devices of a
/// node pool their adapters, except in the protocol for small messages, whose
/// steps take as long as the link that each crosses.
static TimeCurve timeRing(std::span<const Level> levels, double share,
                          double passes) {
  const auto &[outer, perNode, size] = levels.back();
  double hops = 0, slope = 0;
  for (const auto &[link, below, joined] : levels) {
    hops += (size / below - size / joined) * link.hopLatency;
    slope = std::max(slope,
                     share / (link.bandwidth * below) + 1 / link.copyBandwidth);
  }
  TimeCurve curve(outer.latency + passes * (size - 1) * outer.bulkHopLatency,
                  slope);
  curve.allow({outer.latency + passes * hops,
               smallProtocolCost * std::max(slope, share / outer.bandwidth)});
  return curve;
}

static TimeCurve timeAllReduce(std::span<const Level> levels, double share) {
  const auto &[outer, perNode, size] = levels.back();
  TimeCurve curve = timeRing(levels, share, 2);
  // Each device sends its buffer up, and then the block that it was given.
  if (outer.switchBandwidth > 0)
    curve.allow({outer.latency + 2 * (size - 1) * outer.bulkHopLatency,
                 (size + 1) / size / outer.switchBandwidth});
  if (outer.devices != 0)
    return curve;

  // A chain inside each node, and a binary tree of the nodes.
  double depth = std::ceil(std::log2(size / perNode));
  double slope = treeCost * share / outer.bandwidth;
  double chain = (perNode - 1) * levels.front().link.hopLatency;
  curve.allow({outer.latency + 2 * (chain + depth * outer.hopLatency),
               smallProtocolCost * slope});
  curve.allow(
      {outer.latency + 2 * (perNode - 1 + depth) * outer.bulkHopLatency,
       std::max(slope / perNode, share / levels.front().link.bandwidth)});
  return curve;
}

/// Each block goes straight to its device, so no adapter is pooled.
static TimeCurve timeAllToAll(std::span<const Level> levels) {
  const auto &[outer, perNode, size] = levels.back();
  double peers = 0, slope = 0;
  for (const auto &[link, below, joined] : levels) {
    peers += (joined - below) * link.hopLatency;
    slope = std::max(slope, (joined - below) / size / link.bandwidth +
                                1 / link.copyBandwidth);
  }
  TimeCurve curve(outer.latency + (size - 1) * outer.bulkHopLatency, slope);
  curve.allow({outer.latency + peers, smallProtocolCost * slope});
  return curve;
}

static TimeCurve timeSend(const Link &link) {
  TimeCurve curve(link.latency + link.hopLatency, 1 / link.sendBandwidth);
  curve.allow({link.latency + link.wideSendLatency,
               1 / link.bandwidth + 1 / link.copyBandwidth});
  return curve;
}

//===----------------------------------------------------------------------===//
// CostModel
//===----------------------------------------------------------------------===//

/// The minor part of `axis` that lies within aligned runs of `devices`.
static int64_t countWithin(const Mesh &mesh, const AxisRef &axis,
                           int64_t devices) {
  int64_t stride = mesh.getStride(axis);
  return devices % stride == 0 ? std::gcd(axis.size, devices / stride) : 1;
}

int64_t CostModel::countJoined(AxisSpan axes, const Link &link) const {
  int64_t size = getGroupSize(axes), numDevices = mesh.getNumDevices();
  if (link.devices == 0 || link.devices >= numDevices)
    return size;
  // With `device_ids` a group may lie anywhere, and finding out would enumerate
  // devices.
  if (!mesh.getDeviceIds().empty() && size != numDevices)
    return 1;
  int64_t joined = 1;
  for (const AxisRef &axis : axes)
    joined *= countWithin(mesh, axis, link.devices);
  return joined;
}

const Link &CostModel::getLink(AxisSpan axes) const {
  return *std::ranges::find_if(machine.links, [&](const Link &link) {
    return countJoined(axes, link) == getGroupSize(axes);
  });
}

TimeCurve CostModel::getCurve(CollectiveKind kind, AxisSpan axes) const {
  int64_t size = getGroupSize(axes), below = 1;
  double share = getAmountSent(kind, size, 1);
  if (share == 0)
    return {};
  std::vector<Level> levels;
  for (const Link &link : machine.links)
    if (int64_t joined = countJoined(axes, link); joined > below)
      levels.push_back({link, static_cast<double>(std::exchange(below, joined)),
                        static_cast<double>(joined)});

  const Link &outer = levels.back().link;
  TimeCurve curve;
  switch (kind) {
  case CollectiveKind::AllReduce:
    curve.append(timeAllReduce(levels, share), 1 / outer.allReduceEfficiency);
    return curve;
  case CollectiveKind::ReduceScatter:
    curve.append(timeRing(levels, share, 1), 1 / outer.reduceScatterEfficiency);
    return curve;
  case CollectiveKind::AllToAll:
    curve.append(timeAllToAll(levels), 1 / outer.allToAllEfficiency);
    return curve;
  case CollectiveKind::Permute:
    return timeSend(outer);
  default:
    return timeRing(levels, share, 1);
  }
}

double CostModel::estimateSeconds(CollectiveKind kind, AxisSpan axes,
                                  double bytesSent) const {
  double share = getAmountSent(kind, getGroupSize(axes), 1);
  return share == 0 ? 0 : getCurve(kind, axes)(bytesSent / share);
}

std::optional<CostModel::Hierarchy>
CostModel::findHierarchy(CollectiveKind kind, AxisSpan axes) const {
  const Link &outer = getLink(axes);
  if (!machine.isHierarchical || &outer == &machine.links.front() ||
      !mesh.getDeviceIds().empty() ||
      (kind != CollectiveKind::AllGather &&
       kind != CollectiveKind::ReduceScatter))
    return std::nullopt;

  Hierarchy parts;
  for (const AxisRef &axis : axes) {
    int64_t across =
        axis.size / countWithin(mesh, axis, std::prev(&outer)->devices);
    if (across > 1 && !parts.inside.empty())
      return std::nullopt;
    if (across > 1)
      parts.across.push_back(axis.takeMajor(across));
    if (across < axis.size)
      parts.inside.push_back(axis.dropMajor(across));
  }
  if (parts.inside.empty())
    return std::nullopt;
  // The blocks of the inner collective are not consecutive, and take a copy.
  parts.curve = {machine.kernelLatency, 2 / machine.memoryBandwidth};
  parts.curve.append(getCurve(kind, parts.inside));
  parts.curve.append(getCurve(kind, parts.across),
                     1 / static_cast<double>(getGroupSize(parts.inside)));
  return parts;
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
