//===- Crossover.cpp - Mixes two assignments ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Crossover.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

using namespace meshwright::solver;

namespace {

/// By how much memory exceeds the capacity at each time: a segment tree.
class Excess {
public:
  Excess(const Problem &problem, const Assignment &choices);

  double getLargest() const { return largest[1]; }
  void add(Interval interval, double amount) {
    add(1, {0, numLeaves}, interval, amount);
  }

private:
  void add(size_t node, Interval span, Interval interval, double amount);

  uint32_t numLeaves;
  /// What was added to a node's whole span, and its largest value with that.
  std::vector<double> added, largest;
};

/// What taking a group of variables from the other assignment changes.
struct Swap {
  std::vector<Variable> variables;
  std::vector<std::pair<Interval, double>> usages;
  double cost = 0, pricedUsage = 0;
  bool isTaken = false;

  void toggle(Excess &excess) {
    isTaken = !isTaken;
    for (auto [interval, amount] : usages)
      excess.add(interval, isTaken ? amount : -amount);
  }
  void toggleIfFits(Excess &excess) {
    toggle(excess);
    if (excess.getLargest() > 0)
      toggle(excess);
  }
};

} // namespace

Excess::Excess(const Problem &problem, const Assignment &choices)
    : numLeaves(std::bit_ceil(problem.capacities.size())), added(2 * numLeaves),
      largest(2 * numLeaves, -forbidden) {
  std::ranges::transform(problem.getProfile(choices), problem.capacities,
                         largest.begin() + numLeaves, std::minus());
  for (size_t node = numLeaves - 1; node > 0; --node)
    largest[node] = std::max(largest[2 * node], largest[2 * node + 1]);
}

void Excess::add(size_t node, Interval span, Interval interval, double amount) {
  if (interval.end <= span.begin || span.end <= interval.begin)
    return;
  if (interval.begin <= span.begin && span.end <= interval.end) {
    added[node] += amount;
    largest[node] += amount;
    return;
  }
  uint32_t middle = std::midpoint(span.begin, span.end);
  add(2 * node, {span.begin, middle}, interval, amount);
  add(2 * node + 1, {middle, span.end}, interval, amount);
  largest[node] =
      added[node] + std::max(largest[2 * node], largest[2 * node + 1]);
}

static std::vector<Swap> findSwaps(const Problem &problem,
                                   const Assignment &base,
                                   const Assignment &other,
                                   std::span<const double> usagePrices) {
  auto differs = [&](Variable variable) {
    return variable != Term::none && base[variable] != other[variable];
  };
  std::vector<Variable> leaders(base.size());
  std::iota(leaders.begin(), leaders.end(), 0);
  auto findLeader = [&](Variable variable) {
    while (leaders[variable] != variable)
      variable = leaders[variable] = leaders[leaders[variable]];
    return variable;
  };
  auto join = [&](const Term &term) {
    if (differs(term.first) && differs(term.second))
      leaders[findLeader(term.first)] = findLeader(term.second);
  };
  std::ranges::for_each(problem.costs, join);
  std::ranges::for_each(problem.usages, join, &Usage::amount);

  std::map<Variable, Swap> byLeader;
  for (Variable variable = 0; variable < base.size(); ++variable)
    if (differs(variable))
      byLeader[findLeader(variable)].variables.push_back(variable);
  auto withChange = [&](const Term &term, auto note) {
    Variable variable = differs(term.first) ? term.first : term.second;
    if (differs(variable))
      note(byLeader[findLeader(variable)],
           problem.getValue(term, other) - problem.getValue(term, base));
  };
  for (const Term &term : problem.costs)
    withChange(term, [](Swap &swap, double change) { swap.cost += change; });
  for (size_t index = 0; index < problem.usages.size(); ++index) {
    withChange(problem.usages[index].amount, [&](Swap &swap, double change) {
      if (change == 0)
        return;
      swap.pricedUsage += usagePrices.empty() ? 0 : change * usagePrices[index];
      for (Interval interval : problem.usages[index].intervals)
        swap.usages.emplace_back(interval, change);
    });
  }

  std::vector<Swap> swaps;
  for (auto &[leader, swap] : byLeader)
    if (swap.cost < forbidden)
      swaps.push_back(std::move(swap));
  return swaps;
}

/// A greedy knapsack. With `makesRoom`, it first takes the swaps that free
/// memory for less than its price, and in the end undoes those it can.
static double takeSwaps(std::span<Swap> swaps, Excess excess, bool makesRoom) {
  for (Swap &swap : swaps) {
    swap.isTaken = false;
    if (makesRoom && swap.cost >= 0 && swap.cost + swap.pricedUsage < 0)
      swap.toggleIfFits(excess);
  }
  double change = 0;
  for (Swap &swap : swaps) {
    if (swap.cost < 0 || (swap.cost > 0 && swap.isTaken))
      swap.toggleIfFits(excess);
    change += swap.isTaken ? swap.cost : 0;
  }
  return change;
}

Assignment meshwright::solver::crossOver(const Problem &problem,
                                         const Assignment &base,
                                         const Assignment &other,
                                         std::span<const double> usagePrices,
                                         Work &work) {
  std::vector<Swap> swaps = findSwaps(problem, base, other, usagePrices);
  work += (problem.costs.size() + problem.usages.size()) * tableOverhead;
  // By the memory that a swap takes for what it saves, or the reverse.
  std::ranges::sort(swaps, {}, [](const Swap &swap) {
    return std::pair(swap.cost == 0 ? 0 : -swap.pricedUsage / swap.cost,
                     swap.variables.front());
  });
  Excess excess(problem, base);
  if (takeSwaps(swaps, excess, /*makesRoom=*/true) <
      takeSwaps(swaps, excess, /*makesRoom=*/false))
    takeSwaps(swaps, excess, /*makesRoom=*/true);

  Assignment mixed = base;
  for (const Swap &swap : swaps) {
    work += swap.usages.size() * 8 * tableOverhead;
    if (swap.isTaken)
      for (Variable variable : swap.variables)
        mixed[variable] = other[variable];
  }
  return mixed;
}
