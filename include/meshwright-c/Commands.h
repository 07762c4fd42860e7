//===- Commands.h - What a pipeline's lowered code runs ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The code of a rank is a loop over a table of commands, which is why it does
// not grow with the micro-batches. The table knows nothing of devices or NCCL,
// so a host that defines the other `mwrt` functions links
// `Meshwright::Schedules` for this one.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_C_COMMANDS_H
#define MESHWRIGHT_C_COMMANDS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum MwrtCommandKind {
  /// The passes and the transfers of a schedule.
  MwrtForward,
  MwrtInputGradient,
  MwrtWeightGradient,
  MwrtBackward,
  MwrtSendForward,
  MwrtReceiveForward,
  MwrtSendBackward,
  MwrtReceiveBackward,
  /// Frees a message that has been sent.
  MwrtReleaseForward,
  MwrtReleaseBackward,
  /// These three belong to no stage, and count as those of stage 0. The slot of
  /// the last two is one word, for the group's ticket.
  MwrtGroupStart,
  MwrtGroupEnd,
  MwrtGroupWait,
  MwrtNumCommandKinds,
} MwrtCommandKind;

typedef struct MwrtCommand {
  /// `stage * MwrtNumCommandKinds + kind`. It is -1 after the last command.
  int64_t code;
  int64_t microbatch;
  /// Where lowered code keeps what the stage holds for this micro-batch.
  int64_t *slot;
  /// For a pass, that of the stage to which it sends, if this rank has it.
  int64_t *readerSlot;
} MwrtCommand;

/// Returns the commands of `rank` for one step, each slot with `slotWords`
/// words. The other arguments are those of the module's `mw.stages`. The result
/// lasts until the calling thread asks for another, or ends.
const MwrtCommand *mwrtGetCommands(const char *schedule, int64_t numRanks,
                                   int64_t numStages, int64_t numMicrobatches,
                                   int64_t hasBackward, int64_t rank,
                                   int64_t slotWords);

#ifdef __cplusplus
}
#endif

#endif // MESHWRIGHT_C_COMMANDS_H
