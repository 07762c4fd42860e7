//===- ScheduleTest.cpp - The verifier, CSV and transfers -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Schedules/Player.h"

#include "gmock/gmock.h"

#include <random>
#include <set>

using namespace meshwright;
using namespace meshwright::pipeline;
using enum ActionKind;

namespace {

std::string getFault(std::string_view csv) {
  Result<Schedule> schedule = Schedule::parseCsv(csv);
  return schedule ? "" : schedule.getError().message;
}

TEST(Verifier, NamesTheRankAndTheAction) {
  for (auto [csv, fault] : std::vector<std::pair<const char *, const char *>>{
           {"", "the schedule has no ranks"},
           {"0F0\n\n1F0", "rank 1 has no actions"},
           {"0F0,,0X0", "rank 0 has '0X0' in column 3"},
           {"0F99999999999", "rank 0 has '0F99999999999' in column 1"},
           {"0F999999999", "rank 0 runs 0F999999999, whose numbers are out"},
           {"0F0\n0B0", "rank 1 runs 0B0, but stage 0 is on rank 0"},
           {"0F0\n2F0", "no rank runs stage 1"},
           {"0F0,0F0", "rank 0 runs 0F0 twice"},
           {"0F0,0B0,0W0", "rank 0 runs both 0B0 and 0W0"},
           {"0F0,0F1\n1F0", "rank 1 never runs 1F1"},
           {"0F0\n1F0,1B0", "rank 0 never runs 0B0"},
           {"0F0,0I0", "rank 0 never runs 0W0"},
           {"0F0,0W0,0I0", "rank 0 runs 0W0 before 0I0, which it needs"},
           {"0F0,1F0,0B0,1B0", "rank 0 runs 0B0 before 1B0, which it needs"},
           {"(0F0;0F1)OVERLAP_F_B", "rank 0 runs 0F0, but only an F and a B"},
           {"0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1",
            "blocks: rank 0 waits at 0B0 for rank 1, and rank 1 waits at 1F1 "
            "for rank 0"}})
    EXPECT_THAT(getFault(csv), testing::HasSubstr(fault)) << csv;
}

TEST(Csv, SkipsWhatFollowsFromThePasses) {
  Result<Schedule> schedule = Schedule::parseCsv(
      "0UNSHARD,0F0,0SEND_F0,0RECV_B0,0B0,0REDUCE_GRAD,0RESHARD\r\n"
      ",1RECV_F0, 1F0 ,1I0,1SEND_B0,1W0\r\n");
  ASSERT_TRUE(schedule) << schedule.getError().message;
  EXPECT_EQ(schedule->printCsv(), "0F0,0B0\n1F0,1I0,1W0\n");
}

/// Runs ranks that wait for each group, and whose sends wait to be received.
class UnbufferedRun {
public:
  UnbufferedRun(const Schedule &schedule, std::vector<ActionList> ranks)
      : schedule(schedule), ranks(std::move(ranks)) {}

  bool finishes() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int32_t rank = 0; rank < schedule.getNumRanks(); ++rank)
        moved |= advance(rank);
    }
    return std::ranges::all_of(ranks, &ActionList::empty);
  }

private:
  /// The first transfer of the rank's current group to or from `peer`.
  Action *findPosted(int32_t rank, int32_t peer, bool isSend) {
    for (Action &action : ranks[rank]) {
      if (!action.isTransfer())
        break;
      if (action.isSend() == isSend &&
          schedule.getRankOf(action.getPeerStage()) == peer)
        return &action;
      if (!action.joinsNext)
        break;
    }
    return nullptr;
  }

  void complete(int32_t rank, Action *action) {
    done.insert(action->str());
    ActionList &list = ranks[rank];
    if (action != list.data())
      action[-1].joinsNext = action->joinsNext;
    list.erase(list.begin() + (action - list.data()));
  }

  void expectInput(const Action &pass) {
    bool isForward = pass.kind == Forward;
    Action receive{isForward ? ReceiveForward : ReceiveBackward, pass.stage,
                   pass.microbatch};
    int32_t source = receive.getPeerStage();
    if (pass.kind != WeightGradient && source >= 0 &&
        source < schedule.getNumStages() &&
        schedule.getRankOf(source) != schedule.getRankOf(pass.stage))
      EXPECT_TRUE(done.contains(receive.str())) << pass.str();
  }

  void expectMatch(const Action &send, const Action &receive) {
    EXPECT_EQ(send.getPeerStage(), receive.stage);
    EXPECT_EQ(send.stage, receive.getPeerStage());
    EXPECT_EQ(send.microbatch, receive.microbatch);
    auto ran = [&](ActionKind kind) {
      return done.contains(Action{kind, send.stage, send.microbatch}.str());
    };
    EXPECT_TRUE(send.kind == SendForward ? ran(Forward)
                                         : ran(Backward) || ran(InputGradient));
  }

  bool advance(int32_t rank) {
    if (!ranks[rank].empty() && !ranks[rank].front().isTransfer()) {
      expectInput(ranks[rank].front());
      complete(rank, ranks[rank].data());
      return true;
    }
    for (int32_t peer = 0; peer < schedule.getNumRanks(); ++peer) {
      Action *send = findPosted(rank, peer, /*isSend=*/true);
      Action *receive = findPosted(peer, rank, /*isSend=*/false);
      if (!send || !receive)
        continue;
      expectMatch(*send, *receive);
      // NCCL need not move one message of a group without the others.
      EXPECT_EQ(!findPosted(rank, peer, /*isSend=*/false),
                !findPosted(peer, rank, /*isSend=*/true));
      complete(rank, send);
      complete(peer, receive);
      return true;
    }
    return false;
  }

  const Schedule &schedule;
  std::vector<ActionList> ranks;
  std::set<std::string> done;
};

TEST(Transfers, UngroupedSendsThatCrossBlock) {
  Schedule schedule = *Schedule::generate("interleaved", 2, 4);
  std::vector<ActionList> ranks = addTransfers(schedule);
  for (ActionList &actions : ranks)
    for (Action &action : actions)
      action.joinsNext = false;
  EXPECT_FALSE(UnbufferedRun(schedule, ranks).finishes());
}

TEST(Transfers, NeverBlock) {
  std::mt19937 random(1);
  auto draw = [&] { return static_cast<double>(random() % 4); };
  for (std::string_view name : Schedule::getNames())
    for (int p = 1; p <= 5; ++p)
      for (int m = 1; m <= 13; ++m) {
        SCOPED_TRACE(testing::Message() << name << " p=" << p << " m=" << m);
        std::optional<int64_t> chunks;
        if (name == "interleaved")
          chunks = 1 + (random() % 4);
        Result<Schedule> schedule = Schedule::generate(name, p, m, chunks);
        ASSERT_TRUE(schedule) << schedule.getError().message;
        EXPECT_EQ(schedule->getNumMicrobatches(), m);
        std::string csv = schedule->printCsv();
        EXPECT_EQ(Schedule::parseCsv(csv)->printCsv(), csv);

        std::vector<StageCost> costs(schedule->getNumStages());
        for (StageCost &cost : costs)
          cost = {draw(), draw(), draw()};
        EXPECT_TRUE(
            UnbufferedRun(*schedule, addTransfers(*schedule)).finishes());
        for (const Schedule &form : {*schedule, schedule->withoutBackward()})
          EXPECT_TRUE(
              UnbufferedRun(form, addTransfers(form, costs)).finishes());
      }
}

} // namespace
