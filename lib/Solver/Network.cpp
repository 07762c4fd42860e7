//===- Network.cpp - Costs with no memory limit ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Network.h"
#include "Solver/MinPlus.h"

#include <algorithm>
#include <map>
#include <unordered_map>

using namespace meshwright::solver;

namespace {
class NetworkBuilder {
public:
  NetworkBuilder(const Problem &problem, const Domains &domains, Work &work)
      : problem(problem), domains(domains), work(work) {
    for (const std::vector<Choice> &domain : domains)
      network.unary.emplace_back(domain.size());
  }

  void add(const Term &term, double weight);

  Network finish() &&;

private:
  /// One of the terms that add up to an edge's costs.
  struct Part {
    const double *values;
    size_t rowStride, columnStride;
    double weight;

    auto operator<=>(const Part &) const = default;
  };
  Table addUp(std::span<const Part> parts, const Network::Edge &edge) const;

  Network network;
  std::vector<std::vector<Part>> partsByEdge;
  const Problem &problem;
  const Domains &domains;
  Work &work;
  std::unordered_map<uint64_t, size_t> edgeNumbers;
};
} // namespace

void NetworkBuilder::add(const Term &term, double weight) {
  work += tableOverhead;
  const double *values = term.table->data();
  weight *= term.scale;
  auto addUnary = [&](Variable variable, const double *start, size_t stride) {
    double *cost = network.unary[variable].data();
    for (Choice choice : domains[variable])
      *cost++ += weight * start[choice * stride];
  };
  if (term.isUnary())
    return addUnary(term.first, values, 1);

  Variable first = term.first, second = term.second;
  size_t rowStride = problem.sizes[second], columnStride = 1;
  if (first == second)
    return addUnary(first, values, rowStride + 1);
  if (domains[first].size() == 1)
    return addUnary(second, values + domains[first].front() * rowStride, 1);
  if (domains[second].size() == 1)
    return addUnary(first, values + domains[second].front(), rowStride);

  if (first > second) {
    std::swap(first, second);
    std::swap(rowStride, columnStride);
  }
  auto [entry, isNew] = edgeNumbers.try_emplace(uint64_t(first) << 32 | second,
                                                network.edges.size());
  if (isNew) {
    network.edges.push_back({first, second, nullptr});
    partsByEdge.emplace_back();
  }
  partsByEdge[entry->second].push_back(
      {values, rowStride, columnStride, weight});
  work += 2 * domains[first].size() * domains[second].size();
}

Table NetworkBuilder::addUp(std::span<const Part> parts,
                            const Network::Edge &edge) const {
  const std::vector<Choice> &rows = domains[edge.first],
                            &columns = domains[edge.second];
  std::vector<double> costs(rows.size() * columns.size());
  for (auto [values, rowStride, columnStride, weight] : parts) {
    double *cost = costs.data();
    for (Choice row : rows)
      for (Choice column : columns)
        *cost++ += weight * values[row * rowStride + column * columnStride];
  }
  return makeTable(std::move(costs));
}

Network NetworkBuilder::finish() && {
  // The entries of a small table take less time than a search for its equal.
  constexpr size_t worthSharing = 256;
  using Choices = const std::vector<Choice> &;
  std::map<std::tuple<const std::vector<Part> &, Choices, Choices>, Table>
      known;
  for (size_t index = 0; index < network.edges.size(); ++index) {
    Network::Edge &edge = network.edges[index];
    Choices rows = domains[edge.first], columns = domains[edge.second];
    Table &costs = rows.size() * columns.size() < worthSharing
                       ? edge.costs
                       : known[{partsByEdge[index], rows, columns}];
    if (!costs)
      costs = addUp(partsByEdge[index], edge);
    edge.costs = costs;
  }
  return std::move(network);
}

Network Network::build(const Problem &problem, const Domains &domains,
                       std::span<const double> usagePrices, Work &work) {
  NetworkBuilder builder(problem, domains, work);
  for (const Term &term : problem.costs)
    builder.add(term, 1);
  for (size_t index = 0; index < usagePrices.size(); ++index)
    if (usagePrices[index] > 0)
      builder.add(problem.usages[index].amount, usagePrices[index]);
  return std::move(builder).finish();
}

double Network::evaluate(const Assignment &choices, double ceiling) const {
  double total = constant;
  for (Variable variable = 0; variable < unary.size(); ++variable)
    total += std::min(unary[variable][choices[variable]], ceiling);
  for (const auto &[first, second, costs] : edges)
    total += std::min(
        (*costs)[size_t(choices[first]) * getSize(second) + choices[second]],
        ceiling);
  return total;
}

double Network::getCeiling() const {
  double total = 0;
  auto addLargest = [&](std::span<const double> costs) {
    double largest = 0;
    for (double cost : costs)
      largest = std::max(largest, cost < forbidden ? cost : 0);
    total += largest;
  };
  std::ranges::for_each(unary, addLargest);
  for (const Edge &edge : edges)
    addLargest(*edge.costs);
  return total > 0 ? 2 * total : 1;
}

Choice meshwright::solver::findCheapest(std::span<const double> costs) {
  return std::ranges::find(costs, findLeast(costs)) - costs.begin();
}
