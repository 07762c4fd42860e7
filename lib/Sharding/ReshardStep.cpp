//===- ReshardStep.cpp - What one collective can do -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sharding/ReshardStep.h"
#include "meshwright/Sharding/CostModel.h"

#include <algorithm>

using namespace meshwright;

bool meshwright::areBlocksNested(int64_t extent, int64_t coarse, int64_t fine) {
  return coarse == 1 || coarse == fine || extent <= 1 ||
         getBlockExtent(extent, coarse) ==
             getBlockExtent(extent, fine) * (fine / coarse);
}

static double countElements(ShapeSpan shape) {
  double count = 1;
  for (int64_t extent : shape)
    count *= extent == dynamicExtent ? 1 : static_cast<double>(extent);
  return count;
}

double meshwright::countLocalElements(ShapeSpan shape, const Layout &layout) {
  return countElements(layout.getLocalShape(shape));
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

/// What follows `prefix` in `axes`, if its blocks can be joined or cut alone.
static std::optional<AxisList> getNestedSuffix(int64_t extent, AxisSpan prefix,
                                               AxisSpan axes) {
  if (prefix.size() > axes.size() ||
      !std::ranges::equal(prefix, axes.first(prefix.size())) ||
      !areBlocksNested(extent, getGroupSize(prefix), getGroupSize(axes)))
    return std::nullopt;
  return AxisList(axes.begin() + std::ssize(prefix), axes.end());
}

/// Matches the collectives that only add or remove minor axes of dimensions.
static bool matchResize(ShapeSpan shape, AxisSpan reduced, ReshardStep &step) {
  step.concatAxes.resize(shape.size());
  step.splitAxes.resize(shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    AxisSpan from = step.source.dims[dim], to = step.target.dims[dim];
    if (std::optional<AxisList> gained = getNestedSuffix(shape[dim], from, to))
      step.splitAxes[dim] = std::move(*gained);
    else if (std::optional<AxisList> lost =
                 getNestedSuffix(shape[dim], to, from))
      step.concatAxes[dim] = std::move(*lost);
    else
      return false;
  }

  AxisList lost = flattenAxes(step.concatAxes);
  step.axes = flattenAxes(step.splitAxes);
  if (!reduced.empty()) {
    step.kind = CollectiveKind::ReduceScatter;
    if (step.axes.empty()) {
      step.kind = CollectiveKind::AllReduce;
      step.axes.assign(reduced.begin(), reduced.end());
    }
    return lost.empty() && std::ranges::is_permutation(step.axes, reduced);
  }
  if (lost.empty()) {
    step.kind = CollectiveKind::LocalSlice;
    return true;
  }
  if (step.axes.empty()) {
    step.kind = CollectiveKind::AllGather;
    step.axes = std::move(lost);
    return true;
  }
  step.kind = CollectiveKind::AllToAll;
  return std::ranges::is_permutation(step.axes, lost);
}

/// Matches layouts that cut the same blocks and deal them out differently.
static bool matchPermute(ReshardStep &step) {
  AxisList from, to;
  for (size_t dim = 0; dim < step.source.dims.size(); ++dim) {
    const AxisList &before = step.source.dims[dim],
                   &after = step.target.dims[dim];
    if (getGroupSize(before) != getGroupSize(after))
      return false;
    auto [beforeRest, afterRest] = std::ranges::mismatch(before, after);
    from.insert(from.end(), beforeRest, before.end());
    to.insert(to.end(), afterRest, after.end());
  }
  for (const AxisRef &axis : to)
    if (!contains(from, axis) && conflictsWithAny(axis, from))
      return false;

  // An axis that only one side uses numbers the replicas on the other.
  step.kind = CollectiveKind::Permute;
  step.axes = from;
  step.targetAxes = to;
  appendMissing(step.axes, to, from);
  appendMissing(step.targetAxes, from, to);
  step.concatAxes.clear();
  step.splitAxes.clear();
  return true;
}

/// The elements of the larger of the buffers that the step hands to NCCL.
static double countBufferElements(ShapeSpan shape, const ReshardStep &step) {
  if (step.kind == CollectiveKind::AllReduce ||
      step.kind == CollectiveKind::Permute)
    return countLocalElements(shape, step.source);
  Shape block = step.source.getLocalShape(shape);
  Shape after = step.target.getLocalShape(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim)
    block[dim] = std::min(block[dim], after[dim]);
  return countElements(block) * static_cast<double>(getGroupSize(step.axes));
}

std::optional<ReshardStep> meshwright::matchStep(ShapeSpan shape,
                                                 const Layout &source,
                                                 const Layout &target) {
  ReshardStep step{};
  step.source = source;
  step.target = target;
  AxisList reduced;
  appendMissing(reduced, source.unreduced, target.unreduced);
  if (!matchResize(shape, reduced, step) &&
      !(reduced.empty() && matchPermute(step)))
    return std::nullopt;
  step.elementsSent = getAmountSent(step.kind, getGroupSize(step.axes),
                                    countBufferElements(shape, step));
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
