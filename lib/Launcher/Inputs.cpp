//===- Inputs.cpp - Where a run's inputs come from ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Inputs.h"
#include "Runtime/Activities.h"

#include <algorithm>
#include <charconv>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

static const std::string stepsKey = "meshwright.steps";
static const std::string nextBatchKey = "meshwright.next_batch";

Result<Progress> Progress::read(const TensorFile &file) {
  Progress progress;
  for (const auto &[key, count] :
       {std::pair(stepsKey, &progress.steps),
        std::pair(nextBatchKey, &progress.nextBatch)}) {
    auto found = file.getMetadata().find(key);
    if (found == file.getMetadata().end())
      continue;
    const std::string &text = found->second;
    std::from_chars(text.data(), text.data() + text.size(), *count);
    if (*count < 0 || text != std::to_string(*count))
      return Error{file.getPath() + ": the metadata's '" + key +
                   "' must be a whole number, 0 or more"};
  }
  return progress;
}

std::map<std::string, std::string> Progress::toMetadata() const {
  return {{stepsKey, std::to_string(steps)},
          {nextBatchKey, std::to_string(nextBatch)}};
}

static Status checkInput(const Port &port, const TensorFile &file) {
  auto found = file.getEntries().find(port.name);
  if (found == file.getEntries().end())
    return Error{file.getPath() + " has no tensor '" + port.name +
                 "'; it has " + file.listNames()};
  const TensorFile::Entry &entry = found->second;
  if (entry.type == port.type && port.allows(entry.shape))
    return port.checkDivides(entry.shape);
  return Error{"'" + port.name + "' in " + file.getPath() + " is a " +
               entry.type.formatTensorType(entry.shape) +
               ", but the program takes a " +
               formatTensorType(port.type, port.shape)};
}

Status Inputs::openSources(const Program &program, const RunOptions &options) {
  if (!options.inputsPath.empty()) {
    Result<TensorFile> opened = TensorFile::open(options.inputsPath);
    if (!opened)
      return opened.getError();
    file = std::move(*opened);
  }
  if (!options.dataPath.empty()) {
    Result<Dataset> opened = Dataset::open(options.dataPath, program);
    if (!opened)
      return opened.getError();
    data = std::move(*opened);
  }
  if (!options.loadPath.empty()) {
    Result<LoadedCheckpoint> loaded = LoadedCheckpoint::open(
        program, options, file ? &*file : nullptr, getData());
    if (!loaded)
      return loaded.getError();
    seed = options.seed.value_or(loaded->get().unsavedInputs.seed);
    checkpoint = std::move(*loaded);
  }
  return ok();
}

Status Inputs::findStart(const RunOptions &options) {
  // The progress belongs to the parameters.
  if (checkpoint) {
    start = {checkpoint->get().step, checkpoint->get().unsavedInputs.nextBatch};
  } else if (file) {
    Result<Progress> stored = Progress::read(*file);
    if (!stored)
      return stored.getError();
    start = *stored;
  }
  start.nextBatch = options.firstBatch.value_or(start.nextBatch);
  if (std::max(start.steps, start.nextBatch) > INT64_MAX - options.steps)
    return Error{"the number of steps overflows"};
  if (!data || options.cycle ||
      start.nextBatch + options.steps <= data->getNumBatches())
    return ok();
  std::string message =
      options.dataPath + " holds " + std::to_string(data->getNumBatches()) +
      " batch(es), too few for " + std::to_string(options.steps) + " step(s)";
  if (start.nextBatch == 0)
    return Error{message + "; --cycle starts it again when it runs out"};
  return Error{message + " after the first " + std::to_string(start.nextBatch) +
               "; --cycle starts it again when it runs out, and "
               "--first-batch=0 starts new data"};
}

/// Random labels beside real text would train on nothing, with no sign of it.
Status Inputs::checkNoneIsForgotten(const Program &program) const {
  for (size_t i = 0; i < program.main.signature.arguments.size(); ++i)
    if (!isInData(i) && !isLoaded(i) &&
        std::ranges::count(program.parameters, i) == 0)
      return errorAt(ports[i].site,
                     "'" + ports[i].name +
                         "' is not in the data; pass --inputs if all steps "
                         "have the same, or --random-inputs for random values");
  return ok();
}

