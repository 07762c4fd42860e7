//===- Inputs.cpp - Where a run's inputs come from ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Inputs.h"
#include "Runtime/Activities.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

static std::string listNames(const TensorFile &file) {
  constexpr size_t maxListed = 8;
  std::string text;
  size_t count = 0;
  for (const auto &[name, entry] : file.getEntries()) {
    if (count == maxListed)
      return text + " and " + std::to_string(file.getEntries().size() - count) +
             " more";
    text += (count++ == 0 ? "'" : ", '") + name + "'";
  }
  return count == 0 ? "none" : text;
}

static Status checkInput(const Port &port, const TensorFile &file) {
  auto found = file.getEntries().find(port.name);
  if (found == file.getEntries().end())
    return Error{file.getPath() + " has no tensor '" + port.name +
                 "'; it has " + listNames(file)};
  const TensorFile::Entry &entry = found->second;
  if (entry.type == port.type && port.allows(entry.shape))
    return ok();
  return Error{"'" + port.name + "' in " + file.getPath() + " is a " +
               entry.type.formatTensorType(entry.shape) +
               ", but the program takes a " +
               formatTensorType(port.type, port.shape)};
}

Result<Inputs> Inputs::open(const Program &program, const RunOptions &options) {
  Inputs inputs;
  size_t numArguments = program.main.signature.arguments.size();
  inputs.ports = program.getInputs();
  inputs.numGiven = numArguments;
  inputs.seed = options.seed.value_or(0);
  std::optional<TensorFile> &file = inputs.file;
  if (!options.inputsPath.empty()) {
    Result<TensorFile> opened = TensorFile::open(options.inputsPath);
    if (!opened)
      return opened.getError();
    file = std::move(*opened);
  }
  if (!options.loadPath.empty()) {
    Result<LoadedCheckpoint> loaded =
        LoadedCheckpoint::open(program, options, file ? &*file : nullptr);
    if (!loaded)
      return loaded.getError();
    inputs.seed = options.seed.value_or(loaded->get().unsavedInputs.seed);
    inputs.checkpoint = std::move(*loaded);
  }
  if (!file)
    return inputs;

  // A file that has some of the state must have all, so that a misspelt name
  // does not reset a part.
  if (std::ranges::any_of(program.getState(), [&](const Port &port) {
        return file->getEntries().contains(port.name);
      }))
    inputs.numGiven = inputs.ports.size();
  for (size_t i = 0; i < inputs.numGiven; ++i)
    if (Status status =
            inputs.isLoaded(i) ? ok() : checkInput(inputs.ports[i], *file);
        !status)
      return errorAt(inputs.ports[i].site,
                     (i < numArguments ? "argument " + std::to_string(i)
                                       : "optimizer state") +
                         ": " + status.getError().message);
  return inputs;
}

std::string Inputs::getStepName(int64_t index) const {
  return "step " +
         std::to_string((checkpoint ? checkpoint->get().step : 0) + index + 1);
}

Result<HostTensor> execution::createRandomInput(const Port &argument,
                                                size_t index, uint64_t seed) {
  Shape shape = argument.shape;
  std::ranges::replace(shape, dynamicExtent, defaultDynamicExtent);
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
    Result<HostTensor> tensor = isLoaded(index)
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
