//===- Stepper.cpp - One device's side of a run ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Stepper.h"
#include "Launcher/Words.h"

#include <set>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

Stepper::Stepper(const Program &program, Device &device)
    : program(program), device(device), inputPorts(program.getInputs()),
      inputs(inputPorts.size()) {
  for (size_t index = 0; index < inputs.size(); ++index)
    if (!holds(inputPorts[index]))
      inputs[index].resize(countWords(inputPorts[index]));
}

bool Stepper::holds(const Port &port) const {
  return port.holders.include(program.getMesh(), device.getId());
}

Status Stepper::setInput(size_t index, HostTensor tile) {
  const Port &port = inputPorts[index];
  Words &words = inputs[index];
  if (port.isScalar) {
    words.clear();
    appendWords(port, tile, words);
  } else if (words.empty()) {
    Shape shape = tile.getShape();
    appendWords(shape, device.adopt(std::move(tile)), words);
  } else {
    if (tile.getShape() != getShape(port, words.data())) {
      void *&buffer = resized[index];
      device.deallocate(std::exchange(buffer, nullptr));
      buffer = device.allocate(tile.getBytes().size());
      if (Status status = device.getStatus(); !status)
        return status;
      words.clear();
      appendWords(tile.getShape(), buffer, words);
    }
    device.copy(getElements(words.data()), tile.getBytes().data(),
                tile.getBytes().size());
  }
  return device.getStatus();
}

size_t Stepper::getUpdatedInput(size_t index) const {
  if (index < program.parameters.size())
    return program.parameters[index];
  return program.main.signature.arguments.size() + index -
         program.parameters.size();
}

Status Stepper::call(const Function &function,
                     std::span<const Words *const> arguments,
                     std::vector<Words> &results) {
  Words argumentWords, resultWords(countWords(function.signature.results));
  for (const Words *words : arguments)
    argumentWords.insert(argumentWords.end(), words->begin(), words->end());
  if (Status status = device.run(
          [&] { function.entry(argumentWords.data(), resultWords.data()); });
      !status)
    return status;
  const int64_t *next = resultWords.data();
  for (const Port &port : function.signature.results) {
    results.emplace_back(next, next + countWords(port));
    next += countWords(port);
  }
  return ok();
}

void Stepper::release(const Function &function, std::vector<Words> &results) {
  // Several results may be one buffer, or views of one.
  std::set<void *> allocations;
  for (size_t i = 0; i < results.size(); ++i)
    allocations.insert(
        getAllocation(function.signature.results[i], results[i].data()));
  for (void *allocation : allocations)
    device.deallocate(allocation);
  results.clear();
}

Status Stepper::runUpdate() {
  std::vector<const Words *> arguments;
  for (size_t index : program.parameters)
    arguments.push_back(&inputs[index]);
  // The gradients are passed where the model left them.
  for (const Words &gradient : std::span(mainResults).subspan(1))
    arguments.push_back(&gradient);
  for (const Words &state :
       std::span(inputs).subspan(program.main.signature.arguments.size()))
    arguments.push_back(&state);
  std::vector<Words> results;
  if (Status status = call(*program.update, arguments, results); !status)
    return status;

  for (size_t i = 0; i < results.size(); ++i) {
    const Port &port = program.update->signature.results[i];
    Words &input = inputs[getUpdatedInput(i)];
    if (port.isScalar)
      input = results[i];
    else if (getElements(results[i].data()) == getElements(input.data()))
      // It was updated in place, so there is nothing to free.
      results[i].assign(results[i].size(), 0);
    else if (holds(port))
      device.copy(getElements(input.data()), getElements(results[i].data()),
                  *getByteSize(port.type, getShape(port, input.data())));
  }
  release(*program.update, results);
  release(program.main, mainResults);
  return device.getStatus();
}

Status Stepper::step() {
  release(program.main, mainResults);
  std::vector<const Words *> arguments;
  for (size_t i = 0; i < program.main.signature.arguments.size(); ++i)
    arguments.push_back(&inputs[i]);
  if (Status status = call(program.main, arguments, mainResults);
      !status || !program.trains)
    return status;

  Result<HostTensor> tile = readWords(program.main.signature.results.front(),
                                      mainResults.front().data(), &device);
  if (!tile)
    return tile.getError();
  loss = std::move(*tile);
  return program.update ? runUpdate() : ok();
}

Result<HostTensor> Stepper::getInput(size_t index) const {
  return readWords(inputPorts[index], inputs[index].data(), &device);
}

Result<HostTensor> Stepper::getResult(size_t index) const {
  if (program.update)
    return getInput(getUpdatedInput(index));
  index += program.trains ? 1 : 0;
  return readWords(program.main.signature.results[index],
                   mainResults[index].data(), &device);
}
