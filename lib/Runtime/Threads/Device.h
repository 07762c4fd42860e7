//===- Device.h - The state of one device's thread --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_THREADS_DEVICE_H
#define MESHWRIGHT_LIB_RUNTIME_THREADS_DEVICE_H

#include "Runtime/Threads/World.h"
#include "meshwright-c/Runtime.h"

#include <csetjmp>
#include <deque>
#include <optional>

namespace meshwright::runtime {

/// The memory that the devices of a run share.
struct MemoryBudget {
  uint64_t limit;
  std::atomic<uint64_t> used = 0;
};

/// Implements the C runtime and the NCCL entry points for one thread. A method
/// that fails records the cause in the world and returns normally, so that its
/// caller can `unwind` with no destructor left to run.
class Device {
public:
  Device(int64_t id, World &world, MemoryBudget &budget, bool poisonMemory)
      : id(id), world(world), budget(budget), poisonMemory(poisonMemory) {}
  Device(const Device &) = delete;
  ~Device();

  /// The device that the calling thread runs, or null.
  static Device *getCurrent();

  /// Runs `program` on the calling thread, until it returns or unwinds.
  void run(const std::function<void(int64_t)> &program);

  /// Leaves the program if the run has failed, on this device or another.
  void unwindIfFailed();
  [[noreturn]] void unwind();
  void fail(const std::string &message);

  // The C runtime.
  int64_t getPosition(const MwrtMesh &mesh);
  MwNcclComm getCommunicator(const MwrtMesh &mesh,
                             std::span<const MwrtAxis> axes);
  MwNcclStream getStream() { return &steps; }
  void setSite(const char *newSite) { site = newSite; }
  void check(int status);
  int64_t record(MwNcclStream stream);
  /// Without a ticket, waits for everything.
  void wait(MwNcclStream stream, std::optional<int64_t> ticket = std::nullopt);
  void *allocate(size_t size);
  void deallocate(void *pointer);

  // NCCL. These return its status codes.
  int enqueue(Call call, MwNcclComm comm, MwNcclStream stream);
  int startGroup();
  int endGroup();

  const RunStatistics &getStatistics() const { return statistics; }

private:
  /// Calls that progress together.
  using Step = std::vector<Call>;

  /// Checks that the runtime function `name` may use `stream` now.
  bool mayUseStream(const char *name, MwNcclStream stream);
  int submitGroup();
  const Call *
  findPendingCall(const std::function<bool(const Call &)> &predicate) const;

  int64_t id;
  World &world;
  MemoryBudget &budget;
  bool poisonMemory;

  std::jmp_buf exitPoint;
  const char *site = nullptr;
  std::map<SplitRequest, TeamMember> communicators;

  int groupDepth = 0;
  /// The calls since the outermost `ncclGroupStart`.
  std::vector<Call> group;
  /// The stream: work that is enqueued, and runs in order once waited for.
  std::deque<Step> steps;
  /// How many steps have left the stream. A ticket is a value of this count.
  int64_t numCompleted = 0;

  std::map<void *, size_t> allocations;
  uint64_t allocatedBytes = 0;
  RunStatistics statistics;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_THREADS_DEVICE_H
