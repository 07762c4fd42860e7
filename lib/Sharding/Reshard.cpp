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
// The search is A*, with the lower bounds of ReshardGraph.
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/Reshard.h"
#include "Sharding/ReshardGraph.h"
#include "Sharding/ReshardStep.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <limits>
#include <numeric>
#include <queue>
#include <utility>

using namespace meshwright;
using Node = ReshardGraph::Node;
using Edge = ReshardGraph::Edge;

namespace {

class PathSearch {
public:
  PathSearch(ReshardGraph &graph, std::pmr::memory_resource *memory)
      : graph(graph), labels(memory), queue(memory) {}

  /// The layouts on the way, both ends included; empty if there is no way with
  /// shards of at most `maxElements`.
  std::vector<Node> run(double maxElements) &&;

private:
  /// Elements sent, then collectives that communicate, then all steps.
  using Cost = std::tuple<double, int, int>;
  /// The best path to a node so far.
  struct Label {
    Cost cost = {unbounded, 0, 0};
    Node previous = 0;
    /// When its last edge was met.
    uint32_t time = 0;
    bool isFinal = false;
  };
  /// The least that a path through the node sends comes first.
  using Entry = std::tuple<double, int, Node>;

  void reach(Node node, Cost cost, Node previous);
  bool isPreferred(Node lhs, Node rhs) const;

  static constexpr double unbounded = std::numeric_limits<double>::infinity();
  ReshardGraph &graph;
  std::pmr::vector<Label> labels;
  std::priority_queue<Entry, std::pmr::vector<Entry>, std::greater<>> queue;
  uint32_t time = 0;
};

} // namespace

/// Of equally good paths, the one is taken that spends latest, and then the one
/// whose edges were proposed first. So a plan does not depend on the bounds.
bool PathSearch::isPreferred(Node lhs, Node rhs) const {
  const Label &left = labels[lhs], &right = labels[rhs];
  if (left.cost != right.cost)
    return left.cost < right.cost;
  return left.previous == right.previous
             ? left.time < right.time
             : isPreferred(left.previous, right.previous);
}

void PathSearch::reach(Node node, Cost cost, Node previous) {
  // A little less than the bound, so that rounding never puts a node before one
  // on its path.
  constexpr double trust = 1 - 1e-6;
  double least = std::get<0>(cost) + trust * graph.getLowerBound(node);
  if (least > std::get<0>(labels[graph.getGoal()].cost))
    return;
  if (node >= labels.size())
    labels.resize(2 * graph.getNumNodes());
  Label &label = labels[node];
  if (label.isFinal || cost > label.cost ||
      (cost == label.cost && !isPreferred(previous, label.previous)))
    return;
  if (cost != label.cost)
    queue.emplace(least, std::get<2>(cost), node);
  label = {cost, previous, ++time};
}

std::vector<Node> PathSearch::run(double maxElements) && {
  // Reached only when a dozen or so axes are loose at once.
  constexpr size_t maxNewLayouts = 20000;
  size_t maxLayouts = graph.getNumNodes() + maxNewLayouts;

  labels.resize(graph.getNumNodes());
  reach(graph.getStart(), {}, graph.getStart());
  while (!queue.empty() && graph.getNumNodes() < maxLayouts) {
    Node node = std::get<Node>(queue.top());
    queue.pop();
    if (std::exchange(labels[node].isFinal, true))
      continue;
    if (node == graph.getGoal()) {
      std::vector<Node> path(std::get<2>(labels[node].cost) + 1);
      for (auto at = path.rbegin(); at != path.rend(); ++at)
        *at = std::exchange(node, labels[node].previous);
      return path;
    }
    graph.forEachSuccessor(node, maxElements, [&](Node next, Edge edge) {
      auto [sent, numCollectives, numSteps] = labels[node].cost;
      bool communicates = edge.kind != CollectiveKind::LocalSlice;
      reach(next,
            {sent + edge.elementsSent, numCollectives + communicates,
             numSteps + 1},
            node);
    });
  }
  return {};
}

static std::vector<Node> findPath(ReshardGraph &graph,
                                  std::pmr::memory_resource *memory) {
  double larger = std::max(graph.countElements(graph.getStart()),
                           graph.countElements(graph.getGoal()));
  for (double limit : {larger, std::numeric_limits<double>::infinity()})
    if (std::vector<Node> path = PathSearch(graph, memory).run(limit);
        !path.empty())
      return path;
  return graph.reduceGatherSlice();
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

/// Whether the layouts have a part of an axis that may continue another.
static bool hasSubAxes(const Layout &start, const Layout &end) {
  auto hasMinorPart = [](const AxisList &axes) {
    return std::ranges::any_of(
        axes, [](const AxisRef &axis) { return axis.preSize > 1; });
  };
  auto check = [&](const Layout &layout) {
    return std::ranges::any_of(layout.dims, hasMinorPart) ||
           hasMinorPart(layout.unreduced);
  };
  return check(start) || check(end);
}

/// Turns `path` into steps, skipping a layout wherever one collective can do
/// the work of several at no more cost.
static ReshardPlan joinSteps(const ReshardGraph &graph,
                             std::span<const Node> path) {
  struct Hop {
    Node source, target;
    Edge edge;
  };
  std::vector<Hop> hops;
  for (size_t i = 1; i < path.size(); ++i) {
    std::optional<Edge> edge = graph.findEdge(path[i - 1], path[i]);
    assert(edge && "the path has only single steps");
    Hop hop{path[i - 1], path[i], *edge};
    while (!hops.empty()) {
      std::optional<Edge> joined = graph.findEdge(hops.back().source, path[i]);
      if (!joined || joined->elementsSent >
                         hops.back().edge.elementsSent + hop.edge.elementsSent)
        break;
      hop = {hops.back().source, path[i], *joined};
      hops.pop_back();
    }
    hops.push_back(hop);
  }

  ReshardPlan plan;
  plan.reserve(hops.size());
  for (const auto &[source, target, edge] : hops) {
    plan.push_back(
        makeStep(edge.kind, graph.getLayout(source), graph.getLayout(target)));
    plan.back().elementsSent = edge.elementsSent;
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

  // Most searches need no more memory than this.
  std::array<std::byte, 32768> buffer;
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  ReshardGraph graph(extents, start, goal, &memory);
  ReshardPlan plan = joinSteps(graph, findPath(graph, &memory));
  for (ReshardStep &step : plan)
    step.elementsSent /= scale;
  if (!newlyPending.empty())
    plan.push_back(
        {CollectiveKind::MakePending, goal, end, newlyPending, {}, {}, {}});
  bool mayMerge = hasSubAxes(start, end);
  for (ReshardStep &step : plan) {
    if (mayMerge)
      mergeSubAxes(step);
    for (Layout *layout : {&step.source, &step.target})
      if (layout->unreduced.empty())
        layout->combiner = Combiner::Sum;
  }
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
