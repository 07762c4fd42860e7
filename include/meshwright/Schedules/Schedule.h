//===- Schedule.h - Pipeline schedules as data ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A schedule lists, for each rank, the passes that it runs and their order.
// This is 1F1B for two ranks and three micro-batches, where 1B2 is the backward
// pass of stage 1 for micro-batch 2:
//
//   rank 0:  0F0 0F1 0B0 0F2 0B1 0B2
//   rank 1:  1F0 1B0 1F1 1B1 1F2 1B2
//
// A forward pass needs that of the stage before, and a backward pass that of
// the stage after. Player.h times a schedule, and adds its sends and receives.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_SCHEDULES_SCHEDULE_H
#define MESHWRIGHT_SCHEDULES_SCHEDULE_H

#include "meshwright/Sharding/Result.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace meshwright::pipeline {

enum class ActionKind : uint8_t {
  Forward,
  InputGradient,
  WeightGradient,
  /// Both gradients at once.
  Backward,
  // A schedule lists no transfers; `addTransfers` derives them.
  SendForward,
  ReceiveForward,
  SendBackward,
  ReceiveBackward,
};

struct Action {
  ActionKind kind;
  /// For a transfer, the stage on this rank.
  int32_t stage;
  int32_t microbatch;
  /// Whether this action and the next start together: transfers in one group,
  /// or a forward and a backward pass that overlap.
  bool joinsNext = false;

  bool isTransfer() const { return kind >= ActionKind::SendForward; }
  bool isSend() const {
    return kind == ActionKind::SendForward || kind == ActionKind::SendBackward;
  }
  /// The stage at the other end of a transfer.
  int32_t getPeerStage() const;

  /// As PyTorch spells it: "3F0", or "3SEND_F0".
  std::string str() const;

  bool operator==(const Action &) const = default;
};

using ActionList = std::vector<Action>;

/// A schedule that is known to miss no action, and never to block.
class Schedule {
public:
  /// Takes each rank's actions. A stage lives on the rank that runs it. An
  /// error names the rank and the action at fault.
  static Result<Schedule> get(std::vector<ActionList> ranks);

  /// The names that `generate` knows.
  static std::vector<std::string_view> getNames();

  /// `numChunks` is the number of stages on each rank. Only "interleaved"
  /// leaves a choice, and takes two by default.
  static Result<Schedule> generate(std::string_view name, int64_t numRanks,
                                   int64_t numMicrobatches,
                                   std::optional<int64_t> numChunks = {});

  /// Reads PyTorch's CSV, in which a row is a rank. Its cells for transfers and
  /// for FSDP are skipped, since they follow from the others.
  static Result<Schedule> parseCsv(std::string_view text);
  static Result<Schedule> readCsv(const std::string &path);

  /// One of the two: a CSV has a line's end, and a name has none.
  static Result<Schedule> fromText(std::string_view text, int64_t numRanks,
                                   int64_t numStages, int64_t numMicrobatches);

  /// PyTorch's form "compute_only".
  std::string printCsv() const;

  /// The schedule for a program that has no gradients.
  Schedule withoutBackward() const;

  int32_t getNumRanks() const { return static_cast<int32_t>(ranks.size()); }
  int32_t getNumStages() const { return static_cast<int32_t>(homes.size()); }
  int32_t getNumMicrobatches() const { return numMicrobatches; }
  int32_t getRankOf(int32_t stage) const { return homes[stage]; }
  std::span<const Action> getActions(int32_t rank) const { return ranks[rank]; }

  /// Whether `stage` runs an action of this kind.
  bool runs(int32_t stage, ActionKind kind) const;

private:
  Schedule() = default;

  std::vector<ActionList> ranks;
  std::vector<int32_t> homes;
  int32_t numMicrobatches = 0;
};

} // namespace meshwright::pipeline

#endif // MESHWRIGHT_SCHEDULES_SCHEDULE_H