Status Inputs::checkFile(const Program &program) {
  size_t numArguments = program.main.signature.arguments.size();
  // A file that has some of the state must have all, so that a misspelt name
  // does not reset a part.
  if (std::ranges::any_of(program.getState(), [&](const Port &port) {
        return file->getEntries().contains(port.name);
      }))
    numGiven = ports.size();
  for (size_t i = 0; i < numGiven; ++i)
    if (Status status =
            isLoaded(i) || isInData(i) ? ok() : checkInput(ports[i], *file);
        !status)
      return errorAt(ports[i].site,
                     (i < numArguments ? "argument " + std::to_string(i)
                                       : "optimizer state") +
                         ": " + status.getError().message +
                         (!data && start.nextBatch > 0
                              ? "; the run that saved it had --data"
                              : ""));
  return ok();
}

Result<Inputs> Inputs::open(const Program &program, const RunOptions &options) {
  Inputs inputs;
  inputs.ports = program.getInputs();
  inputs.numGiven = program.main.signature.arguments.size();
  inputs.seed = options.seed.value_or(0);
  Status status = inputs.openSources(program, options);
  if (status)
    status = inputs.findStart(options);
  if (status && inputs.file)
    status = inputs.checkFile(program);
  else if (status && inputs.data && !options.randomInputs)
    status = inputs.checkNoneIsForgotten(program);
  if (!status)
    return status.getError();
  return inputs;
}

std::string Inputs::getStepName(int64_t index) const {
  return "step " + std::to_string(start.steps + index + 1);
}

Result<Batch> Inputs::openBatch(int64_t index) const {
  return data->openBatch((start.nextBatch + index) % data->getNumBatches());
}

Result<HostTensor> execution::createRandomInput(const Port &argument,
                                                size_t index, uint64_t seed) {
  Shape shape = argument.shape;
  for (size_t dim = 0, next = 0; dim < shape.size(); ++dim)
    if (shape[dim] == dynamicExtent)
      shape[dim] =
          argument.sizeHint.empty()
              ? defaultDynamicExtent * getGroupSize(argument.layout.dims[dim])
              : argument.sizeHint[next++];
  // A large odd factor keeps the arguments of neighbouring seeds apart.
  return HostTensor::createRandom(argument.type, std::move(shape),
                                  seed * 0x9E3779B97F4A7C15 + index);
}

Result<HostTensor> Inputs::createRandom(size_t index) const {
  const Port &port = ports[index];
  Result<HostTensor> tensor = createRandomInput(port, index, seed);
  if (!tensor)
    return errorAt(port.site, "argument " + std::to_string(index) + ": " +
                                  tensor.getError().message);
  return tensor;
}

Status Inputs::keepRandomValues() {
  while (!file && randomValues.size() < numGiven) {
    size_t index = randomValues.size();
    Result<HostTensor> tensor = isLoaded(index) || isInData(index)
                                    ? HostTensor::create(ports[index].type, {0})
                                    : createRandom(index);
    if (!tensor)
      return tensor.getError();
    randomValues.push_back(std::move(*tensor));
  }
  return ok();
}

Result<HostTensor> Inputs::readTile(size_t index, const Port &port,
                                    const Mesh &mesh, int64_t device) const {
  if (isLoaded(index))
    return checkpoint->readTile(port, mesh, device);
  if (index >= numGiven)
    return readShard(
        port.type, port.shape, port.layout, mesh, device,
        [](size_t, std::span<std::byte> target) {
          std::ranges::fill(target, std::byte{0});
          return ok();
        },
        port.chunks);
  if (file) {
    const TensorFile::Entry &entry = file->getEntries().at(port.name);
    return readShard(
        port.type, entry.shape, port.layout, mesh, device,
        [&](size_t offset, std::span<std::byte> target) {
          return file->read(entry, offset, target);
        },
        port.chunks);
  }
  if (index < randomValues.size())
    return extractShard(randomValues[index], port.layout, mesh, device,
                        port.chunks);
  Result<HostTensor> whole = createRandom(index);
  return whole ? extractShard(*whole, port.layout, mesh, device, port.chunks)
               : whole;
}

Result<HostTensor> Inputs::readWhole(size_t index) const {
  Port whole = ports[index];
  whole.layout = Layout::getReplicated(whole.shape.size());
  return readTile(index, whole, Mesh(), 0);
}
