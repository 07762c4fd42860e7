//===- Prices.cpp - Lagrange multipliers for memory -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Prices.h"

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace meshwright::solver;

static constexpr double firstStep = 1, maxStep = 3, settledStep = 0.02;

std::vector<double> Prices::getUsagePrices() const {
  if (points.empty())
    return {};
  std::vector<double> before(problem->capacities.size() + 1);
  for (const Point &point : points)
    before[point.time + 1] = point.price;
  std::partial_sum(before.begin(), before.end(), before.begin());

  std::vector<double> prices;
  for (const Usage &usage : problem->usages) {
    double &price = prices.emplace_back(0);
    for (auto [begin, end] : usage.intervals)
      price += before[end] - before[begin];
  }
  return prices;
}

double Prices::getCredit() const {
  double credit = 0;
  for (const Point &point : points)
    credit += point.price * problem->capacities[point.time];
  return credit;
}

bool Prices::update(std::span<const double> profile, double cost) {
  auto getExcess = [&](uint32_t time) {
    return profile[time] / problem->capacities[time] - 1;
  };
  double credit = getCredit(), largestExcess = 0;
  bool hasMoved = false;
  std::erase_if(points, [&](Point &point) {
    double excess = getExcess(point.time);
    largestExcess = std::max(largestExcess, excess);
    bool keepsDirection = (excess > 0) == (point.step > 0);
    point.step = std::clamp(point.step * (keepsDirection ? 1.2 : -0.5),
                            -maxStep, maxStep);
    point.price *= std::exp(point.step);
    hasMoved |= std::abs(point.step) > settledStep;
    return excess < 0 && point.price * problem->capacities[point.time] <
                             1e-6 * std::max(credit, cost);
  });

  // A price at one time also relieves those near it, so times join one by one.
  uint32_t worst = 0;
  for (uint32_t time = 0; time < profile.size(); ++time)
    if (getExcess(time) > getExcess(worst))
      worst = time;
  if (profile.empty() || getExcess(worst) <= 2 * largestExcess)
    return hasMoved;
  double worth = points.empty() ? (cost > 0 ? cost : 1) : credit / 8;
  points.push_back({worst, worth / problem->capacities[worst], firstStep});
  return true;
}

void Prices::loosen() {
  for (Point &point : points)
    point.step = std::copysign(firstStep / 3, point.step);
}
