//===- Schedules.cpp - C API of pipeline schedules ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Schedules.h"
#include "meshwright/Schedules/Player.h"
#include "mlir/CAPI/Support.h"
#include "mlir/CAPI/Wrap.h"

using namespace meshwright;
using namespace meshwright::pipeline;

DEFINE_C_API_PTR_METHODS(MwSchedule, Schedule)

static MwSchedule adopt(Result<Schedule> schedule, MlirStringCallback onError,
                        void *userData) {
  if (schedule)
    return wrap(new Schedule(std::move(*schedule)));
  onError(wrap(llvm::StringRef(schedule.getError().message)), userData);
  return {nullptr};
}

MwSchedule mwScheduleCreate(MlirStringRef name, int64_t numRanks,
                            int64_t numMicrobatches, int64_t numChunks,
                            MlirStringCallback onError, void *userData) {
  return adopt(
      Schedule::generate(unwrap(name), numRanks, numMicrobatches,
                         numChunks ? std::optional(numChunks) : std::nullopt),
      onError, userData);
}

MwSchedule mwScheduleCreateParse(MlirStringRef csv, MlirStringCallback onError,
                                 void *userData) {
  return adopt(Schedule::parseCsv(unwrap(csv)), onError, userData);
}

void mwScheduleDestroy(MwSchedule schedule) { delete unwrap(schedule); }

void mwSchedulePrintCsv(MwSchedule schedule, MlirStringCallback callback,
                        void *userData) {
  std::string text = unwrap(schedule)->printCsv();
  callback(wrap(llvm::StringRef(text)), userData);
}

intptr_t mwScheduleGetNumRanks(MwSchedule schedule) {
  return unwrap(schedule)->getNumRanks();
}

intptr_t mwScheduleGetNumStages(MwSchedule schedule) {
  return unwrap(schedule)->getNumStages();
}

intptr_t mwScheduleGetNumMicrobatches(MwSchedule schedule) {
  return unwrap(schedule)->getNumMicrobatches();
}

intptr_t mwScheduleGetRankOfStage(MwSchedule schedule, intptr_t stage) {
  return unwrap(schedule)->getRankOf(static_cast<int32_t>(stage));
}

static MwAction wrap(const Action &action, const Schedule &schedule) {
  static_assert(MwActionReceiveBackward ==
                static_cast<int>(ActionKind::ReceiveBackward));
  return {static_cast<MwActionKind>(action.kind), action.stage,
          action.microbatch,
          action.isTransfer() ? schedule.getRankOf(action.getPeerStage()) : -1,
          action.joinsNext};
}

static std::vector<StageCost> unwrap(const MwStageCost *costs,
                                     const Schedule &schedule) {
  std::vector<StageCost> list;
  for (const MwStageCost &cost :
       std::span(costs, costs ? schedule.getNumStages() : 0))
    list.push_back({cost.forward, cost.inputGradient, cost.weightGradient,
                    cost.transfer, cost.before, cost.after, cost.residentBytes,
                    cost.savedBytes, cost.weightSavedBytes,
                    cost.transientBytes});
  return list;
}

void mwScheduleWalkActions(MwSchedule handle, intptr_t rank,
                           const MwStageCost *costs, MwActionCallback callback,
                           void *userData) {
  const Schedule &schedule = *unwrap(handle);
  std::vector<ActionList> ranks =
      addTransfers(schedule, unwrap(costs, schedule));
  for (const Action &action : ranks[rank])
    callback(wrap(action, schedule), userData);
}

MwPlayback mwSchedulePlay(MwSchedule handle, const MwStageCost *costs,
                          MwRankTotals *ranks, MwTimedActionCallback callback,
                          void *userData) {
  const Schedule &schedule = *unwrap(handle);
  Playback playback = play(schedule, unwrap(costs, schedule));
  for (auto [rank, timeline] : llvm::enumerate(playback.ranks)) {
    if (ranks)
      ranks[rank] = {timeline.end, timeline.busy, timeline.peakBytes};
    if (callback)
      for (const auto &[action, start, end] : timeline.actions)
        callback(wrap(action, schedule), start, end, userData);
  }
  return {playback.seconds, playback.staggeredSeconds, playback.bubble};
}
