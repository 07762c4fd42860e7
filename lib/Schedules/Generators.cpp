//===- Generators.cpp - The schedules that have names ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// GPipe is from Huang et al. (2019), 1F1B and its interleaved form from
// Narayanan et al. (2021), the zero-bubble schedules from Qi et al. (2024), and
// DualPipeV from DeepSeek's DualPipe. Each takes any number of micro-batches.
//
//===----------------------------------------------------------------------===//

#include "Walk.h"
#include "meshwright/Schedules/Schedule.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>

using namespace meshwright;
using namespace meshwright::pipeline;
using enum ActionKind;

namespace {
/// The rank that a generator is asked for, and the sizes of the pipeline.
struct Place {
  int32_t rank, numRanks, numMicrobatches, numChunks;

  int32_t countLaterRanks() const { return numRanks - 1 - rank; }
};

/// Builds a list in which each pass of a stage takes the micro-batches in turn.
/// A pass that has taken them all adds nothing, so a pattern may run past the
/// end, as it does when the micro-batches are too few to fill the pipeline.
class ListBuilder {
public:
  explicit ListBuilder(const Place &place)
      : numMicrobatches(place.numMicrobatches) {}

  void forward(int32_t stage) { add(Forward, stage, forwards[stage]++); }
  void backward(int32_t stage) { add(Backward, stage, backwards[stage]++); }

  /// Leaves the weight gradient for later.
  void inputGradient(int32_t stage) {
    deferred.push_back({WeightGradient, stage, backwards[stage]});
    add(InputGradient, stage, backwards[stage]++);
  }

  /// Runs the oldest weight gradient that was left, if more than `kept` were.
  void weightGradient(size_t kept = 0) {
    if (deferred.size() <= kept)
      return;
    add(WeightGradient, deferred.front().stage, deferred.front().microbatch);
    deferred.pop_front();
  }

  void splitBackward(int32_t stage) {
    inputGradient(stage);
    weightGradient();
  }

  void overlap(int32_t forwardStage, int32_t backwardStage) {
    size_t first = actions.size();
    forward(forwardStage);
    backward(backwardStage);
    if (actions.size() == first + 2)
      actions[first].joinsNext = true;
  }

  ActionList finish() {
    while (!deferred.empty())
      weightGradient();
    return std::move(actions);
  }

private:
  void add(ActionKind kind, int32_t stage, int32_t microbatch) {
    if (microbatch < numMicrobatches)
      actions.push_back({kind, stage, microbatch});
  }

  int32_t numMicrobatches;
  std::map<int32_t, int32_t> forwards, backwards;
  std::deque<Action> deferred;
  ActionList actions;
};
} // namespace

template <typename Body>
static void repeat(int32_t times, Body body) {
  for (int32_t i = 0; i < times; ++i)
    body();
}

/// Runs `lead` forward passes, and then a forward and a backward one in turn.
/// With `delay`, that many weight gradients trail their input gradients.
static ActionList alternate(const Place &place, int32_t lead,
                            std::optional<size_t> delay = {}) {
  ListBuilder list(place);
  repeat(lead, [&] { list.forward(place.rank); });
  repeat(place.numMicrobatches, [&] {
    list.forward(place.rank);
    if (!delay)
      return list.backward(place.rank);
    list.inputGradient(place.rank);
    list.weightGradient(*delay);
  });
  return list.finish();
}

static ActionList generateGPipe(const Place &place) {
  return alternate(place, place.numMicrobatches);
}

static ActionList generate1F1B(const Place &place) {
  return alternate(place, place.countLaterRanks());
}

static ActionList generateZbH1(const Place &place) {
  return alternate(place, place.countLaterRanks(), place.rank);
}

static ActionList generateZbH2(const Place &place) {
  return alternate(place, 2 * place.countLaterRanks(), 2 * place.rank);
}

/// Micro-batches pass through the chunks in rounds. Where the ranks do not
/// divide them the rounds are longer, since a short one would block.
static ActionList generateInterleaved(const Place &place) {
  auto [rank, numRanks, numMicrobatches, numChunks] = place;
  int32_t numRounds = std::max(1, numMicrobatches / numRanks);
  auto getLength = [&](int32_t round) {
    return (place.numMicrobatches + numRounds - 1 - round) / numRounds;
  };
  std::vector<int32_t> chunks;
  for (int32_t round = 0; round < numRounds; ++round)
    for (int32_t chunk = 0; chunk < numChunks; ++chunk)
      chunks.insert(chunks.end(), getLength(round), chunk);

  size_t lead =
      (2 * place.countLaterRanks()) + ((numChunks - 1) * getLength(0));
  ListBuilder list(place);
  for (size_t i = 0; i < lead + chunks.size(); ++i) {
    if (i < chunks.size())
      list.forward((chunks[i] * numRanks) + rank);
    if (i >= lead)
      list.backward(((numChunks - 1 - chunks[i - lead]) * numRanks) + rank);
  }
  return list.finish();
}

