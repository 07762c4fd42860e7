//===- MisuseTest.cpp - Diagnostics for incorrect NCCL calls --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Support.h"

#include <latch>

using namespace meshwright;
using namespace meshwright::runtime;

static std::string getFailure(int64_t numDevices,
                              const std::function<void(Rank)> &program) {
  return getMessage(runAll(numDevices, program));
}

/// Enqueues a sum of `count` floats, in place.
static int sum(float *data, size_t count, Rank r) {
  return host::allReduce(data, data, count, MwNcclFloat32, MwNcclSum, r.comm,
                         r.stream);
}

TEST(MisuseTest, MismatchNamesDevicesAndSites) {
  EXPECT_EQ(
      getFailure(3,
                 [](Rank r) {
                   float data[2] = {};
                   mwrtSetSite(r.id == 2 ? "b.mlir:2:1" : "a.mlir:1:1");
                   r.complete(sum(data, r.id == 2 ? 2 : 1, r));
                 }),
      "devices make calls that do not match\n"
      "  device 0: ncclAllReduce(count=1, type=f32, op=sum) from a.mlir:1:1\n"
      "  device 2: ncclAllReduce(count=2, type=f32, op=sum) from b.mlir:2:1");
}

TEST(MisuseTest, EveryArgumentIsCompared) {
  using Enqueue = int (*)(void *, void *, Rank);
  const Enqueue cases[] = {
      [](void *in, void *out, Rank r) {
        return host::allReduce(in, out, 1, r.id ? MwNcclInt8 : MwNcclUint8,
                               MwNcclSum, r.comm, r.stream);
      },
      [](void *in, void *out, Rank r) {
        return host::allReduce(in, out, 1, MwNcclInt8,
                               r.id ? MwNcclMax : MwNcclMin, r.comm, r.stream);
      },
      [](void *in, void *out, Rank r) {
        return host::broadcast(in, out, 1, MwNcclInt8, r.id, r.comm, r.stream);
      },
      [](void *in, void *out, Rank r) {
        return (r.id ? host::allGather : host::allToAll)(in, out, 1, MwNcclInt8,
                                                         r.comm, r.stream);
      },
      [](void *in, void *out, Rank r) {
        return r.id ? host::send(in, 2, MwNcclInt8, 0, r.comm, r.stream)
                    : host::recv(out, 1, MwNcclInt8, 1, r.comm, r.stream);
      }};
  for (Enqueue enqueue : cases) {
    EXPECT_THAT(getFailure(2,
                           [&](Rank r) {
                             char in[2] = {}, out[2];
                             r.complete(enqueue(in, out, r));
                           }),
                HasSubstr("calls that do not match"));
  }
}

TEST(MisuseTest, ADeviceReturnsEarly) {
  EXPECT_EQ(getFailure(5,
                       [](Rank r) {
                         float value = 0;
                         mwrtSetSite("a.mlir:1:1");
                         if (r.id != 3)
                           r.complete(sum(&value, 1, r));
                       }),
            "deadlock: no device can proceed\n"
            "  devices 0-2, 4: in ncclAllReduce(count=1, type=f32, op=sum) "
            "from a.mlir:1:1 on communicator 0, waiting for device 3\n"
            "  device 3: returned");
}

TEST(MisuseTest, CrossedOrderOfCommunicatorsEvenInAGroup) {
  std::string failure = getFailure(4, [](Rank r) {
    MwrtMesh mesh{4, nullptr};
    MwrtAxis axes[] = {{1, 2}, {2, 2}};
    Rank other{r.id, mwrtCommunicator(&mesh, axes, 2), r.stream};
    float first = 0, second = 0;
    mwrtCheck(host::groupStart());
    mwrtCheck(sum(&first, 1, r.id == 0 ? other : r));
    mwrtCheck(sum(&second, 1, r.id == 0 ? r : other));
    r.complete(host::groupEnd());
  });
  EXPECT_THAT(failure, HasSubstr("communicator 1, waiting for devices 1-3"));
  EXPECT_THAT(failure, HasSubstr("communicator 0, waiting for device 0"));
}

TEST(MisuseTest, SendsAreNotBuffered) {
  EXPECT_THAT(getFailure(2,
                         [](Rank r) {
                           char in = 0, out;
                           mwrtCheck(host::send(&in, 1, MwNcclInt8, 1 - r.id,
                                                r.comm, r.stream));
                           r.complete(host::recv(&out, 1, MwNcclInt8, 1 - r.id,
                                                 r.comm, r.stream));
                         }),
              HasSubstr("devices 0-1: in ncclSend(count=1, type=i8)"));
}

TEST(MisuseTest, AnEmptyMessageNeedsItsPartner) {
  EXPECT_THAT(getFailure(2,
                         [](Rank r) {
                           if (r.id == 0)
                             r.complete(host::recv(nullptr, 0, MwNcclInt8, 1,
                                                   r.comm, r.stream));
                         }),
              HasSubstr("waiting for device 1"));
}

TEST(MisuseTest, TheDeadlineEndsAWaitForABusyDevice) {
  // Device 0 stays busy until the launcher has given up on it.
  std::latch released(1);
  std::string reported;
  LaunchOptions options;
  options.timeout = options.gracePeriod = std::chrono::milliseconds(1);
  options.onUnresponsive = [&](const Error &error) {
    reported = error.message;
    released.count_down();
  };
  Result<RunStatistics> run = launchThreads(
      2,
      [&](int64_t device) {
        if (device == 0)
          released.wait();
        MwrtMesh mesh{2, nullptr};
        MwrtAxis axis{1, 2};
        mwrtCommunicator(&mesh, &axis, 1);
      },
      options);
  EXPECT_EQ(reported, "timed out after 1 ms\n"
                      "  device 0: still computing\n"
                      "  device 1: in mwrtCommunicator(2 at stride 1)");
  EXPECT_EQ(getMessage(run), reported);
}

