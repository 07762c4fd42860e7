//===- Reshard.cpp - From one layout to another ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A shortest-path search whose nodes are layouts and whose edges are single
// collectives. Take an 8x8 tensor on the mesh <["x"=2, "y"=2]>:
//
//   layout                           reached by                elements sent
//   [{"x"}, {}], unreduced={"y"}
//   [{"x"}, {"y"}]                   reduce-scatter over "y"   16
//   [{}, {"y", "x"}]                 all-to-all over "x"       8
//
// To finish the sum first, by an all-reduce, would send 32 in place of the 16.
//
// The leading axes of a dimension are *settled* if the start has them as the
// goal does, and its other axes in either layout are *loose*. Only loose axes
// move, so the search grows with their number, never with that of the devices.
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/Reshard.h"
#include "Sharding/ReshardStep.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <queue>

using namespace meshwright;

namespace {

class PathSearch {
public:
  /// The layouts are refined, and `goal` has no unreduced axis that `start`
  /// lacks.
  PathSearch(ShapeSpan shape, Layout start, Layout goal);

  /// The layouts on the way, both ends included.
  std::vector<Layout> run() const;

private:
  using Visitor = std::function<void(const Layout &)>;

  std::optional<std::vector<Layout>> search(double maxElements) const;
  std::vector<Layout> reduceGatherSlice() const;

  /// Proposes layouts that one collective may reach; `matchStep` decides.
  void proposeSuccessors(const Layout &layout, const Visitor &visit) const;
  void proposeSplits(const Layout &layout, size_t dim,
                     const Visitor &visit) const;
  void proposeMoves(const Layout &layout, size_t dim,
                    const Visitor &visit) const;
  std::optional<Layout> permuteTowardsGoal(const Layout &layout) const;
  bool fillUp(Layout &layout, const Layout &counts, size_t dim) const;

  ShapeSpan shape;
  Layout start, goal;
  /// How many leading axes of each dimension already are as the goal has them.
  std::vector<size_t> numSettled;
  /// The axes that are not settled; the goal's come first.
  AxisList looseAxes;
  size_t numLooseInGoal = 0;
};

} // namespace

PathSearch::PathSearch(ShapeSpan shape, Layout startLayout, Layout goalLayout)
    : shape(shape), start(std::move(startLayout)), goal(std::move(goalLayout)) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    AxisSpan from = start.dims[dim], to = goal.dims[dim];
    size_t count = std::ranges::mismatch(from, to).in1 - from.begin();
    auto isNestedIn = [&](AxisSpan axes) {
      return areBlocksNested(shape[dim], getGroupSize(axes.first(count)),
                             getGroupSize(axes));
    };
    while (!isNestedIn(from) || !isNestedIn(to))
      --count;
    numSettled.push_back(count);
  }
  auto addLooseAxes = [&](const Layout &layout) {
    for (size_t dim = 0; dim < shape.size(); ++dim)
      for (const AxisRef &axis :
           AxisSpan(layout.dims[dim]).subspan(numSettled[dim]))
        if (std::ranges::count(looseAxes, axis) == 0)
          looseAxes.push_back(axis);
  };
  addLooseAxes(goal);
  numLooseInGoal = looseAxes.size();
  addLooseAxes(start);
}

/// Splits `dim` further by a slice, or by a reduce-scatter if `axis` is
/// unreduced. Fails if the axis is in use otherwise.
static bool splitBy(Layout &layout, size_t dim, const AxisRef &axis) {
  std::erase(layout.unreduced, axis);
  if (conflictsWithAny(axis, layout.getVaryingAxes()))
    return false;
  layout.dims[dim].push_back(axis);
  return true;
}

void PathSearch::proposeSplits(const Layout &layout, size_t dim,
                               const Visitor &visit) const {
  for (const AxisRef &axis : AxisSpan(looseAxes).first(numLooseInGoal))
    if (Layout next = layout; splitBy(next, dim, axis))
      visit(next);

  // Padding may forbid one axis at a time, yet allow several at once.
  AxisSpan wanted = goal.dims[dim];
  if (!isPrefixOf(layout.dims[dim], wanted))
    return;
  Layout next = layout;
  for (const AxisRef &axis : wanted.subspan(layout.dims[dim].size())) {
    if (!splitBy(next, dim, axis))
      break;
    visit(next);
  }
}

