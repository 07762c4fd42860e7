//===- Schedule.cpp - Pipeline schedules, and their verifier --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Schedules/Schedule.h"
#include "Walk.h"

#include <algorithm>
#include <utility>

using namespace meshwright;
using namespace meshwright::pipeline;
using enum ActionKind;

int32_t Action::getPeerStage() const {
  assert(isTransfer() && "only a transfer has a peer");
  return kind == SendForward || kind == ReceiveBackward ? stage + 1 : stage - 1;
}

static std::string nameRank(int64_t rank) {
  return "rank " + std::to_string(rank);
}

/// Checks what can be told from one action and the next.
static Status verifyForm(std::span<const Action> actions, int32_t rank) {
  if (actions.empty())
    return Error{nameRank(rank) + " has no actions"};
  for (size_t i = 0; i < actions.size(); ++i) {
    const Action &action = actions[i];
    auto refuse = [&](const char *fault) {
      return Error{nameRank(rank) + " runs " + action.str() + ", " + fault};
    };
    if (action.isTransfer())
      return refuse("but a schedule lists no transfers");
    if (action.stage < 0 || action.microbatch < 0 ||
        (action.stage + int64_t(1)) * (action.microbatch + int64_t(1)) >
            maxForwardPasses)
      return refuse("whose numbers are out of range");
    if (action.joinsNext &&
        (action.kind != Forward || i + 1 == actions.size() ||
         actions[i + 1].kind != Backward))
      return refuse("but only an F and a B after it can overlap");
  }
  return ok();
}

/// The action of the same stage that must come before `action`.
static std::optional<Action> getEarlierPass(Action action) {
  if (action.kind == Forward)
    return std::nullopt;
  action.kind = action.kind == WeightGradient ? InputGradient : Forward;
  return action;
}

/// The actions that a full backward pass stands for, or else `action` itself.
template <typename Visitor>
static void forEachPass(Action action, Visitor visit) {
  visit(action);
  if (action.kind == Backward)
    visit(Action{WeightGradient, action.stage, action.microbatch});
}

namespace {
/// Checks that every pass runs once, after those of its rank that it needs.
class PassVerifier {
public:
  explicit PassVerifier(const Schedule &schedule)
      : schedule(schedule), runners(schedule) {}

  Status verify() {
    Status status = ok();
    for (auto check : {&PassVerifier::record, &PassVerifier::verifyComplete,
                       &PassVerifier::verifyOrder})
      for (int32_t rank = 0; status && rank < schedule.getNumRanks(); ++rank)
        status = (this->*check)(rank);
    return status;
  }

private:
  Status record(int32_t rank);
  Status verifyComplete(int32_t rank);
  Status verifyOrder(int32_t rank);

  const Schedule &schedule;
  /// The action that runs each pass.
  ActionTable<const Action *> runners;
  bool hasBackward = false;
};
} // namespace

Status PassVerifier::record(int32_t rank) {
  for (const Action &action : schedule.getActions(rank)) {
    hasBackward |= action.kind != Forward;
    const Action *earlier = nullptr;
    forEachPass(action, [&](const Action &pass) {
      if (const Action *other = std::exchange(runners[pass], &action))
        earlier = other;
    });
    if (!earlier)
      continue;
    if (earlier->kind == action.kind)
      return Error{nameRank(rank) + " runs " + action.str() + " twice"};
    return Error{nameRank(rank) + " runs both " + earlier->str() + " and " +
                 action.str()};
  }
  return ok();
}

Status PassVerifier::verifyComplete(int32_t rank) {
  for (int32_t stage = 0; stage < schedule.getNumStages(); ++stage) {
    if (schedule.getRankOf(stage) != rank)
      continue;
    for (int32_t batch = 0; batch < schedule.getNumMicrobatches(); ++batch) {
      auto lacks = [&](ActionKind kind) {
        return (kind == Forward || hasBackward) &&
               !runners[{kind, stage, batch}];
      };
      auto refuse = [&](ActionKind kind) {
        return Error{nameRank(rank) + " never runs " +
                     Action{kind, stage, batch}.str()};
      };
      if (lacks(Forward))
        return refuse(Forward);
      if (lacks(InputGradient))
        return refuse(lacks(WeightGradient) ? Backward : InputGradient);
      if (lacks(WeightGradient))
        return refuse(WeightGradient);
    }
  }
  return ok();
}

