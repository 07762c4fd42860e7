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

TEST(CostModel, PoolsTheAdaptersOfANode) {
  Mesh mesh = *Mesh::create({{"x", 2}, {"y", 4}});
  CostModel costs(mesh, *Machine::parse(twoLevels));
  AxisList across = {mesh.getAxis(0)}, all = {mesh.getAxis(0), mesh.getAxis(1)};
  auto getSeconds = [&](CollectiveKind kind, const AxisList &axes) {
    return costs.getCurve(kind, axes)(8000) - 2;
  };
  // Four groups share a node's four adapters, and one group has them all.
  EXPECT_DOUBLE_EQ(getSeconds(CollectiveKind::AllGather, across), 4000.0 / 10);
  EXPECT_DOUBLE_EQ(getSeconds(CollectiveKind::AllGather, all), 7000.0 / 40);
  // Half of a device's blocks leave its node, through its own adapter.
  EXPECT_DOUBLE_EQ(getSeconds(CollectiveKind::AllToAll, all), 4000.0 / 10);
}

TEST(CostModel, TakesTheFastestAlgorithm) {
  Mesh mesh = *Mesh::create({{"x", 128}, {"y", 8}});
  Machine machine = *Machine::load("h100");
  CostModel costs(mesh, machine);
  AxisList node = {mesh.getAxis(1)}, all = {mesh.getAxis(0), mesh.getAxis(1)};
  constexpr double small = 1e3, large = 1e10;
  // A tree has far fewer steps than a ring.
  EXPECT_LT(5 * costs.getCurve(CollectiveKind::AllReduce, all)(small),
            costs.getCurve(CollectiveKind::AllGather, all)(small));
  // The switch's sums beat what the links could carry in a ring.
  EXPECT_LT(costs.getCurve(CollectiveKind::AllReduce, node)(large),
            getAmountSent(CollectiveKind::AllReduce, 8, large) /
                machine.links.front().bandwidth);

  TimeCurve flat = costs.getCurve(CollectiveKind::AllGather, all);
  auto levels = costs.findHierarchy(CollectiveKind::AllGather, all);
  ASSERT_TRUE(levels);
  EXPECT_EQ(levels->inside, node);
  EXPECT_LT(levels->curve(1e8), flat(1e8));
  EXPECT_GT(levels->curve(large), flat(large));
  EXPECT_FALSE(costs.findHierarchy(CollectiveKind::AllGather, node));
}

TEST(TimeCurve, AddsTheFastestWayOfEachPart) {
  TimeCurve first(1, 10), second(0, 4);
  first.allow({10, 1});
  second.allow({40, 0});
  TimeCurve both = first;
  both.append(second, 0.5);
  for (double size : {0.0, 0.5, 1.0, 7.0, 20.0, 1e3})
    EXPECT_DOUBLE_EQ(both(size), first(size) + second(size / 2)) << size;
}

TEST(Machine, PricesKernelsByTypeShapeAndLength) {
  Machine machine = *Machine::load("h100");
  auto getRate = [&](KernelWork work) {
    return work.flops / machine.estimateSeconds(work);
  };
  double large = getRate({1e13, Precision::BF16, 1e9});
  EXPECT_GT(large, 0.6 * machine.flops);
  EXPECT_LT(large, 0.8 * machine.flops);
  EXPECT_LT(getRate({1e13, Precision::F32, 1e9}), large / 10);
  EXPECT_LT(getRate({1e13, Precision::BF16, 1e11}), large / 2);
  double attention = getRate({1e13, Precision::BF16, 0, 128, 4096});
  EXPECT_LT(attention, large);
  EXPECT_LT(getRate({1e13, Precision::BF16, 0, 64, 4096}), attention);
  EXPECT_LT(getRate({1e13, Precision::BF16, 0, 128, 256}), attention);

  // A file of version 1 has one rate for all products, and nothing else costs.
  Machine old = *Machine::parse(twoLevels);
  EXPECT_EQ(old.estimateSeconds({2e12, Precision::F64, 1e12, 64, 64}), 2);
}

TEST(Machine, KeepsTimesFinite) {
  Machine machine = *Machine::parse(R"({
    "version": 1, "flops": 1e-308, "memory_bytes": 1e308,
    "links": [{"bytes_per_s": 1e-308, "latency_s": 1e308, "hop_latency_s": 1e308}]})");
  Mesh mesh = *Mesh::create({{"x", 1024}});
  EXPECT_LT(machine.estimateSeconds({.flops = 1e20}), 1e100);
  EXPECT_LT(CostModel(mesh, machine)
                .estimateSeconds(CollectiveKind::AllReduce,
                                 AxisList{mesh.getAxis(0)}, 1e20),
            1e100);
}

TEST(Machine, LoadsEveryPreset) {
  for (const char *name :
       {"a100", "a100-40gb", "a100-pcie", "b200", "h100", "h200"}) {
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
  EXPECT_THAT(refusal("\"version\": 1", "\"version\": 3"),
              HasSubstr("'version' must be 1 or 2"));
  EXPECT_THAT(refusal("\"flops\"", R"("product_flops": {"tf32": 1}, "flops")"),
              HasSubstr("'product_flops.tf32' is not a known key"));
  EXPECT_THAT(refusal("\"flops\"", R"("attention": 1, "flops")"),
              HasSubstr("'attention' must be an object"));
  EXPECT_THAT(refusal("\"flops\"", R"("overlap_cost": 2, "flops")"),
              HasSubstr("'overlap_cost' must be from 0 to 1"));
  EXPECT_THAT(refusal("flops", "flop"), HasSubstr("'flop' is not a known key"));
  EXPECT_THAT(refusal("1000", "0"),
              HasSubstr("'links[0].bytes_per_s' must be a positive"));
  EXPECT_THAT(refusal("\"devices\": 4,", ""), HasSubstr("'links[0].devices'"));
  EXPECT_THAT(refusal("]}", ""), HasSubstr("line 6"));
  EXPECT_EQ(refusal("{", "\xEF\xBB\xBF{ // edited\r\n"), "accepted");
}
