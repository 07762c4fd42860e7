//===- ReshardStep.cpp - What one collective can do -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sharding/ReshardStep.h"

#include <algorithm>

using namespace meshwright;

bool meshwright::areBlocksNested(int64_t extent, int64_t coarse, int64_t fine) {
  return coarse == 1 || coarse == fine || extent <= 1 ||
         getBlockExtent(extent, coarse) ==
             getBlockExtent(extent, fine) * (fine / coarse);
}

double meshwright::countLocalElements(ShapeSpan shape, const Layout &layout) {
  double count = 1;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (shape[dim] != dynamicExtent)
      count *= static_cast<double>(
          getBlockExtent(shape[dim], getGroupSize(layout.dims[dim])));
  return count;
}

static bool contains(AxisSpan axes, const AxisRef &axis) {
  return std::ranges::find(axes, axis) != axes.end();
}

static void appendMissing(AxisList &axes, AxisSpan candidates,
                          AxisSpan except) {
  for (const AxisRef &axis : candidates)
    if (!contains(except, axis))
      axes.push_back(axis);
}

static void findPermutedAxes(ReshardStep &step) {
  AxisList from, to;
  for (size_t dim = 0; dim < step.source.dims.size(); ++dim) {
    const AxisList &before = step.source.dims[dim],
                   &after = step.target.dims[dim];
    auto [beforeRest, afterRest] = std::ranges::mismatch(before, after);
    from.insert(from.end(), beforeRest, before.end());
    to.insert(to.end(), afterRest, after.end());
  }
  // An axis that only one side uses numbers the replicas on the other.
  step.axes = from;
  step.targetAxes = to;
  appendMissing(step.axes, to, from);
  appendMissing(step.targetAxes, from, to);
}

ReshardStep meshwright::makeStep(CollectiveKind kind, Layout source,
                                 Layout target) {
  ReshardStep step{kind, std::move(source), std::move(target), {}, {}, {}, {}};
  if (kind == CollectiveKind::Permute) {
    findPermutedAxes(step);
    return step;
  }
  size_t rank = step.source.dims.size();
  step.concatAxes.resize(rank);
  step.splitAxes.resize(rank);
  for (size_t dim = 0; dim < rank; ++dim) {
    const AxisList &from = step.source.dims[dim], &to = step.target.dims[dim];
    auto [lost, gained] = std::ranges::mismatch(from, to);
    step.concatAxes[dim].assign(lost, from.end());
    step.splitAxes[dim].assign(gained, to.end());
  }
  if (kind == CollectiveKind::AllReduce)
    appendMissing(step.axes, step.source.unreduced, step.target.unreduced);
  else
    step.axes = flattenAxes(kind == CollectiveKind::AllGather ? step.concatAxes
                                                              : step.splitAxes);
  return step;
}

void meshwright::mergeSubAxes(ReshardStep &step) {
  for (Layout *layout : {&step.source, &step.target}) {
    for (AxisList &axes : layout->dims)
      axes = mergeSubAxes(axes);
    layout->setUnreduced(layout->unreduced, layout->combiner);
  }

  // An all-to-all or permute names its axes twice, and both must spell them
  // alike, so each list is cut again wherever the other one is.
  auto mergeAlike = [](std::span<AxisList> lhs, std::span<AxisList> rhs) {
    for (std::span<AxisList> lists : {lhs, rhs})
      for (AxisList &axes : lists)
        axes = mergeSubAxes(axes);
    AxisList lhsCuts = flattenAxes(lhs), rhsCuts = flattenAxes(rhs);
    for (AxisList &axes : lhs)
      axes = refineAxes(axes, rhsCuts);
    for (AxisList &axes : rhs)
      axes = refineAxes(axes, lhsCuts);
  };
  mergeAlike(step.concatAxes, step.splitAxes);
  mergeAlike({&step.axes, 1}, {&step.targetAxes, 1});
}