Status PassVerifier::verifyOrder(int32_t rank) {
  for (const Action &action : schedule.getActions(rank)) {
    for (std::optional<Action> needed :
         {getEarlierPass(action), getNeighbour(schedule, action, -1)}) {
      if (!needed || schedule.getRankOf(needed->stage) != rank)
        continue;
      // Both point into the rank's list.
      if (const Action *runner = runners[*needed]; runner > &action)
        return Error{nameRank(rank) + " runs " + action.str() + " before " +
                     runner->str() + ", which it needs"};
    }
  }
  return ok();
}

/// Names the ranks that wait for each other, if any do.
static Status verifyProgress(const Schedule &schedule) {
  std::vector<std::optional<Wait>> waits =
      walk(schedule, [](int32_t, std::span<const Action>) {});
  std::vector<Wait> chain;
  auto blocked = std::ranges::find_if(
      waits, [](const std::optional<Wait> &wait) { return wait.has_value(); });
  if (blocked == waits.end())
    return ok();
  // Each blocked rank waits for another, so the chain ends in a cycle.
  auto rank = static_cast<int32_t>(blocked - waits.begin());
  while (std::optional<Wait> wait = std::exchange(waits[rank], std::nullopt)) {
    chain.push_back(*wait);
    rank = schedule.getRankOf(wait->needed.stage);
  }
  std::string cycle;
  for (const Wait &wait : chain) {
    int32_t waiter = schedule.getRankOf(wait.action.stage);
    if (cycle.empty() && waiter != rank)
      continue;
    cycle += (cycle.empty() ? "" : ", and ") + nameRank(waiter) + " waits at " +
             wait.action.str() + " for " +
             nameRank(schedule.getRankOf(wait.needed.stage));
  }
  return Error{"the schedule blocks: " + cycle};
}

Result<Schedule> Schedule::get(std::vector<ActionList> ranks) {
  constexpr int32_t nowhere = -1;
  if (ranks.empty())
    return Error{"the schedule has no ranks"};
  Schedule schedule;
  schedule.ranks = std::move(ranks);
  std::vector<int32_t> &homes = schedule.homes;
  for (int32_t rank = 0; rank < schedule.getNumRanks(); ++rank) {
    if (Status form = verifyForm(schedule.getActions(rank), rank); !form)
      return form.getError();
    for (const Action &action : schedule.getActions(rank)) {
      if (action.stage >= schedule.getNumStages())
        homes.resize(action.stage + 1, nowhere);
      int32_t &home = homes[action.stage];
      if (home != nowhere && home != rank)
        return Error{nameRank(rank) + " runs " + action.str() + ", but stage " +
                     std::to_string(action.stage) + " is on " + nameRank(home)};
      home = rank;
      schedule.numMicrobatches =
          std::max(schedule.numMicrobatches, action.microbatch + 1);
    }
  }
  if (auto gap = std::ranges::find(homes, nowhere); gap != homes.end())
    return Error{"no rank runs stage " + std::to_string(gap - homes.begin())};
  if (std::ssize(homes) * schedule.numMicrobatches > maxForwardPasses)
    return Error{"the schedule has too many stages and micro-batches"};

  if (Status passes = PassVerifier(schedule).verify(); !passes)
    return passes.getError();
  if (Status progress = verifyProgress(schedule); !progress)
    return progress.getError();
  return schedule;
}

Result<Schedule> Schedule::fromText(std::string_view text, int64_t numRanks,
                                    int64_t numStages,
                                    int64_t numMicrobatches) {
  Result<Schedule> made =
      text.find('\n') != std::string_view::npos
          ? parseCsv(text)
          : generate(text, numRanks, numMicrobatches,
                     numStages / std::max<int64_t>(numRanks, 1));
  if (made &&
      (made->getNumRanks() != numRanks || made->getNumStages() != numStages ||
       made->getNumMicrobatches() != numMicrobatches))
    return Error{
        "the schedule has other numbers of ranks, stages or micro-batches"};
  return made;
}

Schedule Schedule::withoutBackward() const {
  Schedule forward = *this;
  for (ActionList &actions : forward.ranks) {
    std::erase_if(actions,
                  [](const Action &action) { return action.kind != Forward; });
    for (Action &action : actions)
      action.joinsNext = false;
  }
  return forward;
}

bool Schedule::runs(int32_t stage, ActionKind kind) const {
  return std::ranges::any_of(ranks[homes[stage]], [&](const Action &action) {
    return action.stage == stage && action.kind == kind;
  });
}
