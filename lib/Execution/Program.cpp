//===- Program.cpp - A compiled program and how to run it -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/Program.h"
#include "Execution/Words.h"

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

namespace {
/// What one device owns during a run.
struct DeviceData {
  std::vector<HostTensor> arguments;
  std::vector<int64_t> argumentWords;
  std::vector<int64_t> resultWords;
  std::vector<Result<HostTensor>> results;
};
} // namespace

static Result<DeviceData> prepareDevice(const Signature &signature,
                                        std::span<const HostTensor> inputs,
                                        int64_t device) {
  DeviceData data;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port &port = signature.arguments[i];
    Result<HostTensor> shard =
        extractShard(inputs[i], port.layout, signature.mesh, device);
    if (!shard)
      return Error{port.name + ": " + shard.getError().message};
    // Moving a tensor leaves its elements where they are.
    appendWords(port, *shard, data.argumentWords);
    data.arguments.push_back(std::move(*shard));
  }
  for (const Port &port : signature.results)
    data.resultWords.resize(data.resultWords.size() + countWords(port));
  return data;
}

static Result<HostTensor> joinResult(const Signature &signature, size_t index,
                                     std::span<DeviceData> devices,
                                     ReplicaCheck check) {
  std::vector<HostTensor> shards;
  for (DeviceData &device : devices) {
    if (!device.results[index])
      return device.results[index].getError();
    shards.push_back(std::move(*device.results[index]));
  }
  // A dynamic dimension is never split.
  const Port &port = signature.results[index];
  Shape shape = port.shape;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (shape[dim] == dynamicExtent)
      shape[dim] = shards.front().getShape()[dim];
  return joinShards(shards, shape, port.layout, signature.mesh, check);
}

Result<Outcome> execution::runOnThreads(EntryPoint *entry,
                                        const Signature &signature,
                                        std::span<const HostTensor> inputs,
                                        const LaunchOptions &options,
                                        ReplicaCheck check) {
  std::vector<DeviceData> devices;
  for (int64_t id = 0; id < signature.mesh.getNumDevices(); ++id) {
    Result<DeviceData> data = prepareDevice(signature, inputs, id);
    if (!data)
      return data.getError();
    devices.push_back(std::move(*data));
  }

  auto runDevice = [&](int64_t id) {
    DeviceData &device = devices[id];
    entry(device.argumentWords.data(), device.resultWords.data());
    const int64_t *words = device.resultWords.data();
    for (const Port &port : signature.results) {
      device.results.push_back(readWords(port, words));
      words += countWords(port);
    }
  };
  Result<RunStatistics> statistics =
      launchThreads(std::ssize(devices), runDevice, options);
  if (!statistics)
    return statistics.getError();

  Outcome outcome{{}, std::move(*statistics)};
  for (size_t i = 0; i < signature.results.size(); ++i) {
    Result<HostTensor> whole = joinResult(signature, i, devices, check);
    if (!whole)
      return Error{signature.results[i].name + ": " + whole.getError().message};
    outcome.results.push_back(std::move(*whole));
  }
  return outcome;
}
