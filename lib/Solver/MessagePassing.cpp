//===- MessagePassing.cpp - Lower bounds on a network ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/MessagePassing.h"
#include "Solver/MinPlus.h"

#include <algorithm>
#include <cmath>

using namespace meshwright::solver;

MessagePassing::MessagePassing(const Network &network, Work &work)
    : network(network), work(work), neighbours(network.unary.size()),
      regrets(network.unary) {
  for (const Network::Edge &edge : network.edges) {
    neighbours[edge.first].after.push_back(messages.size());
    neighbours[edge.second].before.push_back(messages.size());
    messages.push_back({std::vector<double>(network.getSize(edge.first)),
                        std::vector<double>(network.getSize(edge.second))});
  }
}

SavedMessages MessagePassing::save(const Domains &domains) const {
  SavedMessages saved;
  for (size_t index = 0; index < messages.size(); ++index) {
    const auto &[first, second, costs] = network.edges[index];
    saved.edges.push_back({{first, second}, saved.entries.size()});
    for (double entry : messages[index].toFirst)
      saved.entries.push_back(entry < forbidden ? entry : 0);
    saved.choices.insert(saved.choices.end(), domains[first].begin(),
                         domains[first].end());
  }
  std::ranges::sort(saved.edges, {}, &SavedMessages::Edge::ends);
  work += messages.size() * tableOverhead;
  return saved;
}

void MessagePassing::resume(const SavedMessages &saved,
                            const Domains &domains) {
  for (size_t index = 0; index < messages.size(); ++index) {
    std::pair ends(network.edges[index].first, network.edges[index].second);
    auto edge = std::ranges::lower_bound(saved.edges, ends, {},
                                         &SavedMessages::Edge::ends);
    if (edge == saved.edges.end() || edge->ends != ends)
      continue;
    size_t place = edge->offset;
    double *entry = messages[index].toFirst.data();
    for (Choice choice : domains[ends.first]) {
      while (saved.choices[place] != choice)
        ++place;
      *entry++ = saved.entries[place];
    }
  }
}

/// Subtracts the least of `costs` from all, and returns it.
static double normalize(std::span<double> costs) {
  double least = findLeast(costs);
  if (least < forbidden)
    for (double &cost : costs)
      cost -= least;
  return least;
}

static void addTo(std::span<double> sum, std::span<const double> term) {
  for (size_t index = 0; index < sum.size(); ++index)
    sum[index] += term[index];
}

double MessagePassing::send(size_t index, bool isForward,
                            std::span<const double> regret, double share) {
  const Network::Edge &edge = network.edges[index];
  auto &[toFirst, toSecond] = messages[index];
  const std::vector<double> &incoming = isForward ? toFirst : toSecond;
  offsets.resize(regret.size());
  for (size_t choice = 0; choice < regret.size(); ++choice)
    offsets[choice] = regret[choice] < forbidden
                          ? share * regret[choice] - incoming[choice]
                          : forbidden;

  rows.clear();
  const std::vector<double> &rowRegrets = regrets[edge.first];
  for (Choice row = 0; row < toFirst.size(); ++row) {
    if (rowRegrets[row] == forbidden)
      toFirst[row] = forbidden;
    else
      rows.push_back(row);
  }
  work += tableOverhead + rows.size() * toSecond.size();
  if (isForward)
    minimizeColumns(edge.costs->data(), rows, offsets.data(), toSecond);
  else
    minimizeRows(edge.costs->data(), rows, offsets, toFirst.data());
  return normalize(isForward ? toSecond : toFirst);
}

double MessagePassing::sweep(bool isForward, double maxRegret) {
  double bound = network.constant;
  for (Variable step = 0; step < regrets.size(); ++step) {
    Variable variable = isForward ? step : regrets.size() - 1 - step;
    const auto &[before, after] = neighbours[variable];
    std::vector<double> &regret = regrets[variable];
    work += tableOverhead / 2;
    for (size_t choice = 0; choice < regret.size(); ++choice)
      if (regret[choice] < forbidden)
        regret[choice] = network.unary[variable][choice];
    for (size_t edge : before)
      addTo(regret, messages[edge].toSecond);
    for (size_t edge : after)
      addTo(regret, messages[edge].toFirst);
    bound += normalize(regret);
    if (bound == forbidden)
      return bound;
    for (double &value : regret)
      if (value > maxRegret)
        value = forbidden;

    auto numChains = static_cast<double>(std::max(before.size(), after.size()));
    for (size_t edge : isForward ? after : before)
      bound += send(edge, isForward, regret, 1 / numChains);
  }
  return bound;
}

double MessagePassing::run(double cutoff, unsigned maxRounds) {
  constexpr double stalled = 1e-5;
  // A choice is judged against the bound of the sweep before.
  double bound = -forbidden;
  for (unsigned round = 0; round < maxRounds; ++round) {
    double previous = bound;
    for (bool isForward : {true, false}) {
      bound = std::max(bound, sweep(isForward, cutoff - bound));
      if (bound >= cutoff)
        return bound;
    }
    if (bound - previous <= stalled * std::abs(bound))
      break;
  }
  return bound;
}

Assignment MessagePassing::decode() const {
  Assignment choices(regrets.size());
  std::vector<double> costs;
  for (Variable variable = 0; variable < regrets.size(); ++variable) {
    costs = regrets[variable];
    for (size_t index : neighbours[variable].before) {
      const Network::Edge &edge = network.edges[index];
      const double *row = &(*edge.costs)[choices[edge.first] * costs.size()];
      for (size_t choice = 0; choice < costs.size(); ++choice)
        if (costs[choice] < forbidden)
          costs[choice] += row[choice] - messages[index].toSecond[choice];
    }
    Choice best = findCheapest(costs);
    choices[variable] =
        costs[best] < forbidden ? best : findCheapest(regrets[variable]);
  }
  return choices;
}
