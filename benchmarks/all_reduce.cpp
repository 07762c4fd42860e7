//===- all_reduce.cpp - An all-reduce beside a bare one -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Usage: mw-bench-all-reduce mpi|nccl RANKS MAX_BYTES [--share-gpu]
//
// Times a sum of f32 made as lowered code makes it, and the library's own call
// on the same buffers and ranks. The two take turns, and the medians count.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Activities.h"
#include "Runtime/Process/Ranks.h"
#include "meshwright/Runtime/HostNccl.h"

#ifdef MESHWRIGHT_HAS_CUDA
#include "Runtime/Cuda/CudaApi.h"
#endif
#ifdef MESHWRIGHT_HAS_MPI
#include "Runtime/Mpi/MpiApi.h"
#endif

#include <algorithm>
#include <filesystem>

using namespace meshwright;
using namespace meshwright::runtime;

constexpr int numRounds = 41;
constexpr int callsPerRound = 4;

namespace {
struct AllReduce {
  /// Returns the library's status.
  int callLibrary() const;
  void runBare() const;
  void runLowered() const;

  Backend backend;
  Device &device;
  MwNcclComm comm;
  void *send, *recv;
  size_t count;
};
} // namespace

int AllReduce::callLibrary() const {
#ifdef MESHWRIGHT_HAS_CUDA
  if (backend == Backend::Nccl)
    return CudaApi::get()->ncclAllReduce(
        send, recv, count, ncclFloat32, ncclSum, static_cast<ncclComm_t>(comm),
        static_cast<CUstream>(device.getStream()));
#endif
#ifdef MESHWRIGHT_HAS_MPI
  if (const Result<MpiApi> &mpi = MpiApi::get())
    return mpi->MPI_Allreduce(send, recv, static_cast<int>(count), mpi->float32,
                              mpi->sum, mpi->world);
#endif
  return MwNcclInvalidUsage;
}

void AllReduce::runBare() const {
  for (int call = 0; call < callsPerRound; ++call)
    device.check(callLibrary());
#ifdef MESHWRIGHT_HAS_CUDA
  if (backend == Backend::Nccl &&
      CudaApi::get()->cuStreamSynchronize(
          static_cast<CUstream>(device.getStream())) != CUDA_SUCCESS)
    device.fail("cuStreamSynchronize failed");
#endif
}

void AllReduce::runLowered() const {
  (void)device.run([&] {
    for (int call = 0; call < callsPerRound; ++call) {
      mwrtSetSite("the benchmark");
      int status = host::allReduce(send, recv, count, MwNcclFloat32, MwNcclSum,
                                   comm, mwrtStream());
      // A program for CUDA shows the call to the runtime, and then makes it.
      mwrtCheck(backend == Backend::Nccl ? callLibrary() : status);
      mwrtWait(mwrtStream());
    }
  });
}

/// The microseconds of one call of each kind.
static std::array<double, 2> measure(const AllReduce &sum) {
  std::array<std::vector<double>, 2> times;
  for (int round = 0; round < numRounds; ++round) {
    for (int kind : {round % 2, 1 - round % 2}) {
      auto start = std::chrono::steady_clock::now();
      kind == 0 ? sum.runLowered() : sum.runBare();
      std::chrono::duration<double, std::micro> time =
          std::chrono::steady_clock::now() - start;
      times[kind].push_back(time.count() / callsPerRound);
    }
  }
  std::ranges::for_each(times, std::ranges::sort);
  return {times[0][numRounds / 2], times[1][numRounds / 2]};
}

static Status benchmark(Backend backend, Device &device, int64_t maxBytes) {
  MwrtMesh mesh{device.getNumDevices(), nullptr};
  MwrtAxis axis{1, mesh.numDevices};
  AllReduce sum{backend, device,  device.getCommunicator(mesh, {&axis, 1}),
                nullptr, nullptr, 0};
  for (void **buffer : {&sum.send, &sum.recv}) {
    Result<HostTensor> values =
        HostTensor::createRandom(ElementType::F32, {maxBytes / 4}, /*seed=*/0);
    if (!values)
      return values.getError();
    *buffer = device.adopt(std::move(*values));
  }

  if (device.getId() == 0)
    std::puts("| Bytes | Meshwright, µs | Bare, µs | Ratio |\n"
              "| ---: | ---: | ---: | ---: |");
  for (int64_t bytes = 4096; bytes <= maxBytes; bytes *= 4) {
    sum.count = bytes / 4;
    auto [ours, bare] = measure(sum);
    if (device.getId() == 0)
      std::printf("| %lld | %.1f | %.1f | %.2f |\n",
                  static_cast<long long>(bytes), ours, bare, ours / bare);
  }
  return ok();
}

static Status run(std::vector<std::string> words) {
  RankOptions options;
  options.timeout = std::chrono::minutes(2);
  options.shareGpu = words.size() == 5 && words[4] == "--share-gpu";
  Error usage{"give mpi|nccl RANKS MAX_BYTES [--share-gpu]"};
  if (words.size() != 4U + options.shareGpu ||
      (words[1] != "mpi" && words[1] != "nccl"))
    return usage;
  Backend backend = words[1] == "mpi" ? Backend::Mpi : Backend::Nccl;
  int64_t numRanks = std::strtoll(words[2].c_str(), nullptr, 10);
  int64_t maxBytes = std::strtoll(words[3].c_str(), nullptr, 10);
  if (numRanks < 1 || maxBytes < 1 || maxBytes > INT32_MAX)
    return usage;

  Result<std::optional<Placement>> placement = findPlacement(backend);
  if (!placement)
    return placement.getError();
  if (Status status = checkBackend(backend, *placement ? 1 : numRanks, options);
      !status)
    return status;
  if (!*placement) {
    words.front() = std::filesystem::read_symlink("/proc/self/exe");
    return startRanks(backend, numRanks, words);
  }
  runRank(backend, **placement, {numRanks, "", "", words[3]}, options,
          [&](Device &device) { return benchmark(backend, device, maxBytes); });
  return ok();
}

int main(int argc, char **argv) {
  Status status = run({argv, argv + argc});
  if (!status && !status.getError().message.empty())
    printError(status.getError().message);
  return status ? EXIT_SUCCESS : EXIT_FAILURE;
}
