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
    return port.checkDivides(tensor.shape);
  return errorAt(port.site, "tensor '" + port.name + "' in " +
                                tensor.shards.front().path + " is a " +
                                tensor.type.formatTensorType(tensor.shape) +
                                ", but the program takes a " +
                                formatTensorType(port.type, port.shape));
}

/// Training would go on from a state of zeros, with the steps counting on.
static Status checkNoStateIsLeft(const Program &program,
                                 const Checkpoint &stored,
                                 const TensorFile *given) {
  std::span<const Port> state = program.getState();
  bool hasOtherState =
      !stored.torchFiles.empty() ||
      std::ranges::any_of(stored.tensors, [](const auto &entry) {
        return entry.second.object != ObjectType::Model;
      });
  if (state.empty() || !hasOtherState ||
      (given && given->getEntries().contains(state.front().name)))
    return ok();
  return errorAt(state.front().site,
                 "the optimizer state in " + stored.path +
                     " is not that of @update: it has no '" +
                     state.front().name +
                     "'; pass --weights-only to start the state from zero");
}

/// `port` is an argument that `stored` lacks, and may be a frozen weight.
static Status checkMayBeRandom(const Port &port, const Checkpoint &stored) {
  auto refuse = [&](const std::string &reason) {
    return errorAt(
        port.site,
        "'" + port.name + "' is not in " + stored.path +
            ": the run that saved it " + reason + "; pass " +
            (stored.unsavedInputs.nextBatch > 0 ? "--data or " : "") +
            "--inputs again, or --random-inputs for random values");
  };
  if (std::ranges::count(stored.unsavedInputs.given, port.name) > 0)
    return refuse("took that from a file");
  // Version 0.1 trained without a record of its inputs. Integers alone are
  // tokens or labels: even a quantised weight has scales.
  bool isUnrecorded = stored.listsTensors && !stored.isFromNanotron &&
                      stored.step > 0 && stored.unsavedInputs.given.empty() &&
                      stored.unsavedInputs.random.empty();
  if (isUnrecorded && isFloat(port.type))
    return refuse("left no record of it, and it may be a frozen weight");
  return ok();
}

Result<LoadedCheckpoint> LoadedCheckpoint::open(const Program &program,
                                                const RunOptions &options,
                                                const TensorFile *given,
                                                const Dataset *data) {
  const std::string &path = options.loadPath;
  Result<Checkpoint> stored = Checkpoint::open(path);
  if (!stored)
    return stored.getError();
  bool hasState =
      !options.weightsOnly &&
      std::ranges::any_of(program.getState(), [&](const Port &port) {
        return stored->find(port.name) != nullptr;
      });

  LoadedCheckpoint loaded;
  for (const Port &port : program.getInputs()) {
    size_t index = loaded.isLoaded.size();
    bool isState = index >= program.main.signature.arguments.size();
    bool isNeeded =
        isState ? hasState : std::ranges::count(program.parameters, index) > 0;
    const StoredTensor *tensor =
        isState && !hasState ? nullptr : stored->find(port.name);
    if (!tensor && isNeeded)
      return errorAt(port.site, path + " has no tensor '" + port.name + "'");
    // A batch that the checkpoint happens to have must not hide a new one.
    bool isInData = data && data->getArguments().contains(index);
    if (isInData ||
        (!isNeeded && given && given->getEntries().contains(port.name)))
      tensor = nullptr;
    if (!tensor && !isState && !isInData)
      loaded.others.push_back(port);
    if (Status status = tensor ? checkType(port, *tensor) : ok(); !status)
      return status.getError();
    loaded.isLoaded.push_back(tensor != nullptr);
  }
  if (std::ranges::count(loaded.isLoaded, true) == 0)
    return Error{"no argument is named like a tensor of " + path};
  if (!hasState && !options.weightsOnly)
    if (Status status = checkNoStateIsLeft(program, *stored, given); !status)
      return status.getError();
  loaded.stored = std::move(*stored);
  if (given || options.randomInputs)
    return loaded;
  for (const Port &port : loaded.others)
    if (Status status = checkMayBeRandom(port, loaded.stored); !status)
      return status.getError();
  return loaded;
}

