//===- Player.cpp - Times a pipeline schedule -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Schedules/Player.h"
#include "Walk.h"

#include <algorithm>
#include <map>

using namespace meshwright;
using namespace meshwright::pipeline;
using enum ActionKind;

static double getSeconds(ActionKind kind, const StageCost &cost) {
  switch (kind) {
  case Forward:
    return cost.forward;
  case InputGradient:
    return cost.inputGradient;
  case WeightGradient:
    return cost.weightGradient;
  default:
    return cost.inputGradient + cost.weightGradient;
  }
}

double pipeline::getPeakBytes(std::span<const Action> actions,
                              std::span<const StageCost> costs) {
  double held = 0, peak = 0;
  for (const Action &action : actions) {
    const StageCost &cost = costs[action.stage];
    double before = held;
    if (action.kind == Forward)
      held += cost.savedBytes;
    else if (action.kind == Backward)
      held -= cost.savedBytes;
    else if (action.kind == InputGradient)
      held += cost.weightSavedBytes - cost.savedBytes;
    else
      held -= cost.weightSavedBytes;
    peak = std::max(peak, std::max(before, held) + cost.transientBytes);
  }
  return peak;
}

/// Fills in each rank's actions, from the time `end` at which it is free.
static void playActions(const Schedule &schedule,
                        std::span<const StageCost> costs,
                        std::vector<RankTimeline> &ranks) {
  ActionTable<double> arrivals(schedule);
  // For each rank, when the way to each other rank is free.
  std::vector<std::map<int32_t, double>> links(ranks.size());
  walk(schedule, [&](int32_t rank, std::span<const Action> unit) {
    RankTimeline &timeline = ranks[rank];
    double &now = timeline.end;
    for (const Action &action : unit)
      now = std::max(now, arrivals[action]);
    for (const Action &action : unit) {
      double seconds = getSeconds(action.kind, costs[action.stage]);
      timeline.actions.push_back({action, now, now + seconds});
      timeline.busy += seconds;
      now += seconds;
    }
    for (const Action &action : unit) {
      std::optional<Action> reader = getRemoteNeighbour(schedule, action, 1);
      if (!reader)
        continue;
      double &link = links[rank][schedule.getRankOf(reader->stage)];
      link = std::max(link, now) +
             costs[std::min(action.stage, reader->stage)].transfer;
      arrivals[*reader] = link;
    }
  });
}

Playback pipeline::play(const Schedule &schedule,
                        std::span<const StageCost> costs) {
  assert(std::ssize(costs) == schedule.getNumStages() && "a cost a stage");
  std::vector<StageCost> sums(schedule.getNumRanks());
  for (int32_t stage = 0; stage < schedule.getNumStages(); ++stage) {
    StageCost &sum = sums[schedule.getRankOf(stage)];
    sum.before += costs[stage].before;
    sum.after += costs[stage].after;
    sum.residentBytes += costs[stage].residentBytes;
  }

  Playback playback;
  for (int32_t rank = 0; rank < schedule.getNumRanks(); ++rank) {
    std::span<const Action> actions = schedule.getActions(rank);
    RankTimeline &timeline = playback.ranks.emplace_back();
    timeline.actions.reserve(actions.size());
    timeline.end = timeline.busy = sums[rank].before;
    timeline.peakBytes =
        sums[rank].residentBytes + getPeakBytes(actions, costs);
  }
  playActions(schedule, costs, playback.ranks);

  double busy = 0;
  for (int32_t rank = 0; rank < schedule.getNumRanks(); ++rank) {
    RankTimeline &timeline = playback.ranks[rank];
    timeline.end += sums[rank].after;
    timeline.busy += sums[rank].after;
    busy += timeline.busy;
    double latestStart = timeline.actions.front().start - sums[rank].before;
    playback.seconds = std::max(playback.seconds, timeline.end);
    playback.staggeredSeconds =
        std::max(playback.staggeredSeconds, timeline.end - latestStart);
  }
  if (playback.seconds > 0)
    playback.bubble =
        std::max(0.0, 1 - (busy / schedule.getNumRanks() / playback.seconds));
  return playback;
}
