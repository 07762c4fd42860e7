//===- Balance.cpp - Chooses where stages end -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The candidates are the places where few tensors are live: in a transformer,
// after each attention and each MLP. Dynamic programming finds the cuts with
// the most equal stages that fit. What a step really takes also depends on
// which stages share a rank and on when each starts, so the cuts are then moved
// for as long as the played schedule gets faster.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Stages/Cut/Profile.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;
using pipeline::ActionKind;
using pipeline::Schedule;
using pipeline::StageCost;

static constexpr double never = std::numeric_limits<double>::infinity();

static double getWork(const StageCost &cost) {
  return cost.forward + cost.inputGradient + cost.weightGradient;
}

//===----------------------------------------------------------------------===//
// Candidates
//===----------------------------------------------------------------------===//

/// Between each two products, the cut that the least crosses.
static SmallVector<size_t> findNarrowest(const Profile &profile) {
  auto getWidth = [&](size_t cut) {
    return std::pair(profile.cuts[cut].numCrossing,
                     profile.cuts[cut].before.transfer);
  };
  SmallVector<size_t> narrowest;
  for (size_t cut = 1; cut + 1 < profile.cuts.size(); ++cut) {
    if (narrowest.empty() || profile.cuts[narrowest.back()].numProducts !=
                                 profile.cuts[cut].numProducts)
      narrowest.push_back(cut);
    else if (getWidth(cut) <= getWidth(narrowest.back()))
      narrowest.back() = cut;
  }
  return narrowest;
}

/// Those of `cuts` at which at most `slack` more tensors cross than anywhere in
/// the layer before, or in the one after. What skips all of that does not
/// count.
static SmallVector<size_t> findWaists(const Profile &profile,
                                      ArrayRef<size_t> cuts, int64_t slack) {
  constexpr size_t productsPerLayer = 12;
  auto isNarrowest = [&](size_t cut, ArrayRef<size_t> others) {
    return !others.empty() && llvm::all_of(others, [&](size_t other) {
      return profile.cuts[cut].numCrossing <=
             profile.cuts[other].numCrossing + slack;
    });
  };
  // Before the first product and after the last, next to nothing is live.
  SmallVector<size_t> waists;
  for (auto [index, cut] : llvm::enumerate(cuts)) {
    ArrayRef<size_t> before = cuts.take_front(index);
    ArrayRef<size_t> after = cuts.drop_front(index + 1);
    if (isNarrowest(
            cut,
            before.drop_front(!before.empty()).take_back(productsPerLayer)) ||
        isNarrowest(
            cut, after.drop_back(!after.empty()).take_front(productsPerLayer)))
      waists.push_back(cut);
  }
  return waists;
}

/// The cuts worth weighing, with the two ends.
static SmallVector<size_t> findCandidates(const Profile &profile,
                                          size_t numStages) {
  constexpr int64_t maxSlack = 16;
  constexpr size_t maxAnywhere = 512;
  size_t end = profile.cuts.size() - 1;
  SmallVector<size_t> narrowest = findNarrowest(profile), cuts;
  for (int64_t slack = 0; slack <= maxSlack && cuts.size() < numStages; ++slack)
    cuts = findWaists(profile, narrowest, slack);
  if (cuts.size() + 1 < numStages)
    for (size_t cut = 1; cut < end; cut += 1 + end / (maxAnywhere + numStages))
      cuts.push_back(cut);
  llvm::erase_if(cuts,
                 [&](size_t cut) { return !profile.cuts[cut].isPossible(); });
  cuts.append({0, end});
  llvm::append_range(cuts, profile.pinned);
  llvm::sort(cuts);
  cuts.erase(llvm::unique(cuts), cuts.end());
  return cuts;
}

//===----------------------------------------------------------------------===//
// The choice
//===----------------------------------------------------------------------===//

/// The micro-batches that each stage holds when its rank holds most.
static SmallVector<double> countInFlight(const Schedule &schedule) {
  SmallVector<double> most(schedule.getNumStages()), held(most);
  for (int32_t rank : llvm::seq(schedule.getNumRanks())) {
    int64_t total = 0, peak = 0;
    for (const pipeline::Action &action : schedule.getActions(rank)) {
      if (action.kind == ActionKind::InputGradient)
        continue;
      int64_t change = action.kind == ActionKind::Forward ? 1 : -1;
      held[action.stage] += static_cast<double>(change);
      if ((total += change) <= peak)
        continue;
      peak = total;
      for (int32_t stage : llvm::seq(schedule.getNumStages()))
        if (schedule.getRankOf(stage) == rank)
          most[stage] = held[stage];
    }
  }
  return most;
}

namespace {
class Balancer {
public:
  Balancer(const Profile &profile, const StageSettings &settings,
           bool hasBackward);

  SmallVector<size_t> run();

private:
  /// Where each stage begins, and the end, as numbers of candidates.
  using Choice = SmallVector<size_t>;
  /// The bytes that do not fit, the step's time, and how unequal the stages
  /// are.
  using Score = std::tuple<double, double, double>;

  StageCost getCost(size_t begin, size_t end) const {
    return profile.getCost(candidates[begin], candidates[end]);
  }
  double getBytes(const StageCost &cost, size_t stage) const {
    return cost.residentBytes + (cost.savedBytes * inFlight[stage]);
  }
  bool isAllowed(size_t begin, size_t end) const;
  double getBurden(size_t begin, size_t end, size_t stage) const;
  Choice equalize() const;
  std::optional<Score> evaluate(const Choice &choice) const;
  Score refine(Choice &choice) const;

  const Profile &profile;
  const StageSettings &settings;
  size_t numStages;
  SmallVector<size_t> candidates;
  SmallVector<double> inFlight;
  double memoryLimit;
  /// With few micro-batches: the others only repeat its steady state.
  std::optional<Schedule> sample;
};
} // namespace

