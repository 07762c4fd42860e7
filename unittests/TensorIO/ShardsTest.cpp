//===- ShardsTest.cpp - Splitting and joining host tensors ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Runtime/Shards.h"
#include "Support.h"

#include <cmath>

using namespace meshwright;
using namespace meshwright::runtime;
using enum ElementType;
using testing::IsNan;

static Layout getUnreduced(std::vector<AxisList> dims, AxisRef axis,
                           Combiner combiner) {
  return {std::move(dims), {axis}, combiner};
}

TEST(ShardsTest, UnevenShardsFollowDeviceIdsAndArePoisoned) {
  Mesh mesh = *Mesh::create({{"x", 3}}, {2, 0, 1});
  Layout layout = Layout::getReplicated(2);
  layout.dims[1] = {mesh.getAxis(0)};
  std::vector<HostTensor> shards = *splitTensor(
      makeTensor<float>(F32, {2, 5}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}), layout,
      mesh);
  EXPECT_THAT(getValues(shards[2]), ElementsAre(0, 1, 5, 6));
  EXPECT_THAT(getValues(shards[0]), ElementsAre(2, 3, 7, 8));
  EXPECT_THAT(getValues(shards[1]), ElementsAre(4, IsNan(), 9, IsNan()));

  HostTensor empty =
      *extractShard(*HostTensor::create(I32, {1, 2}), layout, mesh, 1);
  EXPECT_THAT(getValues(empty), ElementsAre(testing::Gt(1e9)));
}

TEST(ShardsTest, ADeviceReadsOnlyItsTile) {
  Mesh mesh = *Mesh::create({{"x", 2}});
  auto listReads = [&](size_t splitDim) {
    Layout layout = Layout::getReplicated(2);
    layout.dims[splitDim] = {mesh.getAxis(0)};
    std::vector<std::pair<size_t, size_t>> reads;
    EXPECT_TRUE(readShard(I8, Shape{4, 6}, layout, mesh, /*device=*/1,
                          [&](size_t offset, std::span<std::byte> target) {
                            reads.emplace_back(offset, target.size());
                            return ok();
                          }));
    return reads;
  };
  using testing::Pair;
  EXPECT_THAT(listReads(0), ElementsAre(Pair(12, 12)));
  EXPECT_THAT(listReads(1),
              ElementsAre(Pair(3, 3), Pair(9, 3), Pair(15, 3), Pair(21, 3)));
}

TEST(ShardsTest, JoinUndoesSplit) {
  Mesh mesh = *Mesh::create({{"x", 4}, {"y", 3}},
                            {5, 0, 7, 2, 11, 4, 9, 6, 1, 8, 3, 10});
  AxisRef x = mesh.getAxis(0), y = mesh.getAxis(1);
  using enum Combiner;
  const std::vector<Combiner> forFloats = {Sum, Product, Max,
                                           Min, MaxNum,  MinNum};
  const std::vector<Combiner> forIntegers = {
      Sum, Product, Max, Min, UnsignedMax, UnsignedMin, And, Or, Xor};

  for (ElementType type : {Bool, I8, U16, I32, U64, F16, BF16, F32, F64}) {
    std::vector<Layout> layouts = {
        Layout::getReplicated(3),
        {{{y, x}, {}, {}}, {}},
        {{{x.dropMajor(2)}, {y}, {x.takeMajor(2)}}, {}}};
    for (Combiner combiner : isFloat(type) ? forFloats : forIntegers)
      layouts.push_back(getUnreduced({{}, {}, {x.dropMajor(2)}}, y, combiner));
    for (const Shape &shape : {Shape{5, 2, 7}, Shape{3, 0, 1}}) {
      HostTensor whole = *HostTensor::createRandom(type, shape, 1, UINT64_MAX);
      for (const Layout &layout : layouts) {
        Result<HostTensor> joined =
            joinShards(*splitTensor(whole, layout, mesh), shape, layout, mesh,
                       ReplicaCheck::RequireEqual);
        ASSERT_EQ(getMessage(joined), "ok");
        EXPECT_EQ(*joined, whole)
            << whole.formatType() << layout.toString(mesh);
      }
    }
  }
}

