//===- SolverTest.cpp - The solver against enumeration --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Solver.h"

#include <gtest/gtest.h>
#include <random>

using namespace meshwright::solver;

namespace {

/// Makes problems with cycles, parallel and forbidden edges, and usages of one
/// and two variables.
class Generator {
public:
  explicit Generator(unsigned seed) : random(seed) {}

  Problem make(unsigned numVariables, Choice maxChoices) {
    constexpr uint32_t numTimes = 6;
    Problem problem;
    for (unsigned index = 0; index < numVariables; ++index)
      problem.addVariable(1 + below(maxChoices));
    auto any = [&] { return below(numVariables); };
    auto addUsage = [&](Variable first, Variable second) {
      uint32_t begin = below(numTimes);
      problem.usages.push_back(
          {makeTerm(problem, first, second, false),
           {{begin, begin + 1 + below(numTimes - begin)}}});
    };
    for (Variable variable = 0; variable < numVariables; ++variable) {
      problem.costs.push_back(makeTerm(problem, variable, Term::none, false));
      for (unsigned edge = below(4); edge > 0; --edge)
        problem.costs.push_back(makeTerm(problem, variable, any(), true));
      addUsage(variable, Term::none);
      if (below(3) == 0)
        addUsage(variable, any());
    }
    problem.capacities.assign(numTimes, forbidden);
    if (below(4) != 0)
      for (double &capacity : problem.capacities)
        capacity = numVariables * (20 + below(25));
    return problem;
  }

private:
  uint32_t below(uint32_t bound) { return random() % bound; }

  Term makeTerm(const Problem &problem, Variable first, Variable second,
                bool mayForbid) {
    std::vector<double> values(
        size_t(problem.sizes[first]) *
        (second == Term::none ? 1 : problem.sizes[second]));
    for (double &value : values)
      value = mayForbid && values.size() > 4 && below(20) == 0 ? forbidden
                                                               : below(100);
    return {first, second, makeTable(std::move(values))};
  }

  std::mt19937 random;
};

bool fits(const Problem &problem, const Assignment &choices) {
  return problem.getLoad(problem.getProfile(choices)) <= 1;
}

/// The least cost of all assignments that fit.
double enumerate(const Problem &problem) {
  double least = forbidden;
  Assignment choices(problem.sizes.size());
  for (size_t carry = 0; carry < choices.size();) {
    if (double cost = problem.getCost(choices);
        cost < least && fits(problem, choices))
      least = cost;
    for (carry = 0;
         carry < choices.size() && ++choices[carry] == problem.sizes[carry];
         ++carry)
      choices[carry] = 0;
  }
  return least;
}

TEST(Solver, EqualsEnumeration) {
  unsigned numInfeasible = 0, numHeldBack = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Problem problem = Generator(seed).make(2 + seed % 8, 4);
    double least = enumerate(problem);
    Solution solution = solve(problem);
    ASSERT_EQ(solution.fits(), least < forbidden);
    EXPECT_EQ(solution.bound, least);
    if (!solution.fits()) {
      ++numInfeasible;
      continue;
    }
    EXPECT_EQ(solution.cost, least);
    EXPECT_EQ(problem.getCost(solution.choices), least);
    EXPECT_TRUE(fits(problem, solution.choices));
    std::ranges::fill(problem.capacities, forbidden);
    numHeldBack += enumerate(problem) < least;
  }
  // Otherwise the capacities would have gone untested.
  EXPECT_GT(numInfeasible, 10u);
  EXPECT_GT(numHeldBack, 40u);
}

TEST(Solver, BoundHoldsWhenWorkRunsOut) {
  unsigned numUnproven = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Problem problem = Generator(seed).make(9, 4);
    Options options;
    options.maxWork = 1 + 500 * Work(seed % 10);
    Solution solution = solve(problem, options);
    double least = enumerate(problem);
    EXPECT_LE(solution.bound, least * (1 + 1e-9));
    numUnproven += solution.bound < least;
  }
  EXPECT_GT(numUnproven, 20u);
}

TEST(Solver, GivesAnAssignmentOnAnyBudget) {
  for (double capacity : {1.0, 25.0, forbidden}) {
    Problem problem;
    Variable variable = problem.addVariable(3);
    problem.costs = {{variable, Term::none, makeTable({1, 3, 2})}};
    problem.usages = {
        {{variable, Term::none, makeTable({40, 20, 30})}, {{0, 100}}}};
    problem.capacities.assign(100, capacity);
    for (Work maxWork : {0, 1, 10}) {
      Options options;
      options.maxWork = maxWork;
      EXPECT_EQ(solve(problem, options).choices.size(), 1u);
    }
  }
}

// More choices than a shortlist holds.
TEST(Solver, EqualsEnumerationWithManyChoices) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Problem problem = Generator(seed).make(3, 70);
    Solution solution = solve(problem);
    EXPECT_EQ(solution.bound, enumerate(problem));
    EXPECT_EQ(solution.fits() ? solution.cost : forbidden, solution.bound);
  }
}

TEST(Solver, StopsOnceNothingCanFit) {
  // Each usage alone can be zero, but the two of a variable cannot.
  Problem problem;
  for (unsigned index = 0; index < 30; ++index) {
    Variable variable = problem.addVariable(2);
    problem.costs.push_back({variable, Term::none, makeTable({1, 2})});
    problem.usages.push_back(
        {{variable, Term::none, makeTable({1, 0})}, {{0, 1}}});
    problem.usages.push_back(
        {{variable, Term::none, makeTable({0, 1})}, {{0, 1}}});
  }
  problem.capacities = {20};
  Solution solution = solve(problem);
  EXPECT_FALSE(solution.fits());
  EXPECT_EQ(solution.bound, forbidden);
  EXPECT_LT(solution.work, Options().minWork);
}

TEST(Solver, IsDeterministicAndKeepsItsBudget) {
  Problem problem = Generator(1).make(300, 12);
  Options options;
  options.maxWork = 50'000'000;
  Work reported = 0;
  options.onProgress = [&](const Solution &solution) {
    EXPECT_GT(solution.work, reported);
    reported = solution.work;
  };
  Solution first = solve(problem, options);
  EXPECT_GT(reported, 0u);
  EXPECT_LT(first.work, 10 * options.maxWork);
  reported = 0;
  Solution second = solve(problem, options);
  EXPECT_EQ(first.choices, second.choices);
  EXPECT_EQ(first.work, second.work);
}

TEST(Solver, ComesClosestWhenNothingFits) {
  Problem problem;
  Variable variable = problem.addVariable(3);
  problem.costs = {{variable, Term::none, makeTable({1, 3, 2})}};
  problem.usages = {
      {{variable, Term::none, makeTable({40, 20, 30})}, {{0, 1}}}};
  problem.capacities = {10};
  Solution solution = solve(problem);
  EXPECT_EQ(solution.choices, Assignment{1});
  EXPECT_EQ(solution.load, 2);
}

} // namespace
