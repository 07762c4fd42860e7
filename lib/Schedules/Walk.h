//===- Walk.h - Runs a schedule's actions in order --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SCHEDULES_WALK_H
#define MESHWRIGHT_LIB_SCHEDULES_WALK_H

#include "meshwright/Schedules/Schedule.h"

#include <numeric>

namespace meshwright::pipeline {

/// Bounds the memory that a mistyped number can take.
constexpr int64_t maxForwardPasses = int64_t(1) << 24;

/// A value for each pass of each stage and micro-batch. A full backward pass
/// shares that of the input gradient.
template <typename T>
class ActionTable {
public:
  explicit ActionTable(const Schedule &schedule)
      : numMicrobatches(schedule.getNumMicrobatches()),
        values(numPasses * numMicrobatches * schedule.getNumStages()) {}

  T &operator[](const Action &action) {
    ActionKind pass = action.kind == ActionKind::Backward
                          ? ActionKind::InputGradient
                          : action.kind;
    size_t row = (numPasses * action.stage) + static_cast<size_t>(pass);
    return values[(row * numMicrobatches) + action.microbatch];
  }

private:
  static constexpr size_t numPasses = 3;
  size_t numMicrobatches;
  std::vector<T> values;
};

/// The same pass of the stage `distance` further along the way that its data
/// takes, if there is one.
inline std::optional<Action> getNeighbour(const Schedule &schedule,
                                          Action action, int32_t distance) {
  action.stage += action.kind == ActionKind::Forward ? distance : -distance;
  if (action.kind == ActionKind::WeightGradient || action.stage < 0 ||
      action.stage >= schedule.getNumStages())
    return std::nullopt;
  return action;
}

/// As `getNeighbour`, but only if another rank runs it.
inline std::optional<Action> getRemoteNeighbour(const Schedule &schedule,
                                                const Action &action,
                                                int32_t distance) {
  std::optional<Action> other = getNeighbour(schedule, action, distance);
  if (other &&
      schedule.getRankOf(other->stage) == schedule.getRankOf(action.stage))
    return std::nullopt;
  return other;
}

/// The action at `position`, with the one that overlaps with it.
inline std::span<const Action> getUnit(std::span<const Action> actions,
                                       size_t position) {
  return actions.subspan(position, actions[position].joinsNext ? 2 : 1);
}

/// An action that cannot start, and the one on another rank that it needs.
struct Wait {
  Action action, needed;
};

/// Calls `visit(rank, unit)` for each rank's units in turn, and for each after
/// those that send to it. Returns, for each rank, what it waits for in vain.
template <typename Visitor>
std::vector<std::optional<Wait>> walk(const Schedule &schedule, Visitor visit) {
  ActionTable<uint8_t> isDone(schedule);
  auto findWait = [&](std::span<const Action> unit) -> std::optional<Wait> {
    for (const Action &action : unit) {
      std::optional<Action> needed = getRemoteNeighbour(schedule, action, -1);
      if (needed && !isDone[*needed])
        return Wait{action, *needed};
    }
    return std::nullopt;
  };

  std::vector<std::optional<Wait>> waits(schedule.getNumRanks());
  std::vector<size_t> positions(waits.size());
  std::vector<int32_t> ready(waits.size());
  std::iota(ready.begin(), ready.end(), 0);
  auto finish = [&](const Action &action) {
    isDone[action] = true;
    std::optional<Action> reader = getRemoteNeighbour(schedule, action, 1);
    if (!reader)
      return;
    int32_t rank = schedule.getRankOf(reader->stage);
    std::optional<Wait> &wait = waits[rank];
    if (wait && isDone[wait->needed]) {
      wait.reset();
      ready.push_back(rank);
    }
  };

  while (!ready.empty()) {
    int32_t rank = ready.back();
    ready.pop_back();
    std::span<const Action> actions = schedule.getActions(rank);
    for (size_t &position = positions[rank]; position < actions.size();) {
      std::span<const Action> unit = getUnit(actions, position);
      waits[rank] = findWait(unit);
      if (waits[rank])
        break;
      visit(rank, unit);
      for (const Action &action : unit)
        finish(action);
      position += unit.size();
    }
  }
  return waits;
}

} // namespace meshwright::pipeline

#endif // MESHWRIGHT_LIB_SCHEDULES_WALK_H