void PathSearch::proposeMoves(const Layout &layout, size_t dim,
                              const Visitor &visit) const {
  AxisSpan axes = layout.dims[dim];
  for (size_t kept = numSettled[dim]; kept < axes.size(); ++kept) {
    Layout gathered = layout;
    gathered.dims[dim].resize(kept);
    visit(gathered);
    for (size_t other = 0; other < shape.size(); ++other) {
      if (other == dim || goal.dims[other].size() == numSettled[other])
        continue;
      Layout moved = gathered;
      for (const AxisRef &axis : axes.subspan(kept))
        moved.dims[other].push_back(axis);
      visit(moved);
    }
  }
}

/// Adds loose axes to `dim` and those after it until each has as many blocks
/// as in `counts`.
bool PathSearch::fillUp(Layout &layout, const Layout &counts,
                        size_t dim) const {
  if (dim == shape.size())
    return true;
  int64_t missing =
      getGroupSize(counts.dims[dim]) / getGroupSize(layout.dims[dim]);
  if (missing == 1)
    return fillUp(layout, counts, dim + 1);
  AxisList used = layout.getVaryingAxes();
  for (const AxisRef &axis : looseAxes) {
    if (missing % axis.size != 0 || conflictsWithAny(axis, used))
      continue;
    layout.dims[dim].push_back(axis);
    if (fillUp(layout, counts, dim))
      return true;
    layout.dims[dim].pop_back();
  }
  return false;
}

/// The layout with the same blocks that begins most like the goal.
std::optional<Layout>
PathSearch::permuteTowardsGoal(const Layout &layout) const {
  Layout next = layout;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    int64_t missing = getGroupSize(layout.dims[dim]);
    next.dims[dim].clear();
    for (const AxisRef &axis : goal.dims[dim]) {
      if (missing % axis.size != 0 || conflictsWithAny(axis, layout.unreduced))
        break;
      next.dims[dim].push_back(axis);
      missing /= axis.size;
    }
  }
  if (!fillUp(next, layout, 0))
    return std::nullopt;
  return next;
}

void PathSearch::proposeSuccessors(const Layout &layout,
                                   const Visitor &visit) const {
  visit(goal);
  if (layout.unreduced != goal.unreduced) {
    Layout reduced = layout;
    reduced.unreduced = goal.unreduced;
    visit(reduced);
  }
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (goal.dims[dim].size() > numSettled[dim] ||
        start.dims[dim].size() > numSettled[dim])
      proposeSplits(layout, dim, visit);
    proposeMoves(layout, dim, visit);
  }
  if (std::optional<Layout> permuted = permuteTowardsGoal(layout))
    visit(*permuted);
}

std::optional<std::vector<Layout>>
PathSearch::search(double maxElements) const {
  // Reached only when a dozen or so axes are loose at once.
  constexpr size_t maxLayouts = 20000;

  /// Elements sent, then collectives that communicate, then all steps.
  using Cost = std::tuple<double, int, int>;
  struct Node {
    Cost cost;
    const Layout *previous;
    bool isFinal;
  };
  std::map<Layout, Node> nodes;
  // The number breaks ties, so that the plan does not depend on addresses.
  using Entry = std::tuple<Cost, size_t, const Layout *>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  size_t numEntries = 0;

  auto reach = [&](const Layout &layout, Cost cost, const Layout *previous) {
    auto [node, isNew] = nodes.try_emplace(layout, Node{cost, previous, false});
    if (!isNew && cost >= node->second.cost)
      return;
    node->second = {cost, previous, false};
    queue.emplace(cost, numEntries++, &node->first);
  };
  reach(start, {}, nullptr);

  while (!queue.empty() && nodes.size() < maxLayouts) {
    const Layout *layout = std::get<const Layout *>(queue.top());
    queue.pop();
    Node &node = nodes.at(*layout);
    if (std::exchange(node.isFinal, true))
      continue;
    if (*layout == goal) {
      std::vector<Layout> path;
      for (; layout; layout = nodes.at(*layout).previous)
        path.insert(path.begin(), *layout);
      return path;
    }
    proposeSuccessors(*layout, [&](const Layout &next) {
      if (countLocalElements(shape, next) > maxElements)
        return;
      std::optional<ReshardStep> step = matchStep(shape, *layout, next);
      if (!step)
        return;
      auto [sent, numCollectives, numSteps] = node.cost;
      bool communicates = step->kind != CollectiveKind::LocalSlice;
      reach(next,
            {sent + step->elementsSent, numCollectives + communicates,
             numSteps + 1},
            layout);
    });
  }
  return std::nullopt;
}