TEST(MisuseTest, BadArguments) {
  using Enqueue = int (*)(char *, Rank);
  const std::pair<Enqueue, const char *> cases[] = {
      {[](char *p, Rank r) {
         return host::allReduce(p, p + 1, 2, MwNcclInt8, MwNcclSum, r.comm,
                                r.stream);
       },
       "overlap"},
      {[](char *p, Rank r) {
         return host::allGather(p, p, 1, MwNcclInt8, r.comm, r.stream);
       },
       "device 1: ncclAllGather(count=1, type=i8): the buffers overlap"},
      {[](char *p, Rank r) {
         return host::reduceScatter(p, p, 1, MwNcclInt8, MwNcclSum, r.comm,
                                    r.stream);
       },
       "overlap"},
      {[](char *p, Rank r) {
         return host::allToAll(p, p, 1, MwNcclInt8, r.comm, r.stream);
       },
       "overlap"},
      {[](char *p, Rank r) {
         return host::allGather(p, nullptr, 1, MwNcclInt8, r.comm, r.stream);
       },
       "null"},
      {[](char *p, Rank r) {
         return host::allGather(p, p, SIZE_MAX / 2, MwNcclInt8, r.comm,
                                r.stream);
       },
       "overflows"},
      {[](char *p, Rank r) {
         return host::allReduce(p, p, 1, /*type=*/10, MwNcclSum, r.comm,
                                r.stream);
       },
       "data type"},
      {[](char *p, Rank r) {
         return host::allReduce(p, p, 1, MwNcclInt8, /*op=*/4, r.comm,
                                r.stream);
       },
       "reduction"},
      {[](char *p, Rank r) {
         return host::send(p, 1, MwNcclInt8, 2, r.comm, r.stream);
       },
       "no rank 2"},
      {[](char *p, Rank r) {
         return host::send(p, 1, MwNcclInt8, r.id, r.comm, r.stream);
       },
       "no partner in the same group"},
      {[](char *p, Rank r) {
         return host::send(p, 1, MwNcclInt8, 0, nullptr, r.stream);
       },
       "the communicator"},
      {[](char *p, Rank r) {
         return host::send(p, 1, MwNcclInt8, 0, r.comm, nullptr);
       },
       "the stream"},
      {[](char *, Rank) { return host::groupEnd(); }, "no ncclGroupStart"}};
  for (const auto &test : cases) {
    // The run fails although the status is not checked.
    int statuses[2] = {};
    std::string failure = getFailure(2, [&](Rank r) {
      char buffer[4] = {};
      if (r.id == 1)
        statuses[r.id] = test.first(buffer, r);
    });
    EXPECT_THAT(failure, HasSubstr(test.second));
    EXPECT_NE(statuses[1], MwNcclSuccess) << failure;
  }
}

TEST(MisuseTest, ACallInAGroupReadsTheResultOfAnother) {
  EXPECT_THAT(getFailure(2,
                         [](Rank r) {
                           char data[4] = {};
                           mwrtCheck(host::groupStart());
                           mwrtCheck(host::send(data, 4, MwNcclInt8, 1 - r.id,
                                                r.comm, r.stream));
                           mwrtCheck(host::send(data + 1, 1, MwNcclInt8,
                                                1 - r.id, r.comm, r.stream));
                           mwrtCheck(host::recv(data + 3, 1, MwNcclInt8,
                                                1 - r.id, r.comm, r.stream));
                           r.complete(host::groupEnd());
                         }),
              HasSubstr("one writes memory that the other uses"));
}

TEST(MisuseTest, WorkLeftUnfinished) {
  float value = 0;
  EXPECT_THAT(getFailure(1, [&](Rank r) { mwrtCheck(sum(&value, 1, r)); }),
              HasSubstr("returned without waiting for ncclAllReduce"));
  EXPECT_THAT(getFailure(1, [](Rank) { mwrtCheck(host::groupStart()); }),
              HasSubstr("returned inside a group"));
  EXPECT_THAT(getFailure(1, [](Rank r) { r.complete(host::groupStart()); }),
              HasSubstr("mwrtWait is inside a group"));
  EXPECT_THAT(getFailure(1,
                         [](Rank r) {
                           auto *data = static_cast<float *>(mwrtAllocate(8));
                           mwrtCheck(sum(data + 1, 1, r));
                           mwrtFree(data);
                         }),
              HasSubstr("frees a buffer before waiting for ncclAllReduce"));
  EXPECT_THAT(getFailure(1,
                         [&](Rank r) {
                           const int64_t ids[] = {0};
                           MwrtMesh mesh{1, ids};
                           mwrtCheck(sum(&value, 1, r));
                           mwrtCommunicator(&mesh, nullptr, 0);
                         }),
              HasSubstr("with work outstanding"));
}

TEST(MisuseTest, ACallOutsideARun) {
  EXPECT_EQ(host::groupStart(), MwNcclInvalidUsage);
  EXPECT_EQ(sum(nullptr, 0, Rank{}), MwNcclInvalidUsage);
}
