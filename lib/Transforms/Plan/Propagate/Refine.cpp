//===- Refine.cpp - Improving a plan a region at a time -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Changing one op rarely pays, as it then disagrees with all its neighbours.
// Going from a split sequence to split heads pays only for a whole attention
// block, with its backward pass. So each reshard suggests moves: give one of
// the tensor's dimensions the axes that it has on the other side of the
// reshard. The move floods along that dimension through every op that would
// have to follow. Each such op may take it or stay, and a minimum cut finds the
// best subset, which is also the best place for the reshards on its border.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/Propagate/Refine.h"
#include "Solver/BinaryEnergy.h"
#include "Transforms/Plan/Propagate/Plan.h"

#include <queue>

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;
using meshwright::BinaryEnergy;

namespace {

class Refiner {
public:
  explicit Refiner(Plan &plan) : plan(plan), table(plan.table) {}

  void run();

private:
  using Seed = std::tuple<Edge *, unsigned, AxesId>;

  SmallVector<Seed> findSeeds(Edge &edge);
  static bool isCovered(Seed seed) {
    auto [edge, dim, axes] = seed;
    return llvm::is_contained(edge->covered, std::pair(dim, axes));
  }
  void flood(Seed seed);
  void addEdgeCosts(BinaryEnergy &energy, const Edge &edge);
  SmallVector<Edge *> getEdges(ArrayRef<Node *> nodes);
  bool takeBestSubset();
  bool takeIfCheaper(ArrayRef<Node *> nodes);

  Plan &plan;
  SplitTable &table;
  /// The nodes that the current move reaches.
  SmallVector<Node *> region;
  unsigned numLists = 0;
};

} // namespace

SmallVector<Refiner::Seed> Refiner::findSeeds(Edge &edge) {
  SmallVector<Seed> seeds;
  const Split *made = edge.maker ? edge.maker->split : nullptr;
  for (const Edge::Use &use : edge.uses) {
    for (const Demand &demand : Plan::getDemands(use, use.node->split)) {
      if (plan.getCost(edge, made, demand) == 0)
        continue;
      const Layout &have = table.layouts[edge.getLayout(made)];
      const Layout &need = table.layouts[use.node->split->layouts[use.slot]];
      for (unsigned dim = 0; dim <= have.dims.size(); ++dim) {
        if (SplitTable::getAxes(have, dim) == SplitTable::getAxes(need, dim))
          continue;
        for (const Layout *side : {&have, &need})
          if (dim < have.dims.size() || side->combiner == Combiner::Sum)
            seeds.emplace_back(
                &edge, dim,
                table.axisLists.get(SplitTable::getAxes(*side, dim)));
      }

      // A sum across devices goes away if its axes split the tensor instead.
      const AxisList &summed = demand.isGradient
                                   ? table.layouts[demand.layout].unreduced
                                   : have.unreduced;
      for (unsigned dim = 0; dim < have.dims.size(); ++dim)
        for (const AxisRef &axis : summed)
          if (need.dims[dim].empty() && edge.maker &&
              edge.tensor->type.getDimSize(dim) >= axis.size)
            seeds.emplace_back(&edge, dim, table.axisLists.get({axis}));
    }
  }
  return seeds;
}

void Refiner::flood(Seed seed) {
  // An op may be reached along several of its factors, and takes the first.
  // That should be one that needs no reduction, and that suits its largest
  // tensor.
  struct Arrival {
    std::tuple<bool, double, int64_t> urgency;
    Node *node;
    const Move *move;

    bool operator<(const Arrival &other) const {
      return urgency < other.urgency;
    }
  };
  std::priority_queue<Arrival> arrivals;
  int64_t numArrivals = 0;

  auto spread = [&](Edge *edge, unsigned dim, AxesId axes) {
    if (!isCovered({edge, dim, axes}))
      edge->covered.emplace_back(dim, axes);
    auto arrive = [&](Node *node, unsigned slot) {
      if (!node || node->isFixed || node->proposed)
        return;
      const Move &move = table.getMove(node->split, slot, dim, axes);
      if (move.split)
        arrivals.push(
            {{!move.leavesUnreduced, edge->size, --numArrivals}, node, &move});
    };
    arrive(edge->maker, edge->slot);
    for (const Edge::Use &use : edge->uses)
      arrive(use.node, use.slot);
  };

  std::apply(spread, seed);
  while (!arrivals.empty()) {
    auto [urgency, node, move] = arrivals.top();
    arrivals.pop();
    if (node->proposed)
      continue;
    node->proposed = move->split;
    region.push_back(node);
    for (auto [slot, dim, axes] : move->spreads)
      if (Edge *edge = node->edges[slot])
        spread(edge, dim, axes);
  }
}