/// The way that always exists.
std::vector<Layout> PathSearch::reduceGatherSlice() const {
  std::vector<Layout> path(3, start);
  path[1].unreduced = path[2].unreduced = goal.unreduced;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    path[2].dims[dim].resize(numSettled[dim]);
  path.push_back(goal);
  path.erase(std::unique(path.begin(), path.end()), path.end());
  return path;
}

std::vector<Layout> PathSearch::run() const {
  double larger = std::max(countLocalElements(shape, start),
                           countLocalElements(shape, goal));
  for (double limit : {larger, std::numeric_limits<double>::infinity()})
    if (std::optional<std::vector<Layout>> path = search(limit))
      return *path;
  return reduceGatherSlice();
}

/// Cuts the axes of `layout` as `other` does, and drops those of size one,
/// which move nothing.
static Layout refineLayout(Layout layout, const Layout &other) {
  AxisList cuts = other.getVaryingAxes();
  auto refine = [&](AxisList &axes) {
    axes = refineAxes(axes, cuts);
    std::erase_if(axes, [](const AxisRef &axis) { return axis.size == 1; });
  };
  std::ranges::for_each(layout.dims, refine);
  refine(layout.unreduced);
  return layout;
}

/// Turns `path` into steps, skipping a layout wherever one collective can do
/// the work of several at no more cost.
static ReshardPlan joinSteps(ShapeSpan shape, std::span<const Layout> path) {
  ReshardPlan plan;
  for (size_t i = 1; i < path.size(); ++i) {
    std::optional<ReshardStep> step = matchStep(shape, path[i - 1], path[i]);
    assert(step && "the path has only single steps");
    while (!plan.empty()) {
      std::optional<ReshardStep> joined =
          matchStep(shape, plan.back().source, path[i]);
      if (!joined ||
          joined->elementsSent > plan.back().elementsSent + step->elementsSent)
        break;
      step = std::move(joined);
      plan.pop_back();
    }
    plan.push_back(std::move(*step));
  }
  return plan;
}

ReshardPlan meshwright::planReshard(ShapeSpan shape, const Layout &source,
                                    const Layout &target) {
  Layout start = refineLayout(source, target);
  Layout end = refineLayout(target, source);

  // Partial results that the target keeps stay as they are; new ones come last.
  Layout goal = {end.dims, {}, start.combiner};
  AxisList newlyPending;
  for (const AxisRef &axis : end.unreduced) {
    bool isKept = start.combiner == end.combiner &&
                  std::ranges::count(start.unreduced, axis) != 0;
    (isKept ? goal.unreduced : newlyPending).push_back(axis);
  }

  // A dynamic extent is known only to divide at both ends, so the least such
  // stands for it.
  Shape extents(shape.begin(), shape.end());
  double scale = 1;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] != dynamicExtent)
      continue;
    extents[dim] =
        std::lcm(getGroupSize(start.dims[dim]), getGroupSize(goal.dims[dim]));
    scale *= static_cast<double>(extents[dim]);
  }

  ReshardPlan plan = joinSteps(extents, PathSearch(extents, start, goal).run());
  for (ReshardStep &step : plan)
    step.elementsSent /= scale;
  if (!newlyPending.empty())
    plan.push_back(
        {CollectiveKind::MakePending, goal, end, newlyPending, {}, {}, {}});
  for (ReshardStep &step : plan)
    mergeSubAxes(step);
  return plan;
}

const ReshardPlan &ReshardPlanner::getPlan(ShapeSpan shape,
                                           const Layout &source,
                                           const Layout &target) {
  Shape extents(shape.begin(), shape.end());
  auto key = std::tie(extents, source, target);
  auto found = plans.find(key);
  if (found == plans.end())
    found = plans.emplace(key, planReshard(shape, source, target)).first;
  return found->second;
}
