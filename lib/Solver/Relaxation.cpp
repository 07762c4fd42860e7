//===- Relaxation.cpp - Solves with memory at a price ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Relaxation.h"
#include "Solver/Elimination.h"
#include "Solver/MessagePassing.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace meshwright::solver;

/// Elimination takes the cube of this for each variable.
static constexpr size_t maxShortlist = 40;
static constexpr unsigned maxRounds = 15, maxCoreRounds = 40;
static constexpr double tolerance = 1e-9;

/// Keeps a random few of `choices`, just enough for elimination to find the
/// best of all the others. Repeats that until it no longer helps.
static void improve(const Network &network, double bound, Assignment &choices,
                    std::minstd_rand &random, Work &work) {
  std::vector<uint64_t> degrees(choices.size()), keys(choices.size());
  for (const Network::Edge &edge : network.edges) {
    ++degrees[edge.first];
    ++degrees[edge.second];
  }
  std::vector<Variable> order(choices.size());
  std::iota(order.begin(), order.end(), 0);

  constexpr unsigned maxSweeps = 12, patience = 2;
  double cost = network.evaluate(choices);
  for (unsigned sweep = 0, failures = 0;
       sweep < maxSweeps && failures < patience &&
       cost > bound * (1 + tolerance);
       ++sweep) {
    // Keeping a variable with many neighbours frees more of the others.
    for (Variable variable : order)
      keys[variable] = std::min<uint64_t>(degrees[variable], 8) * random();
    std::ranges::sort(order, std::greater(), [&](Variable variable) {
      return std::pair(keys[variable], variable);
    });
    Elimination elimination(network, forbidden, work);
    for (Variable variable : order)
      if (elimination.remains(variable))
        elimination.fix(variable, choices[variable]);
    elimination.complete(choices);
    double previous = std::exchange(cost, network.evaluate(choices));
    failures = cost < previous * (1 - 1e-5) ? 0 : failures + 1;
  }
}

/// Improves the better of `starts`, or what the core suggests.
static Relaxation solveByCore(Network network,
                              std::span<const Assignment> starts,
                              std::minstd_rand &random, Work &work) {
  double ceiling = network.getCeiling();
  Assignment choices(network.unary.size());
  Elimination elimination(std::move(network), ceiling, work);
  std::vector<Variable> variables;
  Network core = elimination.getCore(variables);

  MessagePassing messages(core, work);
  double bound = messages.run(forbidden, maxCoreRounds);
  Assignment best = messages.decode(), other = best;
  for (const Assignment &start : starts) {
    for (size_t index = 0; index < variables.size(); ++index)
      other[index] = start[variables[index]];
    if (core.evaluate(other) < core.evaluate(best))
      best = other;
  }
  improve(core, bound, best, random, work);

  for (size_t index = 0; index < variables.size(); ++index)
    choices[variables[index]] = best[index];
  elimination.complete(choices);
  return {bound < ceiling ? bound : forbidden, std::move(choices)};
}

/// The choices of `domain` that are not ruled out; at most `limit`, by regret.
static std::vector<Choice> keepBest(std::span<const Choice> domain,
                                    std::span<const double> regrets,
                                    size_t limit) {
  std::vector<Choice> kept;
  for (Choice index = 0; index < domain.size(); ++index)
    if (regrets[index] < forbidden)
      kept.push_back(index);
  if (kept.size() > limit) {
    std::ranges::sort(kept, {}, [&](Choice index) {
      return std::pair(regrets[index], index);
    });
    kept.resize(limit);
    std::ranges::sort(kept);
  }
  for (Choice &choice : kept)
    choice = domain[choice];
  return kept;
}

/// The position of `choice` in the sorted `list`, which gains it if need be.
static Choice include(std::vector<Choice> &list, Choice choice) {
  auto place = std::ranges::lower_bound(list, choice);
  if (place == list.end() || *place != choice)
    place = list.insert(place, choice);
  return place - list.begin();
}

Relaxation
meshwright::solver::relax(const Problem &problem, Domains &domains,
                          std::span<const double> usagePrices, double cutoff,
                          const Assignment &start,
                          std::shared_ptr<const SavedMessages> &saved,
                          std::minstd_rand &random, Work &work) {
  Network network = Network::build(problem, domains, usagePrices, work);
  MessagePassing messages(network, work);
  if (saved)
    messages.resume(*saved, domains);
  double bound = messages.run(cutoff, maxRounds);
  if (bound >= cutoff)
    return {bound, {}};
  saved = std::make_shared<SavedMessages>(messages.save(domains));

  std::vector<Assignment> starts = {messages.decode()};
  bool isSolved = network.evaluate(starts[0]) <= bound * (1 + tolerance);
  if (!start.empty())
    starts.push_back(start);
  Domains shortlists;
  bool isComplete = true;
  for (Variable variable = 0; variable < domains.size(); ++variable) {
    std::vector<Choice> &domain = domains[variable];
    std::span<const double> regrets = messages.getRegrets(variable);
    starts[0][variable] = domain[starts[0][variable]];
    shortlists.push_back(keepBest(domain, regrets, maxShortlist));
    domain = keepBest(domain, regrets, domain.size());
    isComplete &= domain.size() <= maxShortlist;
    for (Assignment &choices : starts) {
      if (!std::ranges::binary_search(domain, choices[variable]))
        choices[variable] = starts[0][variable];
      include(shortlists.back(), choices[variable]);
    }
  }
  if (isSolved)
    return {bound, std::move(starts[0])};

  for (Assignment &choices : starts)
    for (Variable variable = 0; variable < domains.size(); ++variable)
      choices[variable] = include(shortlists[variable], choices[variable]);
  network = {};
  Relaxation result =
      solveByCore(Network::build(problem, shortlists, usagePrices, work),
                  starts, random, work);
  for (Variable variable = 0; variable < domains.size(); ++variable)
    result.choices[variable] = shortlists[variable][result.choices[variable]];
  result.bound = isComplete ? std::max(bound, result.bound) : bound;
  if (result.bound >= cutoff)
    result.choices.clear();
  return result;
}