void Refiner::addEdgeCosts(BinaryEnergy &energy, const Edge &edge) {
  // A demand is paid for once, if any use has it.
  struct Group {
    Demand demand;
    bool isCertain = false;
    /// The uses that have it only if they stay, and only if they move.
    std::array<SmallVector<BinaryEnergy::Variable, 2>, 2> users = {};
  };
  SmallVector<Group, 4> groups;
  auto getGroup = [&](const Demand &demand) -> Group & {
    auto *found = llvm::find_if(
        groups, [&](const Group &group) { return group.demand == demand; });
    return found != groups.end() ? *found : groups.emplace_back(Group{demand});
  };
  for (const Edge::Use &use : edge.uses) {
    const Node &node = *use.node;
    for (auto [before, after] :
         llvm::zip_equal(Plan::getDemands(use, node.split),
                         Plan::getDemands(use, node.proposed ? node.proposed
                                                             : node.split))) {
      if (before == after) {
        getGroup(before).isCertain = true;
        continue;
      }
      getGroup(before).users[0].push_back(node.variable);
      getGroup(after).users[1].push_back(node.variable);
    }
  }

  const Node *maker = edge.maker;
  bool makerMayMove = maker && maker->proposed;
  for (const Group &group : groups) {
    double ifStays =
        plan.getCost(edge, maker ? maker->split : nullptr, group.demand);
    double ifMoves = makerMayMove
                         ? plan.getCost(edge, maker->proposed, group.demand)
                         : ifStays;
    if (group.isCertain && makerMayMove)
      energy.addCost(maker->variable, ifStays, ifMoves);
    if (group.isCertain || ifStays + ifMoves == 0)
      continue;

    for (auto [isNew, users] : llvm::enumerate(group.users)) {
      if (users.empty())
        continue;
      // True if any use gains the new demand, or if all give the old one up.
      BinaryEnergy::Variable changed = users.front();
      if (users.size() > 1) {
        changed = energy.addVariable();
        for (BinaryEnergy::Variable user : users)
          energy.addImplication(isNew ? user : changed, isNew ? changed : user);
      }
      std::array<double, 4> costs = {};
      costs[isNew] = ifStays;
      costs[2 + isNew] = ifMoves;
      if (makerMayMove)
        energy.addCost(maker->variable, changed, costs);
      else
        energy.addCost(changed, costs[0], costs[1]);
    }
  }
}

SmallVector<Edge *> Refiner::getEdges(ArrayRef<Node *> nodes) {
  SmallVector<Edge *> edges;
  ++numLists;
  for (const Node *node : nodes)
    for (Edge *edge : node->edges)
      if (edge && std::exchange(edge->lastList, numLists) != numLists)
        edges.push_back(edge);
  return edges;
}

/// The cut's energy ignores that one reshard can start from another, so its
/// verdict is checked.
bool Refiner::takeIfCheaper(ArrayRef<Node *> nodes) {
  SmallVector<Edge *> edges = getEdges(nodes);
  auto measure = [&] {
    double cost = 0;
    for (Node *node : nodes)
      cost += plan.getOwnCost(*node, node->split);
    for (const Edge *edge : edges)
      cost += plan.getCost(*edge);
    return cost;
  };
  auto toggle = [&] {
    for (Node *node : nodes)
      std::swap(node->split, node->proposed);
  };
  double before = measure();
  toggle();
  // Saving less than a launch's latency is no reason to depart from what the
  // annotations suggest, and rounding must not make moves go in circles.
  if (measure() >= before - std::max(5e-6, 1e-12 * before)) {
    toggle();
    return false;
  }
  for (Edge *edge : edges)
    edge->isSettled = false;
  return true;
}

bool Refiner::takeBestSubset() {
  BinaryEnergy energy;
  for (Node *node : region) {
    node->variable = energy.addVariable();
    energy.addCost(node->variable, plan.getOwnCost(*node, node->split),
                   plan.getOwnCost(*node, node->proposed));
  }
  for (const Edge *edge : getEdges(region))
    addEdgeCosts(energy, *edge);

  std::vector<bool> moves = energy.minimize();
  SmallVector<Node *> movers = llvm::filter_to_vector(
      region, [&](Node *node) { return moves[node->variable]; });
  bool improved = takeIfCheaper(movers);
  for (Node *node : region)
    node->proposed = nullptr;
  region.clear();
  return improved;
}

void Refiner::run() {
  // Keeps the time linear in the size of the function, whatever its shape.
  auto budget = static_cast<int64_t>(100 * plan.nodes.size() + 10000);
  for (bool improved = true; improved && budget > 0;) {
    improved = false;
    for (Edge &edge : plan.edges)
      edge.covered.clear();
    for (Edge &edge : plan.edges) {
      if (std::exchange(edge.isSettled, true))
        continue;
      for (Seed seed : findSeeds(edge)) {
        if (budget <= 0 || isCovered(seed))
          continue;
        flood(seed);
        budget -= std::ssize(region);
        improved |= takeBestSubset();
      }
    }
  }
}

void propagation::refineSplits(Graph &graph, meshwright::CostModel &costs,
                               bool withGradients) {
  Plan plan(graph, costs, withGradients);
  Refiner(plan).run();
  plan.commit();
}
