//===- Schedules.h - C API of pipeline schedules ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// See meshwright/Schedules for what each thing means. A schedule belongs to its
// creator, needs no context, and never changes. A function that takes `onError`
// gives it the reason before it returns null.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_C_SCHEDULES_H
#define MESHWRIGHT_C_SCHEDULES_H

#include "mlir-c/Support.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct MwSchedule {
  void *ptr;
} MwSchedule;

static inline bool mwScheduleIsNull(MwSchedule schedule) {
  return !schedule.ptr;
}

/// Makes the schedule of that name. `numChunks` counts the stages on each rank,
/// and is 0 for the schedule's own number.
MLIR_CAPI_EXPORTED MwSchedule
mwScheduleCreate(MlirStringRef name, int64_t numRanks, int64_t numMicrobatches,
                 int64_t numChunks, MlirStringCallback onError, void *userData);

/// Reads and verifies a schedule in PyTorch's CSV form.
MLIR_CAPI_EXPORTED MwSchedule mwScheduleCreateParse(MlirStringRef csv,
                                                    MlirStringCallback onError,
                                                    void *userData);

MLIR_CAPI_EXPORTED void mwScheduleDestroy(MwSchedule schedule);

MLIR_CAPI_EXPORTED void mwSchedulePrintCsv(MwSchedule schedule,
                                           MlirStringCallback callback,
                                           void *userData);

MLIR_CAPI_EXPORTED intptr_t mwScheduleGetNumRanks(MwSchedule schedule);
MLIR_CAPI_EXPORTED intptr_t mwScheduleGetNumStages(MwSchedule schedule);
MLIR_CAPI_EXPORTED intptr_t mwScheduleGetNumMicrobatches(MwSchedule schedule);
MLIR_CAPI_EXPORTED intptr_t mwScheduleGetRankOfStage(MwSchedule schedule,
                                                     intptr_t stage);

typedef enum MwActionKind {
  MwActionForward,
  MwActionInputGradient,
  MwActionWeightGradient,
  MwActionBackward,
  MwActionSendForward,
  MwActionReceiveForward,
  MwActionSendBackward,
  MwActionReceiveBackward,
} MwActionKind;

typedef struct MwAction {
  MwActionKind kind;
  int32_t stage, microbatch;
  /// The rank at the other end of a transfer, or -1.
  int32_t peer;
  bool joinsNext;
} MwAction;

/// As `meshwright::pipeline::StageCost`. No number may be negative.
typedef struct MwStageCost {
  double forward, inputGradient, weightGradient, transfer, before, after;
  double residentBytes, savedBytes, weightSavedBytes, transientBytes;
} MwStageCost;

typedef void (*MwActionCallback)(MwAction action, void *userData);

/// Lists the actions of `rank`, with its transfers. `costs` is null or has an
/// entry for each stage, and must be the same for all ranks.
MLIR_CAPI_EXPORTED void mwScheduleWalkActions(MwSchedule schedule,
                                              intptr_t rank,
                                              const MwStageCost *costs,
                                              MwActionCallback callback,
                                              void *userData);

typedef struct MwPlayback {
  double seconds, staggeredSeconds, bubble;
} MwPlayback;

typedef struct MwRankTotals {
  double end, busy, peakBytes;
} MwRankTotals;

typedef void (*MwTimedActionCallback)(MwAction action, double start, double end,
                                      void *userData);

/// Times a step. `costs` has an entry for each stage. Unless they are null,
/// `ranks` gets one for each rank, and `callback` every action of every rank.
MLIR_CAPI_EXPORTED MwPlayback mwSchedulePlay(MwSchedule schedule,
                                             const MwStageCost *costs,
                                             MwRankTotals *ranks,
                                             MwTimedActionCallback callback,
                                             void *userData);

#ifdef __cplusplus
}
#endif

#endif // MESHWRIGHT_C_SCHEDULES_H
