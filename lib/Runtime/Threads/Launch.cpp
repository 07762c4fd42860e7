//===- Launch.cpp - Running devices as threads ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Runtime/Launch.h"
#include "Runtime/HostMemory.h"
#include "Runtime/Threads/Device.h"

#include <algorithm>
#include <thread>

using namespace meshwright;
using namespace meshwright::runtime;

Status runtime::checkLocalDeviceCount(int64_t numDevices) {
  if (numDevices < 1)
    return Error{"a run needs at least one device"};
  if (numDevices > maxLocalDevices)
    return Error{"a mesh of " + std::to_string(numDevices) +
                 " devices is too large to run locally; the limit is " +
                 std::to_string(maxLocalDevices)};
  return ok();
}

static RunStatistics takeMaximum(const std::deque<Device> &devices) {
  RunStatistics maximum;
  for (const Device &device : devices) {
    const RunStatistics &own = device.getStatistics();
    maximum.bytesSent = std::max(maximum.bytesSent, own.bytesSent);
    maximum.peakBytes = std::max(maximum.peakBytes, own.peakBytes);
    for (const auto &[name, count] : own.calls)
      maximum.calls[name] = std::max(maximum.calls[name], count);
  }
  return maximum;
}

Result<RunStatistics>
runtime::launchThreads(int64_t numDevices,
                       const std::function<void(int64_t)> &program,
                       const LaunchOptions &options) {
  if (Status status = checkLocalDeviceCount(numDevices); !status)
    return status.getError();

  World world(numDevices, options);
  MemoryBudget budget{options.memoryLimit.value_or(getHostMemorySize())};
  std::deque<Device> devices;
  std::vector<std::jthread> threads;
  for (int64_t id = 0; id < numDevices; ++id) {
    Device &device =
        devices.emplace_back(id, world, budget, options.poisonMemory);
    try {
      threads.emplace_back([&device, &program] { device.run(program); });
    } catch (const std::system_error &error) {
      device.fail(std::string("cannot start a thread: ") + error.what());
      world.finish(id);
    }
  }
  if (Status status = world.join(); !status)
    return status.getError();
  return takeMaximum(devices);
}
