//===- CostModelTest.cpp - Machines and prices ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/CostModel.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

using namespace meshwright;
using testing::HasSubstr;

static const char *const twoLevels = R"({
  "version": 1, "flops": 1e12, "memory_bytes": 1e9,
  "links": [
    {"name": "fast", "devices": 4, "bytes_per_s": 1000, "latency_s": 1, "hop_latency_s": 0.5},
    {"name": "slow", "bytes_per_s": 10, "latency_s": 2, "hop_latency_s": 0}
  ]})";

TEST(CostModel, CountsWhatTheBusiestDeviceSends) {
  EXPECT_EQ(getAmountSent(CollectiveKind::AllReduce, 4, 100), 150);
  EXPECT_EQ(getAmountSent(CollectiveKind::AllGather, 4, 100), 75);
  EXPECT_EQ(getAmountSent(CollectiveKind::Permute, 4, 100), 100);
  EXPECT_EQ(getAmountSent(CollectiveKind::Broadcast, 1, 100), 0);
  EXPECT_EQ(getAmountSent(CollectiveKind::LocalSlice, 4, 100), 0);
}

TEST(CostModel, UsesTheLinkThatJoinsTheGroup) {
  Mesh mesh = *Mesh::create({{"x", 4}, {"y", 2}});
  CostModel costs(mesh, *Machine::parse(twoLevels));
  EXPECT_EQ(costs.getLink(AxisList{mesh.getAxis(1)}).name, "fast");
  EXPECT_EQ(costs.getLink(AxisList{{0, 2, 2}}).name, "fast");
  EXPECT_EQ(costs.getLink(AxisList{mesh.getAxis(0)}).name, "slow");

  Layout pending{{{}}, {mesh.getAxis(1)}};
  CommCost cost =
      costs.getReshardCost(Shape{250}, 4, pending, Layout::getReplicated(1));
  EXPECT_EQ(cost.bytes, 1000);
  EXPECT_EQ(cost.seconds, 1 + 2 * 0.5 + 1);
}

TEST(Machine, LoadsEveryPreset) {
  for (const char *name : {"a100", "a100-pcie", "h100"}) {
    Result<Machine> machine = Machine::load(name);
    ASSERT_TRUE(machine) << name;
    EXPECT_GT(machine->links.front().bandwidth,
              machine->links.back().bandwidth);
  }
}

TEST(Machine, NamesWhatIsWrong) {
  auto refusal = [](const std::string &from, const std::string &to) {
    std::string text = twoLevels;
    Result<Machine> machine =
        Machine::parse(text.replace(text.find(from), from.size(), to));
    return machine ? "accepted" : machine.getError().message;
  };
  EXPECT_THAT(refusal("\"version\": 1", "\"version\": 2"),
              HasSubstr("'version' must be 1"));
  EXPECT_THAT(refusal("flops", "flop"), HasSubstr("'flop' is not a known key"));
  EXPECT_THAT(refusal("1000", "0"),
              HasSubstr("'links[0].bytes_per_s' must be a positive"));
  EXPECT_THAT(refusal("\"devices\": 4,", ""), HasSubstr("'links[0].devices'"));
  EXPECT_THAT(refusal("]}", ""), HasSubstr("line 6"));
  EXPECT_EQ(refusal("{", "\xEF\xBB\xBF{ // edited\r\n"), "accepted");
}
