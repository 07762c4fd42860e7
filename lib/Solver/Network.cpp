//===- Network.cpp - Costs with no memory limit ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Network.h"

#include <algorithm>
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

  Network network;

private:
  std::vector<double> &getEdgeCosts(Variable first, Variable second);

  const Problem &problem;
  const Domains &domains;
  Work &work;
  std::unordered_map<uint64_t, size_t> edgeNumbers;
};
} // namespace

std::vector<double> &NetworkBuilder::getEdgeCosts(Variable first,
                                                  Variable second) {
  auto [entry, isNew] = edgeNumbers.try_emplace(uint64_t(first) << 32 | second,
                                                network.edges.size());
  if (isNew)
    network.edges.push_back(
        {first, second,
         std::vector<double>(domains[first].size() * domains[second].size())});
  return network.edges[entry->second].costs;
}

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
  std::vector<double> &costs = getEdgeCosts(first, second);
  work += 2 * costs.size();
  double *cost = costs.data();
  for (Choice row : domains[first])
    for (Choice column : domains[second])
      *cost++ += weight * values[row * rowStride + column * columnStride];
}

Network Network::build(const Problem &problem, const Domains &domains,
                       std::span<const double> usagePrices, Work &work) {
  NetworkBuilder builder(problem, domains, work);
  for (const Term &term : problem.costs)
    builder.add(term, 1);
  for (size_t index = 0; index < usagePrices.size(); ++index)
    if (usagePrices[index] > 0)
      builder.add(problem.usages[index].amount, usagePrices[index]);
  return std::move(builder.network);
}

double Network::evaluate(const Assignment &choices, double ceiling) const {
  double total = constant;
  for (Variable variable = 0; variable < unary.size(); ++variable)
    total += std::min(unary[variable][choices[variable]], ceiling);
  for (const auto &[first, second, costs] : edges)
    total += std::min(
        costs[size_t(choices[first]) * getSize(second) + choices[second]],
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
    addLargest(edge.costs);
  return total > 0 ? 2 * total : 1;
}

Choice meshwright::solver::findCheapest(std::span<const double> costs) {
  return std::ranges::min_element(costs) - costs.begin();
}
