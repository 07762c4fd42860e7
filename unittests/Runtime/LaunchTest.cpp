//===- LaunchTest.cpp - Meshes, memory and failures of a run --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::runtime;

TEST(LaunchTest, CommunicatorsAgreeWithTheMesh) {
  Mesh mesh = *Mesh::create({{"x", 2}, {"y", 6}},
                            {5, 0, 7, 2, 11, 4, 9, 6, 1, 8, 3, 10});
  MwrtMesh descriptor{12, mesh.getDeviceIds().data()};
  AxisRef x = mesh.getAxis(0), y = mesh.getAxis(1);
  for (const AxisList &refs : std::vector<AxisList>{
           {}, {x}, {x, y}, {y, x}, {y.dropMajor(2), x}, {y.takeMajor(3)}}) {
    std::vector<MwrtAxis> axes;
    for (const AxisRef &ref : refs)
      axes.push_back({mesh.getStride(ref), ref.size});
    std::vector gathered(12, std::vector<int64_t>(getGroupSize(refs)));
    Result<RunStatistics> run = launchThreads(12, [&](int64_t device) {
      EXPECT_EQ(mesh.getDeviceId(mwrtPosition(&descriptor)), device);
      MwNcclComm comm =
          mwrtCommunicator(&descriptor, axes.data(), std::ssize(axes));
      // A repeated request involves no other device.
      if (device == 3) {
        EXPECT_EQ(mwrtCommunicator(&descriptor, axes.data(), std::ssize(axes)),
                  comm);
      }
      mwrtCheck(host::allGather(&device, gathered[device].data(), 1,
                                MwNcclInt64, comm, mwrtStream()));
      mwrtWait(mwrtStream());
    });
    ASSERT_EQ(getMessage(run), "ok");
    for (const std::vector<int64_t> &group : mesh.getGroups(refs))
      for (int64_t device : group)
        EXPECT_EQ(gathered[device], group) << mesh.toString(refs);
  }
}

TEST(LaunchTest, RefusesBadRequestsForCommunicators) {
  auto request = [](int64_t meshSize, std::vector<MwrtAxis> even,
                    std::vector<MwrtAxis> odd) {
    return getMessage(launchThreads(4, [&](int64_t device) {
      MwrtMesh mesh{meshSize, nullptr};
      const std::vector<MwrtAxis> &axes = device % 2 ? odd : even;
      mwrtCommunicator(&mesh, axes.data(), std::ssize(axes));
    }));
  };
  EXPECT_EQ(request(8, {}, {}),
            "the program's mesh has 8 devices, but the run has 4");
  EXPECT_THAT(request(4, {{1, 2}}, {{2, 2}}), HasSubstr("do not match"));
  EXPECT_THAT(request(4, {}, {{1, 3}}), HasSubstr("do not fit"));
  EXPECT_THAT(request(4, {}, {{1, 4}, {2, 2}}), HasSubstr("overlap"));
}

TEST(LaunchTest, LimitsTheDeviceCount) {
  std::vector<int32_t> counts(maxLocalDevices, 1);
  auto program = [&](Rank r) {
    r.complete(host::allReduce(&counts[r.id], &counts[r.id], 1, MwNcclInt32,
                               MwNcclSum, r.comm, r.stream));
  };
  EXPECT_THAT(getMessage(runAll(0, program)), HasSubstr("at least one"));
  EXPECT_THAT(getMessage(runAll(maxLocalDevices + 1, program)),
              HasSubstr("too large to run locally"));
  ASSERT_EQ(getMessage(runAll(maxLocalDevices, program)), "ok");
  EXPECT_THAT(counts, Each(maxLocalDevices));
}

TEST(LaunchTest, AFailureStopsDevicesThatCommunicateWithoutEnd) {
  // Pairs keep moving data on their stacks while a device of another pair
  // fails.
  Result<RunStatistics> run = launchThreads(8, [](int64_t device) {
    MwrtMesh mesh{8, nullptr};
    MwrtAxis axis{1, 2};
    MwNcclComm comm = mwrtCommunicator(&mesh, &axis, 1);
    float data[20000] = {};
    mwrtAllocate(100);
    for (int64_t step = 0; device != 5 || step < 20; ++step) {
      mwrtCheck(host::allReduce(data, data, std::size(data), MwNcclFloat32,
                                MwNcclSum, comm, mwrtStream()));
      mwrtWait(mwrtStream());
    }
    mwrtFail("a.mlir:3:1: index out of range");
  });
  EXPECT_EQ(getMessage(run), "device 5: a.mlir:3:1: index out of range");
}

TEST(LaunchTest, ABadStatusNamesItsSite) {
  Result<RunStatistics> run = launchThreads(1, [](int64_t) {
    mwrtSetSite("a.mlir:1:1");
    mwrtCheck(3);
    ADD_FAILURE() << "a failed check returned";
  });
  EXPECT_EQ(getMessage(run),
            "device 0: an NCCL call from a.mlir:1:1 failed with status 3");
}

TEST(LaunchTest, MemoryIsAlignedPoisonedAndCounted) {
  LaunchOptions options;
  options.poisonMemory = true;
  options.memoryLimit = 150;
  Result<RunStatistics> run = launchThreads(
      1,
      [](int64_t) {
        for (int i = 0; i < 3; ++i) {
          auto *data = static_cast<uint8_t *>(mwrtAllocate(100));
          EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % 64, 0u);
          EXPECT_EQ(std::count(data, data + 100, 0xFF), 100);
          mwrtFree(data);
        }
        EXPECT_NE(mwrtAllocate(0), nullptr);
        mwrtFree(nullptr);
      },
      options);
  ASSERT_EQ(getMessage(run), "ok");
  EXPECT_EQ(run->peakBytes, 100u);
}

TEST(LaunchTest, MemoryErrorsEndTheRun) {
  LaunchOptions options;
  options.memoryLimit = 150;
  EXPECT_THAT(getMessage(launchThreads(
                  2, [](int64_t) { mwrtAllocate(100); }, options)),
              HasSubstr("out of memory"));
  EXPECT_THAT(
      getMessage(launchThreads(2, [](int64_t) { mwrtAllocate(SIZE_MAX); })),
      HasSubstr("out of memory"));
  EXPECT_THAT(
      getMessage(launchThreads(1, [](int64_t device) { mwrtFree(&device); })),
      HasSubstr("does not hold"));
}

TEST(LaunchTest, SymbolsUseTheNamesThatCompiledCodeCalls) {
  std::map<std::string, void *> symbols;
  for (Symbol symbol : getThreadsSymbols())
    EXPECT_TRUE(symbols.emplace(symbol.name, symbol.address).second);
  EXPECT_EQ(symbols["ncclAlltoAll"], reinterpret_cast<void *>(host::allToAll));
  EXPECT_EQ(symbols["_mlir_memref_to_llvm_alloc"],
            reinterpret_cast<void *>(mwrtAllocate));
}
