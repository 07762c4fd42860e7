//===- Launch.cpp - A thread for each device ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Runtime/Launch.h"
#include "Runtime/HostDevice.h"
#include "Runtime/Threads/World.h"

#include <thread>

using namespace meshwright;
using namespace meshwright::runtime;

namespace {
class ThreadDevice final : public HostDevice {
public:
  ThreadDevice(int64_t id, World &world, MemoryBudget &budget,
               bool poisonMemory)
      : HostDevice(id, world.getNumDevices(), "device", budget, poisonMemory),
        world(world) {}

  void failRun(const std::string &message) override { world.fail(message); }
  bool hasFailed() const override { return world.hasFailed(); }
  void post(int64_t target, Message message) override {
    world.post(getId(), target, std::move(message));
  }
  Result<Message> receive(int64_t source,
                          const std::string &activity) override {
    if (std::optional<Message> message =
            world.receive(getId(), source, activity))
      return std::move(*message);
    return getStatus().getError();
  }

private:
  void split(const SplitRequest &request, Communicator &comm) override {
    comm.native = world.split(getId(), request, comm.members);
  }
  void execute(const Step &step) override { world.execute(getId(), step); }

  World &world;
};
} // namespace

Status runtime::checkLocalDeviceCount(int64_t numDevices) {
  if (numDevices < 1)
    return Error{"a run needs at least one device"};
  if (numDevices > maxLocalDevices)
    return Error{"a mesh of " + std::to_string(numDevices) +
                 " devices is too large to run locally; the limit is " +
                 std::to_string(maxLocalDevices)};
  return ok();
}

Result<RunStatistics>
runtime::launchThreads(int64_t numDevices,
                       const std::function<void(int64_t)> &program,
                       const LaunchOptions &options) {
  if (Status status = checkLocalDeviceCount(numDevices); !status)
    return status.getError();

  World world(numDevices, options);
  MemoryBudget budget(options);
  std::deque<ThreadDevice> devices;
  std::vector<std::jthread> threads;
  for (int64_t id = 0; id < numDevices; ++id) {
    Device &device =
        devices.emplace_back(id, world, budget, options.poisonMemory);
    try {
      threads.emplace_back([&device, &program, &world, id] {
        (void)device.run([&] { program(id); });
        world.finish(id);
      });
    } catch (const std::system_error &error) {
      device.fail(std::string("cannot start a thread: ") + error.what());
      world.finish(id);
    }
  }
  if (Status status = world.join(); !status)
    return status.getError();
  RunStatistics maximum;
  for (const Device &device : devices)
    device.getCounters().mergeInto(maximum);
  return maximum;
}
