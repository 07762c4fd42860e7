//===- HostDevice.h - A device that is the host's CPU -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_HOSTDEVICE_H
#define MESHWRIGHT_LIB_RUNTIME_HOSTDEVICE_H

#include "Runtime/Device.h"

#include <atomic>
#include <deque>

namespace meshwright::runtime {

/// The memory that the devices of a process share.
struct MemoryBudget {
  explicit MemoryBudget(const LaunchOptions &options);

  uint64_t limit;
  std::atomic<uint64_t> used = 0;
};

/// A device whose buffers are host memory. Nothing moves until the program
/// waits for it, so a missing wait cannot work by luck.
class HostDevice : public Device {
public:
  ~HostDevice() override;

  MwNcclStream getStream() override { return &steps; }
  void *allocate(size_t size) override;
  void deallocate(void *pointer) override;
  void *adopt(HostTensor tensor) override;
  void copy(void *target, const void *source, size_t size) override;

protected:
  HostDevice(int64_t id, int64_t numDevices, const std::string &noun,
             MemoryBudget &budget, bool poisonMemory)
      : Device(id, numDevices, noun), budget(budget),
        poisonMemory(poisonMemory) {}

  /// Completes `step` together with the other devices.
  virtual void execute(const Step &step) = 0;

private:
  void submit(std::vector<Step> newSteps) override;
  void await(int64_t end) override;
  std::string describeUnawaited() const override {
    return steps.front().front().describe();
  }
  void begin() override { computeStart = getTime(); }
  void finish() override;
  const Call *findPendingUser(std::span<const std::byte> memory) const;

  MemoryBudget &budget;
  bool poisonMemory;
  /// The stream: work that is enqueued, and runs in order once waited for.
  std::deque<Step> steps;
  std::map<void *, size_t> allocations;
  /// The buffer that was freed last, until the next allocation. A step thus
  /// finds the pages of the one before.
  void *spare = nullptr;
  size_t spareSize = 0;
  std::vector<HostTensor> adopted;
  double computeStart = 0;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_HOSTDEVICE_H
