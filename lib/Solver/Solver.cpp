//===- Solver.cpp - Finds a plan and a lower bound ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Solver/Solver.h"
#include "Solver/Crossover.h"
#include "Solver/Prices.h"
#include "Solver/Relaxation.h"

#include <algorithm>
#include <map>

using namespace meshwright::solver;

/// Costs that are this close count as equal.
static constexpr double tolerance = 1e-9;
/// Assignments that are closer than this in cost are not worth parting.
static constexpr double rivalry = 1e-4;

namespace {

/// A part of the search space.
struct Branch {
  Domains domains;
  Prices prices;
  double bound = 0;
  /// From its last relaxation, or from its parent's.
  std::shared_ptr<const SavedMessages> messages = nullptr;
  /// The last relaxed assignments that did and did not fit; possibly empty.
  Assignment fitting = {}, exceeding = {};
  /// The last two that differ in cost. The prices are caught between them.
  Assignment last = {}, rival = {};
};

class Search {
public:
  Search(const Problem &problem, const Options &options);
  Solution run() &&;

private:
  bool isOver() const;
  double getCutoff() const {
    return best.fits() ? best.cost * (1 - tolerance) : forbidden;
  }
  void offer(const Assignment &choices);

  bool dropOversized(Domains &domains);
  bool tighten(Branch &branch, unsigned maxSteps);
  void split(Branch branch);
  void explore(Branch branch, unsigned maxSteps);

  const Problem &problem;
  const Options &options;
  /// For each variable, the usages that depend on it, and its number of terms.
  std::vector<std::vector<size_t>> usagesOf;
  std::vector<size_t> degrees;
  /// A bound above this proves that nothing fits.
  double ceiling;
  std::minstd_rand random;
  bool hasRelaxed = false;
  Solution best;
  /// By bound, and the latest first among equals.
  std::multimap<double, Branch> open;
};

} // namespace

/// More than any assignment costs, unless it is forbidden.
static double getCeiling(const Problem &problem) {
  std::map<const void *, double> largest;
  double total = 0;
  for (const Term &term : problem.costs) {
    auto [entry, isNew] = largest.try_emplace(term.table.get(), 0);
    if (isNew)
      for (double cost : *term.table)
        entry->second = std::max(entry->second, cost < forbidden ? cost : 0);
    total += term.scale * entry->second;
  }
  return total > 0 ? 2 * total : 1;
}

Search::Search(const Problem &problem, const Options &options)
    : problem(problem), options(options), usagesOf(problem.sizes.size()),
      degrees(problem.sizes.size()), ceiling(getCeiling(problem)) {
  for (size_t index = 0; index < problem.usages.size(); ++index) {
    const Term &amount = problem.usages[index].amount;
    usagesOf[amount.first].push_back(index);
    if (!amount.isUnary())
      usagesOf[amount.second].push_back(index);
  }
  for (const Term &term : problem.costs) {
    if (!term.isUnary()) {
      ++degrees[term.first];
      ++degrees[term.second];
    }
  }
}

bool Search::isOver() const {
  if (!hasRelaxed)
    return false;
  if (best.work >= options.maxWork)
    return !best.choices.empty() || best.work / 2 >= options.maxWork;
  return best.work >= options.minWork && best.fits() &&
         best.getGap() <= options.goodGap;
}

void Search::offer(const Assignment &choices) {
  double cost = problem.getCost(choices);
  double load = problem.getLoad(problem.getProfile(choices));
  if (cost < forbidden && std::pair(std::max(load, 1.0), cost) <
                              std::pair(std::max(best.load, 1.0), best.cost))
    std::tie(best.choices, best.cost, best.load) =
        std::tuple(choices, cost, load);
}

/// Drops each choice that does not fit beside the least that all other
/// variables take. Returns false if even those do not fit.
bool Search::dropOversized(Domains &domains) {
  std::vector<double> least = problem.getLeastUsages(domains);
  std::vector<double> room = problem.getProfile(least);
  if (problem.getLoad(room) > 1)
    return false;
  std::ranges::transform(problem.capacities, room, room.begin(), std::minus());
  double leastRoom = room.empty() ? forbidden : std::ranges::min(room);

  for (size_t index = 0; index < least.size(); ++index) {
    const auto &[amount, intervals] = problem.usages[index];
    if (!amount.isUnary() || domains[amount.first].size() == 1)
      continue;
    double most = least[index] + leastRoom;
    auto isOversized = [&](Choice choice) {
      return problem.getValue(amount, choice, 0) > most;
    };
    // Most fit at any time, which spares a walk along their lives.
    if (std::ranges::none_of(domains[amount.first], isOversized))
      continue;
    most = forbidden;
    for (auto [begin, end] : intervals) {
      for (uint32_t time = begin; time < end; ++time)
        most = std::min(most, least[index] + room[time]);
      best.work += end - begin;
    }
    std::erase_if(domains[amount.first], isOversized);
    if (domains[amount.first].empty())
      return false;
  }
  return true;
}

