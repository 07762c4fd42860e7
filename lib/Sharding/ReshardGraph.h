//===- ReshardGraph.h - The layouts between two others ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The graph in which the reshard planner looks for a path: its nodes are
// layouts, and its edges single collectives.
//
// The leading axes of a dimension are *settled* if the start has them as the
// goal does, and its other axes in either layout are *loose*. Only loose axes
// move, so the graph grows with their number, never with that of the devices.
//
// A search for shardings plans a great many reshards. So a layout here is a few
// numbers: one for the list of axes of each dimension that has loose ones, and
// a bit for each axis that is still to be reduced.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SHARDING_RESHARDGRAPH_H
#define MESHWRIGHT_LIB_SHARDING_RESHARDGRAPH_H

#include "meshwright/Sharding/Reshard.h"

#include <functional>
#include <memory_resource>

namespace meshwright {

class ReshardGraph {
public:
  /// Layouts are numbered as they are met.
  using Node = uint32_t;
  struct Edge {
    CollectiveKind kind;
    double elementsSent;
  };
  using Visitor = std::function<void(Node, Edge)>;

  /// The layouts are refined, have no axes of size one, and outlive the graph.
  /// `goal` has no unreduced axis that `start` lacks.
  ReshardGraph(ShapeSpan shape, const Layout &start, const Layout &goal,
               std::pmr::memory_resource *memory);

  Node getStart() const { return 0; }
  Node getGoal() const { return goal; }
  size_t getNumNodes() const { return summaries.size(); }
  Layout getLayout(Node node) const;

  /// The elements of a shard, padding included.
  double countElements(Node node) const { return summaries[node].elements; }

  /// No path from `node` to the goal sends less, and no edge lowers this by
  /// more than it sends.
  double getLowerBound(Node node) const { return summaries[node].lowerBound; }

  /// The collective that turns `source` into `target`, if a single one does.
  std::optional<Edge> findEdge(Node source, Node target) const {
    return findEdge(getState(source), getState(target));
  }

  /// Visits the edges from `node` that are worth trying, as far as they lead to
  /// shards of at most `maxElements`.
  void forEachSuccessor(Node node, double maxElements, const Visitor &visit);

  /// The way that always exists, both ends included.
  std::vector<Node> reduceGatherSlice();

private:
  /// A bit for each of `axes`. A layout has at most 30, since a mesh has fewer
  /// than 2^31 devices.
  using AxisSet = uint64_t;
  using ListId = uint32_t;
  static constexpr uint32_t none = UINT32_MAX;

  struct Axis {
    AxisRef ref;
    /// Itself included.
    AxisSet conflicts = 0;
  };

  /// The axes of one dimension. Lists form a tree, whose root has the settled
  /// axes, and in which a child has one loose axis more.
  struct List {
    ListId parent = none, firstChild = none, nextSibling = none;
    uint32_t lastAxis = none, length = 0;
    /// Whether the goal's list begins with this one, and this with the goal's.
    bool leadsToGoal = false, passesGoal = false;
    bool isPadded = false;
    AxisSet axes = 0;
    int64_t numBlocks = 1, blockExtent = 0;
  };

  /// A dimension that has loose axes.
  struct Dim {
    size_t index;
    int64_t extent;
    ListId root, goal;
  };

  struct State {
    std::span<const ListId> lists;
    AxisSet pending;
  };
  struct Summary {
    AxisSet pending;
    double elements, lowerBound;
  };

  uint32_t addAxis(const AxisRef &ref);
  ListId addAxes(const Dim &dim, AxisSpan loose);
  double countDevices(AxisSet set) const;

  ListId append(const Dim &dim, ListId list, uint32_t axis);
  /// Appends what `longer` has beyond its prefix `shorter`.
  ListId appendSuffix(const Dim &dim, ListId list, ListId shorter,
                      ListId longer);
  ListId getPrefix(ListId list, uint32_t length) const;

  State getState(Node node) const;
  Node getNode(State state);
  Node &findSlot(State state);
  double countElements(State state) const;
  double findLowerBound(State state) const;
  std::optional<Edge> findEdge(State source, State target) const;
  std::optional<Edge> findPermute(State source, State target) const;

  class Successors;

  const Layout &startLayout, &goalLayout;
  /// The goal's loose axes, the start's, and those that are only reduced.
  std::pmr::vector<Axis> axes;
  uint32_t numLooseInGoal = 0, numLoose = 0;
  std::pmr::vector<Dim> dims;
  std::pmr::vector<List> lists;
  /// A shard's extents in the other dimensions, multiplied.
  double settledElements = 1;
  /// The goal's shard, and one that all the axes split perfectly.
  double goalElements = 0, leastElements = 0;

  std::pmr::vector<Summary> summaries;
  /// By node, then by dimension.
  std::pmr::vector<ListId> nodeLists;
  /// A hash table of nodes, with open addressing.
  std::pmr::vector<Node> slots;
  Node goal = 0;
};

} // namespace meshwright

#endif // MESHWRIGHT_LIB_SHARDING_RESHARDGRAPH_H
