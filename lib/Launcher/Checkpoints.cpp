//===- Checkpoints.cpp - Loading and saving in a run ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Checkpoints.h"
#include "Runtime/Activities.h"
#include "TensorIO/Elements.h"

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <set>

using namespace meshwright;
using namespace meshwright::checkpoint;
using namespace meshwright::execution;
using namespace meshwright::runtime;

static TensorSpec getSpec(const Port &port, ObjectType object) {
  return {object, port.name, port.type, port.shape, port.layout, port.chunks};
}

//===----------------------------------------------------------------------===//
// Loading
//===----------------------------------------------------------------------===//

static Status checkType(const Port &port, const StoredTensor &tensor) {
  if (tensor.type == port.type && port.allows(tensor.shape))
    return ok();
  return errorAt(port.site, "tensor '" + port.name + "' in " +
                                tensor.shards.front().path + " is a " +
                                tensor.type.formatTensorType(tensor.shape) +
                                ", but the program takes a " +
                                formatTensorType(port.type, port.shape));
}

Result<LoadedCheckpoint> LoadedCheckpoint::open(const Program &program,
                                                const std::string &path,
                                                const TensorFile *given) {
  Result<Checkpoint> stored = Checkpoint::open(path);
  if (!stored)
    return stored.getError();
  bool hasState =
      std::ranges::any_of(program.getState(), [&](const Port &port) {
        return stored->find(port.name) != nullptr;
      });

  LoadedCheckpoint loaded;
  for (const Port &port : program.getInputs()) {
    size_t index = loaded.isLoaded.size();
    bool isNeeded = index < program.main.signature.arguments.size()
                        ? std::ranges::count(program.parameters, index) > 0
                        : hasState;
    const StoredTensor *tensor = stored->find(port.name);
    if (!tensor && isNeeded)
      return errorAt(port.site, path + " has no tensor '" + port.name + "'");
    // A batch that the checkpoint happens to have must not hide a new one.
    if (!isNeeded && given && given->getEntries().contains(port.name))
      tensor = nullptr;
    if (Status status = tensor ? checkType(port, *tensor) : ok(); !status)
      return status.getError();
    loaded.isLoaded.push_back(tensor != nullptr);
  }
  if (std::ranges::count(loaded.isLoaded, true) == 0)
    return Error{"no argument is named like a tensor of " + path};
  loaded.stored = std::move(*stored);
  return loaded;
}

void LoadedCheckpoint::warnOfUnused(const Program &program) const {
  std::set<std::string> names;
  for (const Port &port : program.getInputs())
    names.insert(port.name);
  bool needsState = !program.getState().empty(),
       hasState = needsState && isLoaded.back(),
       hasOtherState = !stored.torchFiles.empty();
  std::vector<std::string> unused;
  for (const auto &[name, tensor] : stored.tensors) {
    if (names.contains(name))
      continue;
    if (tensor.object == ObjectType::Model || hasState)
      unused.push_back(name);
    else
      hasOtherState = true;
  }
  if (needsState && !hasState && hasOtherState)
    printWarning("the optimizer state in " + stored.path +
                 " is not that of @update, and is not loaded");
  if (!unused.empty())
    printWarning("the program does not use " + std::to_string(unused.size()) +
                 " tensor(s) of " + stored.path + ", such as '" +
                 unused.front() + "'");
}

Result<HostTensor> LoadedCheckpoint::readTile(const Port &port,
                                              const Mesh &mesh,
                                              int64_t device) const {
  const StoredTensor &tensor = *stored.find(port.name);
  TensorSpec spec = getSpec(port, tensor.object);
  spec.shape = tensor.shape;
  Result<HostTensor> tile = HostTensor::create(
      port.type, getLocalShape(spec.shape, spec.layout, spec.chunks));
  if (!tile)
    return tile;
  fillPoison(*tile);
  if (Status status = loadShard(stored, spec, mesh, getPosition(mesh, device),
                                tile->getBytes());
      !status)
    return status.getError();
  return tile;
}

//===----------------------------------------------------------------------===//
// Saving
//===----------------------------------------------------------------------===//

