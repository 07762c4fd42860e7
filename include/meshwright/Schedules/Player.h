//===- Player.h - Times a pipeline schedule ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SCHEDULES_PLAYER_H
#define MESHWRIGHT_SCHEDULES_PLAYER_H

#include "meshwright/Schedules/Schedule.h"

namespace meshwright::pipeline {

/// What one stage takes on one of its devices. All but `before`, `after` and
/// `residentBytes` are for one micro-batch. Times are in seconds.
struct StageCost {
  double forward = 0;
  double inputGradient = 0;
  double weightGradient = 0;
  /// To the next stage, and as long for the gradient to come back.
  double transfer = 0;
  /// Once a step, such as gathering weights.
  double before = 0;
  /// Once a step, such as reducing gradients and the update.
  double after = 0;

  /// Held throughout the step.
  double residentBytes = 0;
  /// Held from the forward pass until the input gradient ends.
  double savedBytes = 0;
  /// Held from then until the weight gradient ends.
  double weightSavedBytes = 0;
  /// What an action holds while it runs, beyond all those.
  double transientBytes = 0;
};

struct TimedAction {
  Action action;
  double start, end;
};

struct RankTimeline {
  std::vector<TimedAction> actions;
  /// When the work after the micro-batches ends.
  double end = 0;
  /// The time in which the rank waits for no other.
  double busy = 0;
  double peakBytes = 0;
};

struct Playback {
  std::vector<RankTimeline> ranks;
  /// The step's time, if all ranks start it together.
  double seconds = 0;
  /// Its time if a rank may start the next step before others end this one.
  double staggeredSeconds = 0;
  /// The fraction of `seconds` that the average rank waits.
  double bubble = 0;
};

/// Starts each action as soon as its rank is free and its input has arrived.
/// Transfers overlap with computation, but queue on the way between two ranks.
/// `costs` has an entry for each stage.
Playback play(const Schedule &schedule, std::span<const StageCost> costs);

/// The most that one rank's `actions` hold at once, beyond what is resident.
double getPeakBytes(std::span<const Action> actions,
                    std::span<const StageCost> costs);

/// Returns each rank's actions with groups of sends and receives between them.
/// These follow one global order, so the ranks finish even if each waits for a
/// group before it goes on, and every send waits for its receive. Between two
/// ranks, sends and receives come in the same order.
///
/// Ranks do best to wait only before the action that reads what a group
/// receives. Then, with the same `costs`, no group delays another. Without
/// `costs`, all passes count as equally long.
std::vector<ActionList> addTransfers(const Schedule &schedule,
                                     std::span<const StageCost> costs = {});

} // namespace meshwright::pipeline

#endif // MESHWRIGHT_SCHEDULES_PLAYER_H