void LoadedCheckpoint::warnOfUnmatched(const Program &program,
                                       const RunOptions &options) const {
  std::set<std::string> names;
  for (const Port &port : program.getInputs())
    names.insert(port.name);
  bool hasState = !program.getState().empty() && isLoaded.back();
  std::vector<std::string> unused;
  for (const auto &[name, tensor] : stored.tensors)
    if (!names.contains(name) &&
        (tensor.object == ObjectType::Model || hasState))
      unused.push_back(name);
  if (!unused.empty())
    printWarning("the program does not use " + std::to_string(unused.size()) +
                 " tensor(s) of " + stored.path + ", such as '" +
                 unused.front() + "'");

  if (!options.inputsPath.empty() || options.randomInputs)
    return;
  std::string unknown;
  for (const Port &port : others)
    if (std::ranges::count(stored.unsavedInputs.random, port.name) == 0)
      unknown += (unknown.empty() ? "'" : ", '") + port.name + "'";
  if (!unknown.empty())
    printWarning("without --inputs, what " + stored.path +
                 " does not have is random: " + unknown);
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

Result<SavedCheckpoint> SavedCheckpoint::create(const Program &program,
                                                const std::string &path,
                                                const LoadedCheckpoint *origin,
                                                const Dataset *data,
                                                std::optional<uint64_t> seed) {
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
  auto isInData = [&](size_t index) {
    return data && data->getArguments().contains(index);
  };
  // Without its frozen weights, the next run would take random ones.
  for (size_t index = 0; origin && index < numArguments; ++index)
    if (const Port &port = ports[index];
        origin->get().find(port.name) && !isInData(index) &&
        std::ranges::count(port.shape, dynamicExtent) == 0 &&
        names.insert(port.name).second)
      saved.inputs.push_back(index);
  // Nothing tells a frozen weight from the batch, which does not belong in a
  // checkpoint. So the next run is told where the other arguments came from.
  saved.unsaved.seed = seed.value_or(0);
  for (size_t index = 0; index < numArguments; ++index)
    if (const std::string &name = ports[index].name; !names.contains(name))
      (seed && !isInData(index) && !(origin && origin->has(index))
           ? saved.unsaved.random
           : saved.unsaved.given)
          .push_back(name);

  for (size_t index : saved.inputs) {
    const Port &port = ports[index];
    if (std::ranges::count(port.shape, dynamicExtent) > 0)
      return errorAt(port.site,
                     "to save '" + port.name + "', its shape must be static");
    saved.ports.push_back(port);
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
    if (!ports[i].hasOwnShard(mesh, device))
      continue;
    Result<HostTensor> tile = getTile(inputs[i]);
    if (!tile)
      return Error{specs[i].name + ": " + tile.getError().message};
    std::shared_lock lock(*mutex);
    if (isAbandoned)
      return Error{"the run has failed"};
    DeviceShard shard{specs[i], tile->getBytes()};
    // The files do not show where a pipeline was cut.
    int64_t position =
        getPosition(mesh, ports[i].holders.getInFirstRank(mesh, device));
    if (Status status = saveShards(path, mesh, position, {&shard, 1}); !status)
      return status;
  }
  return ok();
}

Status SavedCheckpoint::commit(int64_t step, int64_t nextBatch,
                               const LoadedCheckpoint *origin) {
  int64_t stepsTaken = step - (origin ? origin->get().step : 0);
  unsaved.nextBatch = nextBatch;
  Parallelism sizes = getParallelism(mesh, specs);
  sizes.dp = std::max<int64_t>(1, sizes.dp / ports.front().holders.axis.size);
  return writer->commit({specs, sizes, stepsTaken,
                         origin ? &origin->get() : nullptr,
                         /*version=*/std::nullopt, &unsaved});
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
