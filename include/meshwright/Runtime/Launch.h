//===- Launch.h - Running devices as threads --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_RUNTIME_LAUNCH_H
#define MESHWRIGHT_RUNTIME_LAUNCH_H

#include "meshwright/Sharding/Result.h"

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

namespace meshwright::runtime {

/// The most devices that one process runs as threads.
constexpr int64_t maxLocalDevices = 1024;

/// Fails if `launchThreads` would refuse that many devices.
Status checkLocalDeviceCount(int64_t numDevices);

struct LaunchOptions {
  /// How long a device waits for one operation while others still compute. A
  /// true deadlock is reported at once.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  /// The bytes that all devices together may hold from `mwrtAllocate`; by
  /// default, the host's memory.
  std::optional<uint64_t> memoryLimit;
  /// Fills fresh memory with 0xFF, so that reading it by mistake gives NaN.
  bool poisonMemory = false;

  /// After a failure a device stops at its next call into the runtime, and
  /// nothing can stop one that makes none. If one is still computing after
  /// `gracePeriod`, `onUnresponsive` gets the failure on the launching thread,
  /// so that a tool can report it and exit. Otherwise the launch keeps waiting.
  std::function<void(const Error &)> onUnresponsive;
  std::chrono::milliseconds gracePeriod = std::chrono::seconds(2);
};

/// What a run cost. Each figure is that of the device where it is largest.
struct RunStatistics {
  /// For n ranks and S bytes in the larger buffer, an all-reduce counts
  /// 2S(n-1)/n; an all-gather, reduce-scatter or all-to-all S(n-1)/n; and a
  /// broadcast, or a send to another device, S. The sum can be fractional.
  double bytesSent = 0;
  /// The number of data calls, by NCCL's name, such as "ncclAllReduce".
  std::map<std::string, int64_t> calls;
  /// The most memory held from `mwrtAllocate` at one time.
  uint64_t peakBytes = 0;
};

/// Runs `program` once for each device id, each on a thread of its own, where
/// it can call meshwright-c/Runtime.h and the functions of HostNccl.h. Returns
/// the first failure of any device, after all have stopped.
///
/// A failure leaves `program` by `longjmp`, so it must own nothing that has a
/// destructor while it calls compiled code or the runtime. Memory from
/// `mwrtAllocate` is released by the launch: copy results out before returning.
Result<RunStatistics>
launchThreads(int64_t numDevices,
              const std::function<void(int64_t device)> &program,
              const LaunchOptions &options = {});

struct Symbol {
  const char *name;
  void *address;
};

/// What a JIT must define for code that runs under `launchThreads`: the C
/// runtime, NCCL's entry points, and `_mlir_memref_to_llvm_alloc` and `_free`,
/// which MLIR calls under its `use-generic-functions` option.
std::span<const Symbol> getThreadsSymbols();

} // namespace meshwright::runtime

#endif // MESHWRIGHT_RUNTIME_LAUNCH_H