template <typename T>
static double joinPair(ElementType type, Combiner combiner, T lhs, T rhs) {
  Mesh mesh = *Mesh::create({{"x", 2}});
  std::vector shards = {makeTensor<T>(type, {}, {lhs}),
                        makeTensor<T>(type, {}, {rhs})};
  return joinShards(shards, {}, getUnreduced({}, mesh.getAxis(0), combiner),
                    mesh)
      ->getAsDouble(0);
}

TEST(ShardsTest, JoinCombinesPartialResults) {
  using enum Combiner;
  EXPECT_EQ(joinPair<float>(F32, Sum, 1, 2), 3);
  EXPECT_THAT(joinPair<float>(F32, Max, 1, NAN), IsNan());
  EXPECT_THAT(joinPair<float>(F32, Min, NAN, 1), IsNan());
  EXPECT_FALSE(std::signbit(joinPair<float>(F32, Max, -0.0f, 0.0f)));
  EXPECT_EQ(joinPair<float>(F32, MaxNum, NAN, 1), 1);
  EXPECT_EQ(joinPair<int8_t>(I8, Max, -1, 3), 3);
  EXPECT_EQ(joinPair<int8_t>(I8, UnsignedMax, -1, 3), -1);
  EXPECT_EQ(joinPair<int8_t>(I8, Xor, 6, 3), 5);
  EXPECT_EQ(joinPair<uint8_t>(Bool, Sum, 1, 1), 0);
  EXPECT_EQ(joinPair<uint8_t>(Bool, Max, 1, 0), 0);
  EXPECT_EQ(joinPair<uint8_t>(Bool, UnsignedMax, 1, 0), 1);
}

TEST(ShardsTest, ReplicasAreComparedWithoutTheirPadding) {
  Mesh mesh = *Mesh::create({{"x", 2}, {"y", 2}});
  Layout layout{{{mesh.getAxis(0)}}, {}};
  auto shard = [](float a, float b) {
    return makeTensor<float>(F32, {2}, {a, b});
  };
  std::vector shards = {shard(NAN, 1), shard(NAN, 1), shard(2, 8), shard(2, 9)};
  auto join = [&](ReplicaCheck check) {
    return getMessage(joinShards(shards, Shape{3}, layout, mesh, check));
  };
  EXPECT_EQ(join(ReplicaCheck::RequireEqual), "ok");
  shards[3] = shard(2.5, 9);
  EXPECT_EQ(join(ReplicaCheck::Skip), "ok");
  EXPECT_EQ(
      join(ReplicaCheck::RequireEqual),
      "replicas disagree at element [2]: device 2 has 2, device 3 has 2.5");
}

TEST(ShardsTest, RefusesWhatDoesNotFit) {
  Mesh mesh = *Mesh::create({{"x", 2}});
  Layout layout = Layout::getReplicated(1);
  HostTensor tensor = *HostTensor::create(F32, {2});
  EXPECT_THAT(getMessage(splitTensor(tensor, Layout::getReplicated(2), mesh)),
              HasSubstr("rank 2"));
  EXPECT_EQ(
      getMessage(splitTensor(
          tensor, getUnreduced({{}}, mesh.getAxis(0), Combiner::Xor), mesh)),
      "cannot combine f32 elements by xor");
  EXPECT_EQ(getMessage(joinShards({}, Shape{2}, layout, mesh)),
            "got 0 shards for 2 devices");
  EXPECT_EQ(
      getMessage(joinShards(std::vector(2, tensor), Shape{3}, layout, mesh)),
      "device 0 has a tensor<2xf32>, expected tensor<3xf32>");
}