/// Adapts the prices to raise the bound, and offers what turns up on the way.
/// Returns false if the branch holds nothing better than the best.
bool Search::tighten(Branch &branch, unsigned maxSteps) {
  Assignment last = best.choices;
  Prices bestPrices = branch.prices;
  for (unsigned step = 0; step < maxSteps && !isOver(); ++step) {
    std::vector<double> usagePrices = branch.prices.getUsagePrices();
    double credit = branch.prices.getCredit();
    Relaxation relaxed =
        relax(problem, branch.domains, usagePrices, getCutoff() + credit, last,
              branch.messages, random, best.work);
    hasRelaxed = true;
    if (relaxed.choices.empty())
      return false;
    if (relaxed.bound - credit > branch.bound) {
      branch.bound = relaxed.bound - credit;
      bestPrices = branch.prices;
    }

    last = std::move(relaxed.choices);
    double cost = problem.getCost(last);
    if (!branch.last.empty() &&
        std::abs(problem.getCost(branch.last) - cost) > cost * rivalry)
      branch.rival = branch.last;
    branch.last = last;
    std::vector<double> profile = problem.getProfile(last);
    (problem.getLoad(profile) <= 1 ? branch.fitting : branch.exceeding) = last;
    Assignment previous = best.fits() ? best.choices : Assignment();
    offer(last);
    if (!previous.empty())
      offer(crossOver(problem, previous, last, usagePrices, best.work));
    if (!branch.fitting.empty() && !branch.exceeding.empty() &&
        problem.getCost(branch.fitting) < forbidden)
      offer(crossOver(problem, branch.fitting, branch.exceeding, usagePrices,
                      best.work));

    best.bound = std::min({branch.bound, best.cost,
                           open.empty() ? forbidden : open.begin()->first});
    if (options.onProgress)
      options.onProgress(best);
    if (branch.bound >= getCutoff())
      return false;
    if (!branch.prices.update(profile, cost < forbidden ? cost : branch.bound))
      break;
  }
  branch.prices = std::move(bestPrices);
  return true;
}

/// Parts the last two assignments where their memory differs most.
/// Failing that, decides the variable with the most neighbours.
void Search::split(Branch branch) {
  const Assignment &rival = branch.rival.empty() ? best.choices : branch.rival;
  const Assignment &last = branch.last.empty() ? rival : branch.last;
  std::vector<double> usagePrices = branch.prices.getUsagePrices();
  // The priced memory of the variable's own terms, were it to take `choice`.
  auto getWorth = [&](Variable variable, Choice choice) {
    double worth = 0;
    for (size_t index : usagesOf[variable]) {
      const Term &amount = problem.usages[index].amount;
      if (amount.isUnary() && !usagePrices.empty())
        worth += usagePrices[index] * problem.getValue(amount, choice, 0);
    }
    return worth;
  };

  Variable chosen = Term::none;
  std::tuple<double, bool, size_t> bestScore;
  double threshold = 0;
  for (Variable variable = 0; variable < degrees.size(); ++variable) {
    const std::vector<Choice> &domain = branch.domains[variable];
    if (domain.size() == 1)
      continue;
    double low = 0, high = 0;
    bool differs = !rival.empty() && rival[variable] != last[variable] &&
                   std::ranges::binary_search(domain, rival[variable]) &&
                   std::ranges::binary_search(domain, last[variable]);
    if (differs) {
      low = getWorth(variable, rival[variable]);
      high = getWorth(variable, last[variable]);
    }
    std::tuple score(std::abs(high - low), differs, degrees[variable]);
    if (chosen == Term::none || score > bestScore)
      std::tie(chosen, bestScore, threshold) =
          std::tuple(variable, score, std::min(low, high));
  }
  if (chosen == Term::none) {
    Assignment only;
    for (const std::vector<Choice> &domain : branch.domains)
      only.push_back(domain.front());
    return offer(only);
  }

  std::vector<Choice> domain = std::move(branch.domains[chosen]);
  Choice pivot =
      !last.empty() && std::ranges::binary_search(domain, last[chosen])
          ? last[chosen]
          : domain.front();
  branch.prices.loosen();
  for (bool side : {false, true}) {
    Branch half{branch.domains, branch.prices, branch.bound, branch.messages};
    std::ranges::copy_if(
        domain, std::back_inserter(half.domains[chosen]), [&](Choice choice) {
          return side == (std::get<double>(bestScore) > 0
                              ? getWorth(chosen, choice) <= threshold
                              : choice == pivot);
        });
    open.emplace_hint(open.lower_bound(branch.bound), branch.bound,
                      std::move(half));
  }
}

void Search::explore(Branch branch, unsigned maxSteps) {
  if (branch.bound < getCutoff() && dropOversized(branch.domains) &&
      tighten(branch, maxSteps) && branch.bound <= ceiling)
    split(std::move(branch));
}

Solution Search::run() && {
  constexpr unsigned rootSteps = 100, branchSteps = 6, hopelessSteps = 12;
  if (!options.start.empty())
    offer(options.start);
  Branch root{problem.getDomains(), Prices(problem)};
  explore(root, rootSteps);
  while (!open.empty() && !isOver())
    explore(std::move(open.extract(open.begin()).mapped()), branchSteps);
  double bound = open.empty() ? forbidden : open.begin()->first;

  // Nothing fits, but the caller wants to know by how much.
  if (best.choices.empty())
    tighten(root, hopelessSteps);
  best.bound = best.fits() ? std::min(bound, best.cost) : bound;
  return std::move(best);
}

Solution meshwright::solver::solve(const Problem &problem,
                                   const Options &options) {
  return Search(problem, options).run();
}
