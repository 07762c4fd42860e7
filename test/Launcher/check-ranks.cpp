//===- check-ranks.cpp - Calls that no lowered program makes --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Usage: check-ranks threads|mpi|nccl exchange|disagree|large
//
// Device 0 prints a line for each device.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Activities.h"
#include "Runtime/Process/Ranks.h"
#include "meshwright/Runtime/HostNccl.h"

#include <algorithm>
#include <filesystem>

using namespace meshwright;
using namespace meshwright::runtime;

/// Exchanges on the host, within each group of a 2 x 2 mesh with device ids.
static void exchange(Device &device, std::string &report) {
  static constexpr std::array<int64_t, 4> ids = {3, 0, 1, 2};
  static constexpr std::array<MwrtAxis, 2> minorFirst = {{{1, 2}, {2, 2}}};
  MwrtMesh mesh{4, ids.data()};
  for (auto [first, count] : {std::pair{0, 1}, {1, 1}, {0, 2}}) {
    auto own = static_cast<char>('a' + device.getId());
    std::array<char, 5> all{};
    mwrtHostAllGather(&own, all.data(), 1,
                      mwrtCommunicator(&mesh, &minorFirst[first], count));
    report.append(" ").append(all.data());
  }
}

static void disagree(Device &device, std::string &) {
  MwrtMesh mesh{2, nullptr};
  MwrtAxis axis{1, 2};
  std::array<char, 4> own{}, all{};
  mwrtSetSite("here");
  mwrtHostAllGather(own.data(), all.data(), 1 + device.getId(),
                    mwrtCommunicator(&mesh, &axis, 1));
}

/// A sum of more elements than MPI's `int` can count.
static void sumLargeBuffer(Device &device, std::string &report) {
  constexpr size_t count = (size_t{1} << 31) + 5;
  MwrtMesh mesh{2, nullptr};
  MwrtAxis axis{1, 2};
  MwNcclComm comm = mwrtCommunicator(&mesh, &axis, 1);
  std::span data(static_cast<uint8_t *>(mwrtAllocate(count)), count);
  std::ranges::fill(data, 200 + device.getId());
  data.back() = 7;
  mwrtCheck(host::allReduce(data.data(), data.data(), count, MwNcclUint8,
                            MwNcclSum, comm, mwrtStream()));
  mwrtWait(mwrtStream());
  report = " " + std::to_string(std::ranges::count(data, uint8_t{401 % 256})) +
           " sums, then " + std::to_string(data.back());
}

static Status run(const std::string &backendName, const std::string &check) {
  int64_t numDevices = check == "exchange" ? 4 : 2;
  auto *body = check == "exchange"   ? exchange
               : check == "disagree" ? disagree
                                     : sumLargeBuffer;
  auto program = [&](Device &device) {
    std::string report;
    if (device.run([&] { body(device, report); }))
      if (auto all = device.gather(makeMessage<char>(report), "returned"))
        for (size_t id = 0; id < all->size(); ++id)
          std::printf("%zu:%.*s\n", id, static_cast<int>((*all)[id].size()),
                      reinterpret_cast<const char *>((*all)[id].data()));
    return device.getStatus();
  };
  if (backendName == "threads") {
    Result<RunStatistics> statistics = launchThreads(
        numDevices, [&](int64_t) { (void)program(*Device::getCurrent()); });
    return statistics ? ok() : statistics.getError();
  }

  Backend backend = backendName == "mpi" ? Backend::Mpi : Backend::Nccl;
  Result<std::optional<Placement>> placement = findPlacement(backend);
  if (!placement)
    return placement.getError();
  if (Status status = checkBackend(backend, 1, {}); !status)
    return status;
  if (!*placement)
    return startRanks(
        backend, numDevices,
        {std::filesystem::read_symlink("/proc/self/exe"), backendName, check});
  runRank(backend, **placement, {numDevices, "", "", check}, {}, program);
  return ok();
}

int main(int argc, char **argv) {
  Status status = argc == 3 ? run(argv[1], argv[2]) : Error{"give two words"};
  if (!status && !status.getError().message.empty())
    printError(status.getError().message);
  return status ? EXIT_SUCCESS : EXIT_FAILURE;
}
