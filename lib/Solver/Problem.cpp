//===- Problem.cpp - Choices under a memory limit -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Problem.h"

#include <algorithm>
#include <numeric>

using namespace meshwright::solver;

Domains Problem::getDomains() const {
  Domains domains;
  for (Choice size : sizes) {
    std::vector<Choice> &domain = domains.emplace_back(size);
    std::iota(domain.begin(), domain.end(), 0);
  }
  return domains;
}

double Problem::getCost(const Assignment &choices) const {
  double total = 0;
  for (const Term &term : costs)
    total += getValue(term, choices);
  return total;
}

std::vector<double> Problem::getLeastUsages(const Domains &domains) const {
  std::vector<double> amounts;
  for (const auto &[amount, intervals] : usages) {
    double &least = amounts.emplace_back(amount.isUnary() ? forbidden : 0);
    if (amount.isUnary())
      for (Choice choice : domains[amount.first])
        least = std::min(least, getValue(amount, choice, 0));
  }
  return amounts;
}

std::vector<double> Problem::getProfile(std::span<const double> amounts) const {
  std::vector<double> profile(capacities.size() + 1);
  for (size_t index = 0; index < usages.size(); ++index) {
    for (auto [begin, end] : usages[index].intervals) {
      profile[begin] += amounts[index];
      profile[end] -= amounts[index];
    }
  }
  profile.pop_back();
  std::partial_sum(profile.begin(), profile.end(), profile.begin());
  return profile;
}

std::vector<double> Problem::getProfile(const Assignment &choices) const {
  std::vector<double> amounts;
  amounts.reserve(usages.size());
  for (const Usage &usage : usages)
    amounts.push_back(getValue(usage.amount, choices));
  return getProfile(amounts);
}

double Problem::getLoad(std::span<const double> profile) const {
  double load = 0;
  for (size_t time = 0; time < profile.size(); ++time)
    load = std::max(load, profile[time] / capacities[time]);
  return load;
}
