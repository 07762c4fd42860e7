//===- Elimination.cpp - Solves a network's thin parts exactly ------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Elimination.h"
#include "Solver/MinPlus.h"

#include <algorithm>
#include <numeric>
#include <ranges>

using namespace meshwright::solver;

Elimination::Elimination(Network source, double ceiling, Work &work)
    : network(std::move(source)), work(work),
      edgesByNeighbour(network.unary.size()), isRemoved(network.unary.size()) {
  auto clamp = [&](std::vector<double> costs) {
    for (double &cost : costs)
      cost = std::min(cost, ceiling);
    return costs;
  };
  for (size_t index = 0; index < network.edges.size(); ++index) {
    auto &[first, second, costs] = network.edges[index];
    edgesByNeighbour[first][second] = edgesByNeighbour[second][first] = index;
    work += costs->size() + tableOverhead;
    if (ceiling < forbidden &&
        std::ranges::any_of(
            *costs, [&](double cost) { return cost > ceiling; }))
      costs = makeTable(clamp(*costs));
  }
  for (Variable variable = network.unary.size(); variable-- > 0;) {
    std::vector<double> &costs = network.unary[variable];
    work += costs.size() + tableOverhead;
    costs = clamp(std::move(costs));
    pending.push_back(variable);
  }
  eliminatePending();
}

Network::Edge &Elimination::orient(size_t index, Variable rows) {
  Network::Edge &edge = network.edges[index];
  if (edge.first == rows)
    return edge;
  size_t height = network.getSize(edge.first), width = network.getSize(rows);
  std::vector<double> turned(edge.costs->size());
  for (size_t row = 0; row < height; ++row)
    for (size_t column = 0; column < width; ++column)
      turned[column * height + row] = (*edge.costs)[row * width + column];
  work += 2 * turned.size() + tableOverhead;
  return edge = {rows, edge.first, makeTable(std::move(turned))};
}

void Elimination::addSlice(std::span<double> costs, size_t index,
                           Variable variable, Choice choice) const {
  const Network::Edge &edge = network.edges[index];
  bool isRow = edge.second == variable;
  size_t width = network.getSize(edge.second);
  const double *start = &(*edge.costs)[isRow ? choice * width : choice];
  for (size_t own = 0; own < costs.size(); ++own)
    costs[own] += start[isRow ? own : own * width];
}

Elimination::Removal &Elimination::remove(Variable variable) {
  isRemoved[variable] = true;
  Removal &removal = removals.emplace_back(Removal{variable, {}});
  for (auto [neighbour, edge] : edgesByNeighbour[variable]) {
    edgesByNeighbour[neighbour].erase(variable);
    pending.push_back(neighbour);
    removal.edges.push_back(edge);
  }
  work += (removal.edges.size() + 1) * 2 * tableOverhead;
  return removal;
}

static std::vector<Choice> listChoices(size_t count) {
  std::vector<Choice> choices(count);
  std::iota(choices.begin(), choices.end(), 0);
  return choices;
}

/// Joins the two neighbours of `variable` by the cheapest ways through it.
void Elimination::bridge(Variable variable, size_t leftEdge, size_t rightEdge) {
  const Network::Edge &left = orient(leftEdge, variable);
  const Network::Edge &right = orient(rightEdge, variable);
  Variable first = left.second, second = right.second;
  size_t height = network.getSize(first), width = network.getSize(second);
  const std::vector<double> &own = network.unary[variable];
  std::vector<Choice> middles = listChoices(own.size());
  std::vector<double> costs(height * width), offsets(own.size());
  for (size_t row = 0; row < height; ++row) {
    for (Choice middle : middles)
      offsets[middle] = own[middle] + (*left.costs)[middle * height + row];
    minimizeColumns(right.costs->data(), middles, offsets.data(),
                    {&costs[row * width], width});
  }
  work += costs.size() * own.size();

  auto [entry, isNew] =
      edgesByNeighbour[first].try_emplace(second, network.edges.size());
  if (isNew) {
    edgesByNeighbour[second][first] = entry->second;
    network.edges.push_back({first, second, makeTable(std::move(costs))});
    return;
  }
  Table &sum = orient(entry->second, first).costs;
  std::ranges::transform(*sum, costs, costs.begin(), std::plus());
  sum = makeTable(std::move(costs));
}

void Elimination::eliminatePending() {
  while (!pending.empty()) {
    Variable variable = pending.back();
    pending.pop_back();
    if (isRemoved[variable] || edgesByNeighbour[variable].size() > 2)
      continue;
    const std::vector<size_t> &edges = remove(variable).edges;
    const std::vector<double> &own = network.unary[variable];
    if (edges.empty()) {
      network.constant += own[findCheapest(own)];
    } else if (edges.size() == 2) {
      bridge(variable, edges[0], edges[1]);
    } else {
      const Network::Edge &edge = orient(edges.front(), variable);
      std::vector<double> &sum = network.unary[edge.second];
      std::vector<double> least(sum.size());
      minimizeColumns(edge.costs->data(), listChoices(own.size()), own.data(),
                      least);
      std::ranges::transform(sum, least, sum.begin(), std::plus());
    }
  }
}

void Elimination::fix(Variable variable, Choice choice) {
  for (auto [neighbour, edge] : edgesByNeighbour[variable])
    addSlice(network.unary[neighbour], edge, neighbour, choice);
  network.constant += network.unary[variable][choice];
  remove(variable);
  removals.pop_back();
  eliminatePending();
}

Network Elimination::getCore(std::vector<Variable> &variables) const {
  Network core;
  core.constant = network.constant;
  std::vector<Variable> numbers(network.unary.size());
  for (Variable variable = 0; variable < numbers.size(); ++variable) {
    if (isRemoved[variable])
      continue;
    numbers[variable] = variables.size();
    variables.push_back(variable);
    core.unary.push_back(network.unary[variable]);
    size_t width = network.getSize(variable);
    for (auto [neighbour, edge] : edgesByNeighbour[variable]) {
      if (neighbour > variable)
        break;
      std::vector<double> costs(network.edges[edge].costs->size());
      for (Choice row = 0; row < network.getSize(neighbour); ++row)
        addSlice({&costs[row * width], width}, edge, variable, row);
      core.edges.push_back(
          {numbers[neighbour], numbers[variable], makeTable(std::move(costs))});
    }
  }
  return core;
}

void Elimination::complete(Assignment &choices) const {
  std::vector<double> costs;
  for (size_t step = removals.size(); step-- > 0;) {
    const auto &[variable, edges] = removals[step];
    costs = network.unary[variable];
    for (size_t index : edges) {
      const Network::Edge &edge = network.edges[index];
      addSlice(costs, index, variable,
               choices[edge.first == variable ? edge.second : edge.first]);
    }
    choices[variable] = findCheapest(costs);
  }
}