Balancer::Balancer(const Profile &profile, const StageSettings &settings,
                   bool hasBackward)
    : profile(profile), settings(settings), numStages(settings.numStages),
      candidates(findCandidates(profile, numStages)),
      inFlight(countInFlight(*settings.getSchedule())),
      memoryLimit(profile.memoryLimit) {
  StageSettings shorter = settings;
  if (!settings.isCustom())
    shorter.numMicrobatches =
        std::min(settings.numMicrobatches, 2 * settings.numRanks);
  sample = std::move(*shorter.makeSchedule());
  if (!hasBackward)
    sample = sample->withoutBackward();
}

bool Balancer::isAllowed(size_t begin, size_t end) const {
  const size_t *pin = llvm::upper_bound(profile.pinned, candidates[begin]);
  return pin == profile.pinned.end() || *pin >= candidates[end];
}

/// Grows so steeply with a stage's time that the slowest decides a sum of
/// these.
double Balancer::getBurden(size_t begin, size_t end, size_t stage) const {
  constexpr double ofEmptyStage = 1e60, ofOverflow = 1e30, steepness = 8;
  if (begin == end)
    return ofEmptyStage;
  StageCost cost = getCost(begin, end);
  double whole = getWork(profile.cuts.back().before) + cost.transfer;
  double share =
      whole > 0 ? (getWork(cost) + cost.transfer) / whole
                : static_cast<double>(candidates[end] - candidates[begin]) /
                      static_cast<double>(candidates.back());
  double room = memoryLimit * static_cast<double>(settings.numRanks) /
                static_cast<double>(numStages);
  return std::pow(share * static_cast<double>(numStages), steepness) +
         (ofOverflow * std::max(0.0, (getBytes(cost, stage) / room) - 1));
}

Balancer::Choice Balancer::equalize() const {
  size_t count = candidates.size();
  std::vector<double> least(count, never);
  std::vector<std::vector<size_t>> begins(numStages,
                                          std::vector<size_t>(count));
  least[0] = 0;
  for (size_t stage : llvm::seq(numStages)) {
    std::vector<double> next(count, never);
    for (size_t begin : llvm::seq(count)) {
      for (size_t end = begin;
           least[begin] < never && end < count && isAllowed(begin, end);
           ++end) {
        double burden = least[begin] + getBurden(begin, end, stage);
        if (burden < next[end])
          std::tie(next[end], begins[stage][end]) = std::pair(burden, begin);
      }
    }
    least = std::move(next);
  }
  Choice choice(numStages + 1, count - 1);
  for (size_t stage = numStages; stage-- > 0;)
    choice[stage] = begins[stage][choice[stage + 1]];
  return choice;
}

std::optional<Balancer::Score> Balancer::evaluate(const Choice &choice) const {
  std::vector<StageCost> costs;
  std::vector<double> work(settings.numRanks), bytes(settings.numRanks);
  double squares = 0;
  for (size_t stage : llvm::seq(numStages)) {
    size_t begin = choice[stage], end = choice[stage + 1];
    if (begin >= end || !isAllowed(begin, end))
      return std::nullopt;
    const StageCost &cost = costs.emplace_back(getCost(begin, end));
    int32_t rank = sample->getRankOf(static_cast<int32_t>(stage));
    work[rank] += getWork(cost);
    bytes[rank] += getBytes(cost, stage);
    squares += getWork(cost) * getWork(cost);
  }
  // A way between two ranks may be what the others wait for.
  double beat = *llvm::max_element(work);
  for (const StageCost &cost : costs)
    beat = std::max(beat, cost.transfer);
  auto numLeft = static_cast<double>(settings.numMicrobatches -
                                     sample->getNumMicrobatches());
  // Rounded, so that equal layers are equal.
  return Score(
      std::max(0.0, *llvm::max_element(bytes) - memoryLimit),
      static_cast<float>(play(*sample, costs).seconds + numLeft * beat),
      static_cast<float>(squares));
}

/// Moves runs of cuts by one candidate while the played step gets shorter.
Balancer::Score Balancer::refine(Choice &choice) const {
  constexpr int64_t maxPlayedPasses = 4'000'000;
  int64_t numPlays =
      maxPlayedPasses / sample->getNumStages() / sample->getNumMicrobatches();
  std::optional<Score> best = evaluate(choice);
  if (!best)
    return {0, 0, 0};
  auto tryMove = [&](size_t first, size_t length, int step) {
    Choice moved = choice;
    for (size_t &cut : MutableArrayRef(moved).slice(first, length))
      cut += step;
    std::optional<Score> score = evaluate(moved);
    if (!score || *score >= *best)
      return false;
    std::tie(choice, best) = std::pair(moved, score);
    return true;
  };
  for (size_t length = 1; length < numStages && numPlays > 0;) {
    bool hasMoved = false;
    for (size_t first = 1; first + length <= numStages; ++first, numPlays -= 2)
      hasMoved |= tryMove(first, length, -1) || tryMove(first, length, 1);
    length = hasMoved ? 1 : length + 1;
  }
  return *best;
}

SmallVector<size_t> Balancer::run() {
  Choice choice = equalize();
  // If nothing fits, the plan is for a report, or for a larger machine.
  if (std::get<0>(refine(choice)) > 0) {
    memoryLimit = never;
    choice = equalize();
    refine(choice);
  }
  return llvm::map_to_vector(choice,
                             [&](size_t index) { return candidates[index]; });
}

SmallVector<size_t> stages::balance(const Profile &profile,
                                    const StageSettings &settings,
                                    bool hasBackward) {
  return Balancer(profile, settings, hasBackward).run();
}
