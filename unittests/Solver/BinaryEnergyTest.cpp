//===- BinaryEnergyTest.cpp - Cuts against enumeration --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/BinaryEnergy.h"

#include <gtest/gtest.h>

#include <functional>
#include <limits>
#include <random>

using namespace meshwright;

namespace {

/// A random energy, also kept as functions of an assignment's bits.
struct Problem {
  Problem(std::mt19937 &random, bool favoursAgreement) {
    auto pick = [&] { return static_cast<unsigned>(random() % numVariables); };
    auto draw = [&] { return static_cast<double>(random() % 10); };
    for (unsigned i = 0; i < numVariables; ++i) {
      double ifFalse = draw(), ifTrue = draw();
      energy.addCost(energy.addVariable(), ifFalse, ifTrue);
      terms.emplace_back(
          [=](unsigned bits) { return bits >> i & 1 ? ifTrue : ifFalse; });
    }
    for (unsigned pair = 0; pair < 12; ++pair) {
      unsigned i = pick(), j = pick();
      std::array<double, 4> costs = {draw(), draw(), draw(), draw()};
      if (favoursAgreement)
        costs[1] = std::max(costs[1], costs[0] + costs[3] - costs[2]);
      energy.addCost(i, j, costs);
      terms.emplace_back([=](unsigned bits) {
        return costs[2 * (bits >> i & 1) + (bits >> j & 1)];
      });
    }
    unsigned cause = pick(), consequence = pick();
    energy.addImplication(cause, consequence);
    terms.emplace_back([=](unsigned bits) {
      return (bits >> cause & 1) > (bits >> consequence & 1) ? 1e9 : 0;
    });
  }

  double evaluate(unsigned bits) const {
    double sum = 0;
    for (const auto &term : terms)
      sum += term(bits);
    return sum;
  }

  double solve() {
    std::vector<bool> values = energy.minimize();
    unsigned bits = 0;
    for (unsigned i = 0; i < numVariables; ++i)
      bits |= static_cast<unsigned>(values[i]) << i;
    return evaluate(bits);
  }

  static constexpr unsigned numVariables = 8;
  BinaryEnergy energy;
  std::vector<std::function<double(unsigned)>> terms;
};

} // namespace

TEST(BinaryEnergy, FindsTheMinimumWhenAgreementIsFavoured) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    Problem problem(random, /*favoursAgreement=*/true);
    double least = std::numeric_limits<double>::infinity();
    for (unsigned bits = 0; bits < 1U << Problem::numVariables; ++bits)
      least = std::min(least, problem.evaluate(bits));
    ASSERT_EQ(problem.solve(), least) << "trial " << trial;
  }
}

TEST(BinaryEnergy, IsNeverWorseThanAllFalse) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 300; ++trial) {
    Problem problem(random, /*favoursAgreement=*/false);
    ASSERT_LE(problem.solve(), problem.evaluate(0)) << "trial " << trial;
  }
}
