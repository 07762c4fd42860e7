//===- CollectivesTest.cpp - Results of correct NCCL calls ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

#include <array>
#include <cmath>
#include <numeric>

using namespace meshwright;
using namespace meshwright::runtime;
using testing::Pair;

/// All-reduces one element for each device, and returns the common result.
template <typename T>
static T allReduceScalars(int type, int op, std::vector<T> values) {
  Result<RunStatistics> run = runAll(std::ssize(values), [&](Rank r) {
    r.complete(host::allReduce(&values[r.id], &values[r.id], 1, type, op,
                               r.comm, r.stream));
  });
  EXPECT_EQ(getMessage(run), "ok");
  for (const T &value : values)
    EXPECT_EQ(std::memcmp(&value, values.data(), sizeof(T)), 0);
  return values.front();
}

TEST(CollectivesTest, AllReduceOfALongBuffer) {
  constexpr size_t count = 10001;
  std::vector<int32_t> input(count), expected(count);
  std::iota(input.begin(), input.end(), 0);
  for (size_t i = 0; i < count; ++i)
    expected[i] = 3 * input[i];
  std::vector outputs(3, std::vector<int32_t>(count));
  Result<RunStatistics> run = runAll(3, [&](Rank r) {
    r.complete(host::allReduce(input.data(), outputs[r.id].data(), count,
                               MwNcclInt32, MwNcclSum, r.comm, r.stream));
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_THAT(outputs, Each(expected));
  EXPECT_DOUBLE_EQ(run->bytesSent, 2.0 * 4 * count * 2 / 3);
  EXPECT_THAT(run->calls, ElementsAre(Pair("ncclAllReduce", 1)));
}

TEST(CollectivesTest, IntegersWrapAndTakeTheirSignFromTheType) {
  EXPECT_EQ(allReduceScalars<int8_t>(MwNcclInt8, MwNcclMax, {-1, 5}), 5);
  EXPECT_EQ(allReduceScalars<int8_t>(MwNcclUint8, MwNcclMax, {-1, 5}), -1);
  EXPECT_EQ(allReduceScalars<int64_t>(MwNcclInt64, MwNcclMin, {-1, 5}), -1);
  EXPECT_EQ(allReduceScalars<int64_t>(MwNcclUint64, MwNcclMin, {-1, 5}), 5);
  EXPECT_EQ(allReduceScalars<int32_t>(MwNcclInt32, MwNcclSum, {INT32_MAX, 1}),
            INT32_MIN);
  EXPECT_EQ(allReduceScalars<int32_t>(MwNcclInt32, MwNcclProd, {-2, 3, 4}),
            -24);
}

TEST(CollectivesTest, MaxAndMinDropNaN) {
  EXPECT_EQ(allReduceScalars<float>(MwNcclFloat32, MwNcclMax, {NAN, 1, 2}), 2);
  EXPECT_EQ(allReduceScalars<double>(MwNcclFloat64, MwNcclMin, {1, NAN, 2}), 1);
  EXPECT_TRUE(std::isnan(
      allReduceScalars<float>(MwNcclFloat32, MwNcclMax, {NAN, NAN})));
}

TEST(CollectivesTest, HalfPrecisionRoundsAfterEachPair) {
  // 256 + 1 + 1 and 2048 + 1 + 1: the exact sums are representable.
  EXPECT_EQ(allReduceScalars<uint16_t>(MwNcclBfloat16, MwNcclSum,
                                       {0x4380, 0x3F80, 0x3F80}),
            0x4380);
  EXPECT_EQ(allReduceScalars<uint16_t>(MwNcclFloat16, MwNcclSum,
                                       {0x6800, 0x3C00, 0x3C00}),
            0x6800);
  EXPECT_EQ(allReduceScalars<uint16_t>(MwNcclFloat16, MwNcclSum,
                                       {0x3C00, 0x3C00, 0x6800}),
            0x6801);
}

TEST(CollectivesTest, AllGatherInPlace) {
  std::vector<std::array<int32_t, 3>> data = {{7, 0, 0}, {0, 8, 0}, {0, 0, 9}};
  Result<RunStatistics> run = runAll(3, [&](Rank r) {
    int32_t *own = data[r.id].data();
    r.complete(
        host::allGather(own + r.id, own, 1, MwNcclInt32, r.comm, r.stream));
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_THAT(data, Each(ElementsAre(7, 8, 9)));
  EXPECT_EQ(run->bytesSent, 8);
}

TEST(CollectivesTest, ReduceScatterInPlace) {
  std::vector<std::array<float, 2>> data = {{1, 2}, {10, 20}};
  Result<RunStatistics> run = runAll(2, [&](Rank r) {
    float *own = data[r.id].data();
    r.complete(host::reduceScatter(own, own + r.id, 1, MwNcclFloat32, MwNcclSum,
                                   r.comm, r.stream));
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_THAT(data, ElementsAre(ElementsAre(11, 2), ElementsAre(10, 22)));
  EXPECT_EQ(run->bytesSent, 4);
}

TEST(CollectivesTest, AllToAll) {
  std::vector<std::array<int8_t, 4>> in = {{1, 2, 3, 4}, {5, 6, 7, 8}}, out(2);
  Result<RunStatistics> run = runAll(2, [&](Rank r) {
    r.complete(
        host::allToAll(&in[r.id], &out[r.id], 2, MwNcclInt8, r.comm, r.stream));
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_THAT(out,
              ElementsAre(ElementsAre(1, 2, 5, 6), ElementsAre(3, 4, 7, 8)));
  EXPECT_EQ(run->bytesSent, 2);
}

TEST(CollectivesTest, BroadcastReadsOnlyTheRoot) {
  double value = 2.5;
  std::vector<double> out(3);
  Result<RunStatistics> run = runAll(3, [&](Rank r) {
    r.complete(host::broadcast(r.id == 1 ? &value : nullptr, &out[r.id], 1,
                               MwNcclFloat64, /*root=*/1, r.comm, r.stream));
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_THAT(out, Each(2.5));
  EXPECT_EQ(run->bytesSent, 8);
}

TEST(CollectivesTest, OneRankCopiesAndSendsNothing) {
  int32_t in = 5, reduced = 0, broadcast = 0, received = 0;
  Result<RunStatistics> run = runAll(1, [&](Rank r) {
    mwrtCheck(host::groupStart());
    mwrtCheck(host::allReduce(&in, &reduced, 1, MwNcclInt32, MwNcclSum, r.comm,
                              r.stream));
    mwrtCheck(
        host::broadcast(&in, &broadcast, 1, MwNcclInt32, 0, r.comm, r.stream));
    mwrtCheck(host::recv(&received, 1, MwNcclInt32, 0, r.comm, r.stream));
    mwrtCheck(host::send(&in, 1, MwNcclInt32, 0, r.comm, r.stream));
    r.complete(host::groupEnd());
    // A message to self may be in place.
    mwrtCheck(host::groupStart());
    mwrtCheck(host::send(&in, 1, MwNcclInt32, 0, r.comm, r.stream));
    mwrtCheck(host::recv(&in, 1, MwNcclInt32, 0, r.comm, r.stream));
    r.complete(host::groupEnd());
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_THAT((std::array{in, reduced, broadcast, received}), Each(5));
  EXPECT_EQ(run->bytesSent, 0);
}

TEST(CollectivesTest, RingShiftsInNestedGroups) {
  constexpr int n = 7, laps = 30;
  std::vector<int32_t> held(n);
  std::iota(held.begin(), held.end(), 0);
  Result<RunStatistics> run = runAll(n, [&](Rank r) {
    for (int step = 0; step < laps * n + 1; ++step) {
      int32_t outgoing = held[r.id];
      mwrtCheck(host::groupStart());
      mwrtCheck(host::groupStart());
      mwrtCheck(host::send(&outgoing, 1, MwNcclInt32, (r.id + 1) % n, r.comm,
                           r.stream));
      mwrtCheck(host::groupEnd());
      mwrtCheck(host::recv(&held[r.id], 1, MwNcclInt32, (r.id + n - 1) % n,
                           r.comm, r.stream));
      r.complete(host::groupEnd());
    }
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_THAT(held, ElementsAre(6, 0, 1, 2, 3, 4, 5));
}

TEST(CollectivesTest, MessagesMatchInOrderAndTheBusiestDeviceCounts) {
  std::array<int32_t, 2> in = {1, 2}, out = {};
  Result<RunStatistics> run = runAll(3, [&](Rank r) {
    mwrtCheck(host::groupStart());
    for (int i = 0; i < 2 && r.id != 0; ++i)
      mwrtCheck(r.id == 2
                    ? host::send(&in[i], 1, MwNcclInt32, 1, r.comm, r.stream)
                    : host::recv(&out[i], 1, MwNcclInt32, 2, r.comm, r.stream));
    r.complete(host::groupEnd());
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_EQ(out, in);
  EXPECT_EQ(run->bytesSent, 8);
  EXPECT_THAT(run->calls,
              ElementsAre(Pair("ncclRecv", 2), Pair("ncclSend", 2)));
}

TEST(CollectivesTest, WorkRunsInOrderAndOnlyAtTheWait) {
  std::vector<int32_t> values = {1, 2}, beforeWait(2);
  Result<RunStatistics> run = runAll(2, [&](Rank r) {
    int32_t *own = &values[r.id];
    for (int op : {MwNcclSum, MwNcclProd})
      mwrtCheck(
          host::allReduce(own, own, 1, MwNcclInt32, op, r.comm, r.stream));
    beforeWait[r.id] = *own;
    mwrtWait(r.stream);
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_THAT(beforeWait, ElementsAre(1, 2));
  EXPECT_THAT(values, Each(9));
}

TEST(CollectivesTest, ATicketCoversNoLaterWork) {
  std::vector<int32_t> values = {1, 2}, inBetween(2);
  Result<RunStatistics> run = runAll(2, [&](Rank r) {
    int32_t *own = &values[r.id];
    auto start = [&](int op) {
      mwrtCheck(
          host::allReduce(own, own, 1, MwNcclInt32, op, r.comm, r.stream));
      return mwrtRecord(r.stream);
    };
    int64_t sum = start(MwNcclSum), product = start(MwNcclProd);
    mwrtWaitFor(r.stream, sum);
    inBetween[r.id] = *own;
    mwrtWaitFor(r.stream, product);
  });
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_THAT(inBetween, Each(3));
  EXPECT_THAT(values, Each(9));
}

TEST(CollectivesTest, ATicketMustHaveBeenRecorded) {
  EXPECT_THAT(getMessage(runAll(1, [](Rank r) { mwrtWaitFor(r.stream, 1); })),
              HasSubstr("the ticket is not from mwrtRecord"));
}

TEST(CollectivesTest, AnEmptyCollectiveNeedsNoPartner) {
  Result<RunStatistics> run = runAll(2, [](Rank r) {
    if (r.id == 0)
      r.complete(
          host::allGather(nullptr, nullptr, 0, MwNcclInt8, r.comm, r.stream));
  });
  EXPECT_EQ(getMessage(run), "ok");
}