/// Saving over the checkpoint that was loaded means to update it, and not to
/// cut it down to what this run knows.
static Status checkNothingIsLost(const Checkpoint &origin,
                                 const std::set<std::string_view> &saved) {
  auto refuse = [&](const std::string &what) {
    return Error{"replacing " + origin.path + " would lose " + what +
                 ", which this run does not save; --save to another directory"};
  };
  for (const auto &[name, tensor] : origin.tensors)
    if (!saved.contains(name))
      return refuse("its tensor '" + name + "'");
  if (!origin.torchFiles.empty())
    return refuse("its optimizer and scheduler state in torch.save files");
  return ok();
}

Result<SavedCheckpoint>
SavedCheckpoint::create(const Program &program, const std::string &path,
                        const LoadedCheckpoint *origin) {
  if (program.parameters.empty())
    return Error{"there is nothing to --save: no argument is an mw.param"};
  SavedCheckpoint saved;
  saved.path = path;
  saved.mesh = program.getMesh();
  saved.inputs = program.parameters;
  std::vector<Port> ports = program.getInputs();
  size_t numArguments = program.main.signature.arguments.size();
  for (size_t index = numArguments; index < ports.size(); ++index)
    saved.inputs.push_back(index);

  std::set<std::string_view> names;
  for (size_t index : saved.inputs)
    if (const Port &port = ports[index]; !names.insert(port.name).second)
      return errorAt(port.site, "the name '" + port.name + "' is taken");
  // Without its frozen weights, the next run would take random ones.
  for (size_t index = 0; origin && index < numArguments; ++index)
    if (const Port &port = ports[index];
        origin->get().find(port.name) &&
        std::ranges::count(port.shape, dynamicExtent) == 0 &&
        names.insert(port.name).second)
      saved.inputs.push_back(index);

  for (size_t index : saved.inputs) {
    const Port &port = ports[index];
    if (std::ranges::count(port.shape, dynamicExtent) > 0)
      return errorAt(port.site,
                     "to save '" + port.name + "', its shape must be static");
    saved.specs.push_back(getSpec(port, index < numArguments
                                            ? ObjectType::Model
                                            : ObjectType::Optimizer));
    if (Status status = checkSpec(saved.specs.back()); !status)
      return errorAt(port.site, status.getError().message);
  }
  if (std::error_code ignored;
      origin && std::filesystem::equivalent(origin->get().path, path, ignored))
    if (Status status = checkNothingIsLost(origin->get(), names); !status)
      return status.getError();
  return saved;
}

Status SavedCheckpoint::begin(bool overwrite) {
  Result<CheckpointWriter> begun = CheckpointWriter::begin(path, overwrite);
  if (!begun)
    return begun.getError();
  writer.emplace(std::move(*begun));
  return ok();
}

Status SavedCheckpoint::saveTiles(int64_t device,
                                  const TileGetter &getTile) const {
  // One at a time, since each is a copy of what the device holds.
  for (size_t i = 0; i < specs.size(); ++i) {
    if (isReplica(specs[i].layout, mesh, device))
      continue;
    Result<HostTensor> tile = getTile(inputs[i]);
    if (!tile)
      return Error{specs[i].name + ": " + tile.getError().message};
    std::shared_lock lock(*mutex);
    if (isAbandoned)
      return Error{"the run has failed"};
    DeviceShard shard{specs[i], tile->getBytes()};
    if (Status status =
            saveShards(path, mesh, getPosition(mesh, device), {&shard, 1});
        !status)
      return status;
  }
  return ok();
}

Status SavedCheckpoint::commit(int64_t stepsTaken,
                               const LoadedCheckpoint *origin) {
  return writer->commit({specs, getParallelism(mesh, specs), stepsTaken,
                         origin ? &origin->get() : nullptr});
}

void SavedCheckpoint::abandon() {
  std::unique_lock lock(*mutex);
  isAbandoned = true;
  writer.reset();
  removeRemains(path);
}

void SavedCheckpoint::removeRemains(const std::string &path) {
  // A new writer clears them, and takes its own directory away when it ends.
  (void)CheckpointWriter::begin(path, /*overwrite=*/true);
}
