//===- Plan.h - A function's splits, and what they cost ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_PLAN_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_PLAN_H

#include "Transforms/Plan/Propagate/SplitTable.h"

namespace mlir::mw::propagation {

struct Edge;

/// A step that does not make constants.
struct Node {
  Step *step;
  const Split *split = nullptr;
  /// What the move under consideration would make of it, or null.
  const Split *proposed = nullptr;
  /// Its variable in that move's energy.
  uint32_t variable = 0;
  /// An annotation decides it.
  bool isFixed = false;
  /// How many times it runs.
  double weight = 1;
  /// By slot; null for a scalar or a constant.
  SmallVector<Edge *, 4> edges = {};
  /// If each trip of a loop takes a slice of a tensor from outside, as of a
  /// stack of layers: what a device holds of that, unless it is gathered. Else
  /// zero.
  double stackBytes = 0;
  /// Its own costs under the splits that moves have proposed so far.
  SmallVector<std::pair<const Split *, double>, 0> ownCosts = {};
};

/// A tensor that is no constant.
struct Edge {
  struct Use {
    Node *node;
    unsigned slot;
    /// How many times a reshard for it would run.
    double weight;
    bool hasGradient;
  };

  Tensor *tensor;
  /// The tensor's, which a flood over the whole function need then not visit.
  TypeId type;
  double size;
  /// Null if no step can change how the tensor is made.
  Node *maker = nullptr;
  unsigned slot = 0;
  /// The layout in that case.
  LayoutId fixedLayout = 0;
  SmallVector<Use, 2> uses = {};
  /// The last list of edges that it was put on.
  unsigned lastList = 0;
  /// The dimensions and axes that floods of this sweep have brought to it.
  SmallVector<std::pair<unsigned, AxesId>, 4> covered = {};
  /// Its reshards have been tried since anything near it changed.
  bool isSettled = false;

  /// Its layout if its maker, should it have one, is split as `split`.
  LayoutId getLayout(const Split *split) const {
    return maker ? split->layouts[slot] : fixedLayout;
  }
};

/// One layout in which an edge's uses need its tensor, or yield its gradient.
/// Uses with equal demands share a reshard.
struct Demand {
  LayoutId layout;
  double weight;
  bool isGradient;

  bool operator==(const Demand &) const = default;
};

class Plan {
public:
  /// Every step that does not make constants must have its split.
  Plan(Graph &graph, meshwright::CostModel &costs, bool withGradients);

  /// The demands of `use` if its node were split as `split`.
  static SmallVector<Demand, 2> getDemands(const Edge::Use &use,
                                           const Split *split) {
    SmallVector<Demand, 2> demands = {
        {split->layouts[use.slot], use.weight, false}};
    if (use.hasGradient)
      demands.push_back({split->gradientLayouts[use.slot], use.weight, true});
    return demands;
  }

  /// What meeting `demand` costs if the edge's maker is split as `split`.
  double getCost(const Edge &edge, const Split *split, const Demand &demand);

  /// What all of an edge's reshards cost as things stand.
  double getCost(const Edge &edge);

  /// What `node` costs apart from reshards, if it is split as `split`.
  double getOwnCost(Node &node, const Split *split);

  /// Stores the splits, and the layouts that follow, in the graph.
  void commit();

  SplitTable table;
  std::deque<Node> nodes;
  std::deque<Edge> edges;

private:
  double findOwnCost(const Node &node, const Split *split);
};

} // namespace mlir::mw::propagation

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_PLAN_H
