//===- BinaryEnergy.cpp - Many yes-or-no choices at once ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// False is the source's side of the cut, so an arc is paid for when its tail is
// false and its head true. The flow is found by Dinic's algorithm.
//
//===----------------------------------------------------------------------===//

#include "Solver/BinaryEnergy.h"

#include <algorithm>
#include <limits>

using namespace meshwright;

BinaryEnergy::Variable BinaryEnergy::addVariable() {
  excess.push_back(0);
  firstArc.push_back(-1);
  return excess.size() - 1;
}

void BinaryEnergy::addArc(Variable tail, Variable head, double capacity) {
  arcs.push_back({head, firstArc[tail], capacity});
  firstArc[tail] = static_cast<int32_t>(arcs.size()) - 1;
  arcs.push_back({tail, firstArc[head], 0});
  firstArc[head] = static_cast<int32_t>(arcs.size()) - 1;
}

void BinaryEnergy::addCost(Variable variable, double ifFalse, double ifTrue) {
  excess[variable] += ifTrue - ifFalse;
}

void BinaryEnergy::addCost(Variable first, Variable second,
                           std::array<double, 4> costs) {
  auto [neither, secondOnly, firstOnly, both] = costs;
  if (first == second)
    return addCost(first, neither, both);
  // Any way of dividing `both - neither` between the two variables is right.
  // Leaving as much as possible on the arcs keeps the flow short.
  double total = both - neither;
  double most = firstOnly - neither;
  double least = total - (secondOnly - neither);
  double share = std::min(std::max(total / 2, least), most);
  excess[first] += share;
  excess[second] += total - share;
  if (share > least)
    addArc(first, second, share - least);
  if (most > share)
    addArc(second, first, most - share);
}

void BinaryEnergy::addImplication(Variable cause, Variable consequence) {
  addArc(consequence, cause, std::numeric_limits<double>::infinity());
}

/// Returns whether any supply can still reach the sink.
bool BinaryEnergy::measureDistances() {
  distance.assign(excess.size(), -1);
  std::vector<Variable> queue;
  for (Variable variable = 0; variable < excess.size(); ++variable) {
    if (excess[variable] < 0) {
      distance[variable] = 0;
      queue.push_back(variable);
    }
  }
  bool reachesSupply = false;
  for (size_t i = 0; i < queue.size(); ++i) {
    for (int32_t arc = firstArc[queue[i]]; arc >= 0; arc = arcs[arc].next) {
      Variable tail = arcs[arc].head;
      if (distance[tail] >= 0 || arcs[arc ^ 1].capacity <= 0)
        continue;
      distance[tail] = distance[queue[i]] + 1;
      reachesSupply |= excess[tail] > 0;
      queue.push_back(tail);
    }
  }
  return reachesSupply;
}

/// Sends the supply at `start` along shortest paths for as long as any is open.
void BinaryEnergy::drain(Variable start) {
  path.clear();
  while (excess[start] > 0) {
    Variable end = path.empty() ? start : arcs[path.back()].head;
    if (excess[end] < 0) {
      double amount = std::min(excess[start], -excess[end]);
      for (int32_t arc : path)
        amount = std::min(amount, arcs[arc].capacity);
      for (int32_t arc : path) {
        arcs[arc].capacity -= amount;
        arcs[arc ^ 1].capacity += amount;
      }
      excess[start] -= amount;
      excess[end] += amount;
      path.clear();
      continue;
    }

    int32_t &arc = currentArc[end];
    while (arc >= 0 && (distance[end] <= 0 || arcs[arc].capacity <= 0 ||
                        distance[arcs[arc].head] != distance[end] - 1))
      arc = arcs[arc].next;
    if (arc >= 0) {
      path.push_back(arc);
      continue;
    }
    // A dead end, for every path of this round.
    distance[end] = -1;
    if (path.empty())
      return;
    path.pop_back();
  }
}

std::vector<bool> BinaryEnergy::minimize() {
  while (measureDistances()) {
    currentArc = firstArc;
    for (Variable variable = 0; variable < excess.size(); ++variable)
      if (distance[variable] > 0)
        drain(variable);
  }
  std::vector<bool> values(excess.size());
  for (Variable variable = 0; variable < excess.size(); ++variable)
    values[variable] = distance[variable] >= 0;
  return values;
}
