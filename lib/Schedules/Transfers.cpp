//===- Transfers.cpp - One global order of sends and receives -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The schedule is played once, and a transfer's time is when its data is made.
// Both of its ranks list it by that time, before the action that is running
// then, and the transfers of one time are a group.
//
// Take the earliest time whose transfers are not done. On every rank that has
// some, all earlier groups are done, and with them the actions between. So all
// have started theirs, and those finish together. That holds however long the
// actions really take, and even if a group only moves once all its partners are
// there, as NCCL may have it.
//
//===----------------------------------------------------------------------===//

#include "Walk.h"
#include "meshwright/Schedules/Player.h"

#include <algorithm>
#include <limits>
#include <tuple>

using namespace meshwright;
using namespace meshwright::pipeline;
using enum ActionKind;

namespace {
struct TimedTransfer {
  Action action;
  double time;
};
} // namespace

/// The times of the passes alone. None is zero, so that no two actions of a
/// rank end together.
static std::vector<StageCost> getClock(const Schedule &schedule,
                                       std::span<const StageCost> costs) {
  constexpr double shortest = 1e-6;
  double longest = 0;
  for (const StageCost &cost : costs)
    longest = std::max(
        {longest, cost.forward, cost.inputGradient, cost.weightGradient});
  std::vector<StageCost> clock(schedule.getNumStages());
  for (size_t stage = 0; stage < clock.size(); ++stage)
    for (auto pass : {&StageCost::forward, &StageCost::inputGradient,
                      &StageCost::weightGradient})
      clock[stage].*pass =
          longest > 0 ? std::max(shortest, costs[stage].*pass / longest) : 1;
  return clock;
}

/// Each rank's transfers, by their time.
static std::vector<std::vector<TimedTransfer>>
listTransfers(const Schedule &schedule, const Playback &playback) {
  std::vector<std::vector<TimedTransfer>> transfers(schedule.getNumRanks());
  for (int32_t rank = 0; rank < schedule.getNumRanks(); ++rank) {
    const std::vector<TimedAction> &actions = playback.ranks[rank].actions;
    for (size_t i = 0; i < actions.size(); ++i) {
      const Action &action = actions[i].action;
      std::optional<Action> reader = getRemoteNeighbour(schedule, action, 1);
      if (!reader)
        continue;
      double time = actions[action.joinsNext ? i + 1 : i].end;
      bool isForward = action.kind == Forward;
      transfers[rank].push_back({{isForward ? SendForward : SendBackward,
                                  action.stage, action.microbatch},
                                 time});
      transfers[schedule.getRankOf(reader->stage)].push_back(
          {{isForward ? ReceiveForward : ReceiveBackward, reader->stage,
            action.microbatch},
           time});
    }
  }
  for (std::vector<TimedTransfer> &list : transfers)
    std::ranges::sort(list, {}, [](const TimedTransfer &transfer) {
      // Between two ranks, only an overlapping pair sends twice at one time.
      return std::tuple(transfer.time, transfer.action.kind,
                        transfer.action.stage);
    });
  return transfers;
}

static ActionList merge(std::span<const TimedAction> actions,
                        std::span<const TimedTransfer> transfers) {
  ActionList merged;
  merged.reserve(actions.size() + transfers.size());
  auto next = transfers.begin();
  auto addUntil = [&](double end) {
    for (; next != transfers.end() && next->time < end; ++next)
      merged.emplace_back(next->action).joinsNext =
          next + 1 != transfers.end() && next[1].time == next->time;
  };
  for (size_t first = 0, last = 0; first < actions.size(); first = ++last) {
    last += actions[first].action.joinsNext;
    addUntil(actions[last].end);
    for (size_t i = first; i <= last; ++i)
      merged.push_back(actions[i].action);
  }
  addUntil(std::numeric_limits<double>::infinity());
  return merged;
}

std::vector<ActionList>
pipeline::addTransfers(const Schedule &schedule,
                       std::span<const StageCost> costs) {
  Playback playback = play(schedule, getClock(schedule, costs));
  std::vector<std::vector<TimedTransfer>> transfers =
      listTransfers(schedule, playback);
  std::vector<ActionList> ranks(schedule.getNumRanks());
  for (size_t rank = 0; rank < ranks.size(); ++rank)
    ranks[rank] = merge(playback.ranks[rank].actions, transfers[rank]);
  return ranks;
}
