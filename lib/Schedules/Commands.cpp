//===- Commands.cpp - What a pipeline's lowered code runs -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Commands.h"
#include "Walk.h"
#include "meshwright/Schedules/Player.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

using namespace meshwright::pipeline;

static_assert(MwrtReceiveBackward ==
              static_cast<int>(ActionKind::ReceiveBackward));

namespace {
class CommandTable {
public:
  CommandTable(const Schedule &schedule, int32_t rank, int64_t slotWords);

  const MwrtCommand *getCommands() const { return commands.data(); }

private:
  struct Group {
    std::span<const Action> transfers;
    int64_t *ticket;
    /// The passes that have been run since it was started.
    int numPasses = 0;
  };

  int64_t *getSlot(const Action &action) {
    return slots.at(action.stage).data() + (action.microbatch * slotWords);
  }
  void add(MwrtCommandKind kind, const Action &action,
           int64_t *readerSlot = nullptr) {
    commands.push_back({(int64_t{action.stage} * MwrtNumCommandKinds) + kind,
                        action.microbatch, getSlot(action), readerSlot});
  }
  void startGroup(std::span<const Action> transfers);
  void waitForOldest();
  void addPass(const Action &pass, const Schedule &schedule);

  int64_t slotWords;
  std::map<int32_t, std::vector<int64_t>> slots;
  std::deque<int64_t> tickets;
  std::deque<Group> inFlight;
  std::vector<MwrtCommand> commands;
};
} // namespace

CommandTable::CommandTable(const Schedule &schedule, int32_t rank,
                           int64_t slotWords)
    : slotWords(slotWords) {
  for (int32_t stage = 0; stage < schedule.getNumStages(); ++stage)
    if (schedule.getRankOf(stage) == rank)
      slots[stage].resize(slotWords * schedule.getNumMicrobatches());

  ActionList actions = std::move(addTransfers(schedule)[rank]);
  for (auto first = actions.begin(); first != actions.end();) {
    if (!first->isTransfer()) {
      addPass(*first++, schedule);
      continue;
    }
    auto last = first;
    while (last->joinsNext)
      ++last;
    startGroup({first, last + 1});
    first = last + 1;
  }
  while (!inFlight.empty())
    waitForOldest();
  commands.push_back({-1, 0, nullptr, nullptr});
}

void CommandTable::startGroup(std::span<const Action> transfers) {
  inFlight.push_back({transfers, &tickets.emplace_back()});
  commands.push_back({MwrtGroupStart, 0, nullptr, nullptr});
  for (const Action &transfer : transfers)
    add(static_cast<MwrtCommandKind>(transfer.kind), transfer);
  commands.push_back({MwrtGroupEnd, 0, inFlight.back().ticket, nullptr});
}

void CommandTable::waitForOldest() {
  commands.push_back({MwrtGroupWait, 0, inFlight.front().ticket, nullptr});
  for (const Action &transfer : inFlight.front().transfers)
    if (transfer.isSend())
      add(transfer.kind == ActionKind::SendForward ? MwrtReleaseForward
                                                   : MwrtReleaseBackward,
          transfer);
  inFlight.pop_front();
}

void CommandTable::addPass(const Action &pass, const Schedule &schedule) {
  ActionKind input = pass.kind == ActionKind::Forward
                         ? ActionKind::ReceiveForward
                         : ActionKind::ReceiveBackward;
  // A group that has had a pass's time is waited for too, to free its messages.
  auto isDue = [&](const Group &group) {
    return group.numPasses > 0 ||
           std::ranges::any_of(group.transfers, [&](const Action &transfer) {
             return transfer.kind == input && transfer.stage == pass.stage &&
                    transfer.microbatch == pass.microbatch;
           });
  };
  while (std::ranges::any_of(inFlight, isDue))
    waitForOldest();
  for (Group &group : inFlight)
    ++group.numPasses;

  std::optional<Action> reader = getNeighbour(schedule, pass, 1);
  add(static_cast<MwrtCommandKind>(pass.kind), pass,
      reader && slots.contains(reader->stage) ? getSlot(*reader) : nullptr);
}

const MwrtCommand *mwrtGetCommands(const char *schedule, int64_t numRanks,
                                   int64_t numStages, int64_t numMicrobatches,
                                   int64_t hasBackward, int64_t rank,
                                   int64_t slotWords) {
  std::tuple key(std::string(schedule), numRanks, numStages, numMicrobatches,
                 hasBackward, rank, slotWords);
  thread_local decltype(key) lastKey;
  thread_local std::optional<CommandTable> table;
  if (key != lastKey) {
    // The compiler has verified it.
    Schedule made =
        *Schedule::fromText(schedule, numRanks, numStages, numMicrobatches);
    table.emplace(hasBackward ? made : made.withoutBackward(),
                  static_cast<int32_t>(rank), slotWords);
    lastKey = key;
  }
  return table->getCommands();
}
