//===- ShardedTensor.cpp - Values that stay on their devices --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CAPI/ShardedTensor.h"
#include "Launcher/Words.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

static Status checkType(ElementType type, ShapeSpan shape, const Port &port) {
  if (type == port.type && port.allows(shape))
    return port.checkDivides(shape);
  return Error{"the value is a " + formatTensorType(type, shape) +
               ", but the program takes a " +
               formatTensorType(port.type, port.shape)};
}

Result<ShardedTensor> ShardedTensor::split(const HostTensor &whole, Port port,
                                           const Mesh &mesh) {
  if (Status status = checkType(whole.getElementType(), whole.getShape(), port);
      !status)
    return status.getError();
  port.shape = whole.getShape();
  Result<std::vector<HostTensor>> shards =
      splitTensor(whole, port.layout, mesh, port.chunks);
  if (!shards)
    return shards.getError();
  return ShardedTensor{std::move(port), mesh, std::move(*shards)};
}

Result<HostTensor> ShardedTensor::join(ReplicaCheck check) const {
  return joinShards(shards, port.shape, port.layout, mesh, check, port.chunks);
}

/// An axis of one device makes no difference to what each device holds.
static Layout dropUnitAxes(Layout layout) {
  auto isUnit = [](const AxisRef &axis) { return axis.size == 1; };
  for (AxisList &axes : layout.dims)
    std::erase_if(axes, isUnit);
  AxisList unreduced = layout.unreduced;
  std::erase_if(unreduced, isUnit);
  layout.setUnreduced(unreduced, layout.combiner);
  return layout;
}

/// Chunks make no difference to a dimension that is whole.
static Chunks getSplitChunks(const Port &port) {
  bool isSplit = !port.chunks.empty() &&
                 getGroupSize(port.layout.dims[port.chunks.dim]) > 1;
  return isSplit ? port.chunks : Chunks();
}

static Status checkInput(const ShardedTensor &input, const Port &port,
                         const Mesh &mesh) {
  if (Status status = checkType(input.port.type, input.port.shape, port);
      !status)
    return status;
  if (input.mesh != mesh)
    return Error{"the value lies on another mesh than the program's"};
  if (dropUnitAxes(input.port.layout) != dropUnitAxes(port.layout))
    return Error{"the value is sharded as " + input.port.layout.toString(mesh) +
                 ", but the program takes it as " + port.layout.toString(mesh)};
  if (getSplitChunks(input.port) != getSplitChunks(port))
    return Error{"the value is split by other chunks than the program takes"};
  return ok();
}

namespace {
/// What one device owns during a run.
struct DeviceData {
  std::vector<int64_t> argumentWords;
  std::vector<int64_t> resultWords;
  std::vector<Result<HostTensor>> results;
};
} // namespace

static Result<ShardedTensor> takeResult(const Signature &signature,
                                        size_t index,
                                        std::span<DeviceData> devices) {
  ShardedTensor tensor{signature.results[index], signature.mesh, {}};
  // An array lies on all ranks of a pipeline, so that any program can take it.
  for (int64_t id = 0; id < std::ssize(devices); ++id)
    if (int64_t holder = tensor.port.holders.getStandIn(tensor.mesh, id);
        holder != id)
      devices[id].results[index] = devices[holder].results[index];
  for (DeviceData &device : devices) {
    if (!device.results[index])
      return device.results[index].getError();
    tensor.shards.push_back(std::move(*device.results[index]));
    if (tensor.shards.back().getShape() != tensor.shards.front().getShape())
      return Error{"devices return different shapes"};
  }
  tensor.port.shape =
      tensor.port.getWholeShape(tensor.shards.front().getShape());
  return tensor;
}

Result<ShardedOutcome>
execution::runOnShards(EntryPoint *entry, const Signature &signature,
                       std::span<const ShardedTensor *const> inputs,
                       const LaunchOptions &options) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port &port = signature.arguments[i];
    if (Status status = checkInput(*inputs[i], port, signature.mesh); !status)
      return Error{"'" + port.name + "': " + status.getError().message};
  }
  std::vector<DeviceData> devices(signature.mesh.getNumDevices());
  for (size_t id = 0; id < devices.size(); ++id) {
    for (size_t i = 0; i < inputs.size(); ++i)
      appendWords(signature.arguments[i],
                  const_cast<HostTensor &>(inputs[i]->shards[id]),
                  devices[id].argumentWords);
    devices[id].resultWords.resize(countWords(signature.results));
  }

  auto runDevice = [&](int64_t id) {
    DeviceData &device = devices[id];
    entry(device.argumentWords.data(), device.resultWords.data());
    const int64_t *words = device.resultWords.data();
    for (const Port &port : signature.results) {
      device.results.push_back(port.holders.include(signature.mesh, id)
                                   ? readWords(port, words)
                                   : HostTensor::create(port.type, {0}));
      words += countWords(port);
    }
  };
  Result<RunStatistics> statistics =
      launchThreads(std::ssize(devices), runDevice, options);
  if (!statistics)
    return statistics.getError();

  ShardedOutcome outcome{{}, std::move(*statistics)};
  for (size_t i = 0; i < signature.results.size(); ++i) {
    Result<ShardedTensor> result = takeResult(signature, i, devices);
    if (!result)
      return Error{signature.results[i].name + ": " +
                   result.getError().message};
    outcome.results.push_back(std::move(*result));
  }
  return outcome;
}
