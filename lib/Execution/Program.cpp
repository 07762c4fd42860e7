//===- Program.cpp - A compiled program and how to run it -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/Program.h"

#include <algorithm>
#include <bit>
#include <cstring>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

namespace {
/// The words of a memref descriptor. The sizes and strides follow.
enum DescriptorWord : uint8_t { Allocated, Aligned, Offset, Sizes };

/// What one device owns during a run.
struct DeviceData {
  std::vector<HostTensor> arguments;
  std::vector<int64_t> argumentWords;
  std::vector<int64_t> resultWords;
  std::vector<Result<HostTensor>> results;
};
} // namespace

static size_t countWords(const Port &port) {
  return port.isScalar ? 1 : Sizes + 2 * port.shape.size();
}

static void appendWords(const Port &port, HostTensor &shard,
                        std::vector<int64_t> &words) {
  std::span<std::byte> bytes = shard.getBytes();
  if (port.isScalar) {
    std::memcpy(&words.emplace_back(), bytes.data(), bytes.size());
    return;
  }
  auto address = reinterpret_cast<intptr_t>(bytes.data());
  const Shape &shape = shard.getShape();
  Shape strides(shape.size(), 1);
  for (size_t dim = shape.size(); dim > 1; --dim)
    strides[dim - 2] = strides[dim - 1] * shape[dim - 1];
  words.insert(words.end(), {address, address, 0});
  words.insert(words.end(), shape.begin(), shape.end());
  words.insert(words.end(), strides.begin(), strides.end());
}

static Result<HostTensor> readWords(const Port &port, const int64_t *words) {
  Shape shape;
  const void *data = words;
  if (!port.isScalar) {
    shape.assign(words + Sizes, words + Sizes + port.shape.size());
    data = std::bit_cast<const void *>(words[Aligned]);
  }
  Result<HostTensor> shard = HostTensor::create(port.type, std::move(shape));
  if (!shard)
    return shard;
  std::span<std::byte> bytes = shard->getBytes();
  std::copy_n(static_cast<const std::byte *>(data), bytes.size(),
              bytes.begin());
  // Compiled code defines only the lowest bit.
  if (port.type == ElementType::Bool)
    for (std::byte &element : bytes)
      element &= std::byte{1};
  return shard;
}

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
