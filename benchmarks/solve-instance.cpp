//===- solve-instance.cpp - Runs the solver on a contest's instance -------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Reads a problem in the format of the ASPLOS/EuroSys 2025 contest on
// intra-operator parallelism from standard input, and prints the result as
// JSON.
//
//===----------------------------------------------------------------------===//

#include "Solver/Solver.h"

#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

using namespace meshwright::solver;
using nlohmann::json;

static Table readTable(const json &values) {
  constexpr double forbiddenCost = 1e18;
  std::vector<double> table = values;
  std::ranges::replace_if(
      table, [](double value) { return value >= forbiddenCost; }, forbidden);
  return makeTable(std::move(table));
}

static Problem readProblem(const json &source) {
  Problem problem;
  const json &nodes = source.at("nodes"), &edges = source.at("edges");
  uint32_t numTimes = 0;
  for (const json &costs : nodes.at("costs")) {
    Variable node = problem.addVariable(costs.size());
    problem.costs.push_back({node, Term::none, readTable(costs)});
    const json &interval = nodes.at("intervals").at(node);
    uint32_t begin = interval.at(0), end = interval.at(1);
    if (begin >= end)
      continue;
    problem.usages.push_back(
        {{node, Term::none, readTable(nodes.at("usages").at(node))},
         {{begin, end}}});
    numTimes = std::max(numTimes, end);
  }
  problem.capacities.assign(numTimes, source.at("usage_limit"));
  size_t index = 0;
  for (const json &ends : edges.at("nodes"))
    problem.costs.push_back(
        {ends.at(0), ends.at(1), readTable(edges.at("costs").at(index++))});
  return problem;
}

int main(int argc, char **argv) try {
  if (argc != 2)
    throw std::invalid_argument("usage: solve-instance WORK < INSTANCE.json");
  Options options;
  options.maxWork = static_cast<Work>(std::stod(argv[1]));

  auto start = std::chrono::steady_clock::now();
  std::ios::sync_with_stdio(false);
  Problem problem = readProblem(json::parse(std::cin).at("problem"));
  Solution solution = solve(problem, options);
  std::chrono::duration<double> elapsed =
      std::chrono::steady_clock::now() - start;
  std::cout << json{{"cost", solution.cost},   {"bound", solution.bound},
                    {"fits", solution.fits()}, {"seconds", elapsed.count()},
                    {"work", solution.work},   {"choices", solution.choices}}
            << "\n";
  return solution.fits() ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << "\n";
  return EXIT_FAILURE;
}