/// A rank's two stages in a V: one on the way down, and one on the way up.
static std::pair<int32_t, int32_t> getStagesOfV(const Place &place) {
  return {place.rank, place.numRanks + place.countLaterRanks()};
}

/// Both V schedules start alike: forward passes on the way down until the first
/// comes up again, and then one of each in turn until the first backward pass.
static void fillV(const Place &place, ListBuilder &list) {
  auto [down, up] = getStagesOfV(place);
  repeat(2 * place.countLaterRanks(), [&] { list.forward(down); });
  repeat(place.rank + 1, [&] {
    list.forward(down);
    list.forward(up);
  });
  repeat(place.countLaterRanks(), [&] {
    list.splitBackward(up);
    list.forward(up);
  });
}

static ActionList generateZbV(const Place &place) {
  auto [down, up] = getStagesOfV(place);
  int32_t filled = std::max(place.numMicrobatches, (2 * place.numRanks) - 1);
  ListBuilder list(place);
  fillV(place, list);
  list.splitBackward(up);
  repeat(filled - place.numRanks, [&] {
    list.forward(down);
    list.splitBackward(down);
    list.forward(up);
    list.splitBackward(up);
  });
  repeat(place.rank, [&] {
    list.inputGradient(down);
    list.inputGradient(up);
  });
  repeat(place.countLaterRanks() + 1, [&] { list.splitBackward(down); });
  return list.finish();
}

static ActionList generateDualPipeV(const Place &place) {
  auto [down, up] = getStagesOfV(place);
  int32_t filled = std::max(place.numMicrobatches, 2 * place.numRanks);
  ListBuilder list(place);
  fillV(place, list);
  for (int32_t i = 0; i < filled - place.numRanks; ++i) {
    // At the tip of the V, the first backward pass need not wait for its pair.
    if (i == 0 && place.countLaterRanks() == 0) {
      list.forward(down);
      list.backward(up);
    } else {
      list.overlap(down, up);
    }
    list.overlap(up, down);
  }
  // While the pipeline drains, the later half leave their weight gradients.
  for (int32_t i = 0; i < 2 * (place.rank + 1); ++i) {
    int32_t stage = i % 2 == 0 ? up : down;
    if (i <= place.rank)
      list.backward(stage);
    else
      list.inputGradient(stage);
  }
  repeat(place.countLaterRanks(), [&] {
    list.weightGradient();
    list.inputGradient(down);
  });
  return list.finish();
}

namespace {
struct Generator {
  std::string_view name;
  ActionList (*generate)(const Place &);
  int32_t numChunks;
  bool takesAnyChunks = false;
};
} // namespace

static constexpr std::array generators = {
    Generator{"gpipe", generateGPipe, 1},
    Generator{"1f1b", generate1F1B, 1},
    Generator{"interleaved", generateInterleaved, 2, true},
    Generator{"zb-h1", generateZbH1, 1},
    Generator{"zb-h2", generateZbH2, 1},
    Generator{"zb-v", generateZbV, 2},
    Generator{"dualpipe-v", generateDualPipeV, 2}};

std::vector<std::string_view> Schedule::getNames() {
  std::vector<std::string_view> names(generators.size());
  std::ranges::transform(generators, names.begin(), &Generator::name);
  return names;
}

Result<Schedule> Schedule::generate(std::string_view name, int64_t numRanks,
                                    int64_t numMicrobatches,
                                    std::optional<int64_t> numChunks) {
  const auto *generator = std::ranges::find(generators, name, &Generator::name);
  if (generator == generators.end()) {
    std::string known;
    for (std::string_view other : getNames())
      known += (known.empty() ? "" : ", ") + std::string(other);
    return Error{"'" + std::string(name) + "' is none of the schedules " +
                 known};
  }
  int64_t chunks = numChunks.value_or(generator->numChunks);
  if (numRanks < 1 || numMicrobatches < 1 || chunks < 1)
    return Error{"a schedule needs at least one rank, micro-batch and chunk"};
  if (chunks != generator->numChunks && !generator->takesAnyChunks)
    return Error{"the schedule '" + std::string(name) + "' has " +
                 (generator->numChunks == 1 ? "one chunk" : "two chunks") +
                 " on each rank, not " + std::to_string(chunks)};
  // A pattern takes as long to build as if it filled the pipeline.
  if (std::max(numMicrobatches, numRanks) >
      maxForwardPasses / numRanks / chunks)
    return Error{"the schedule has too many stages and micro-batches"};

  std::vector<ActionList> ranks(numRanks);
  for (int32_t rank = 0; rank < numRanks; ++rank)
    ranks[rank] = generator->generate({rank, static_cast<int32_t>(numRanks),
                                       static_cast<int32_t>(numMicrobatches),
                                       static_cast<int32_t>(chunks)});
  return get(std::move(ranks));
}
