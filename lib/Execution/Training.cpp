//===- Training.cpp - Runs steps of training ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Execution/Training.h"
#include "Execution/Words.h"
#include "meshwright-c/Runtime.h"

#include <algorithm>
#include <deque>
#include <mutex>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

std::span<const Port> TrainingProgram::getState() const {
  if (!update)
    return {};
  return std::span(updateSignature.arguments).subspan(2 * parameters.size());
}

std::vector<Port> TrainingProgram::getInputs() const {
  std::vector<Port> ports = modelSignature.arguments;
  ports.insert(ports.end(), getState().begin(), getState().end());
  return ports;
}

std::vector<Port> TrainingProgram::getResults() const {
  if (!update)
    return {modelSignature.results.begin() + 1, modelSignature.results.end()};
  std::vector<Port> ports;
  for (size_t index : parameters)
    ports.push_back(modelSignature.arguments[index]);
  ports.insert(ports.end(), getState().begin(), getState().end());
  return ports;
}

namespace {
/// Joins each step's loss once every device has its part. Devices that share no
/// collective may be several steps apart.
class LossCollector {
public:
  LossCollector(const Signature &signature, const LossCallback &onLoss,
                ReplicaCheck check)
      : signature(signature), onLoss(onLoss), check(check) {}

  /// Returns false if the loss cannot be joined; `getError` then says why.
  bool add(int64_t device, int64_t step, const int64_t *words);
  const std::optional<Error> &getError() const { return error; }

private:
  Status join(std::map<int64_t, HostTensor> &byDevice);

  const Signature &signature;
  const LossCallback &onLoss;
  ReplicaCheck check;
  std::mutex mutex;
  std::map<int64_t, std::map<int64_t, HostTensor>> byStep;
  std::optional<Error> error;
};

/// One device's side of training. A failure leaves its methods by `longjmp`, so
/// all that needs destroying is a member.
class Trainer {
public:
  Trainer(const TrainingProgram &program, int64_t device)
      : program(program), device(device), inputPorts(program.getInputs()),
        modelResults(countWords(program.modelSignature.results)),
        updateResults(countWords(program.updateSignature.results)) {}

  Status load(std::span<const HostTensor> inputs);
  void run(int64_t numSteps, LossCollector &losses);
  /// The shard of entry `index` of `TrainingProgram::getResults`.
  Result<HostTensor> takeResult(size_t index);

private:
  /// The input that result `index` of the update replaces.
  size_t getUpdatedInput(size_t index) const;
  void pass(size_t input) {
    appendWords(inputPorts[input], shards[input], arguments);
  }
  void runModel();
  void runUpdate();
  void keepGradients();
  void release(std::span<const Port> ports, const int64_t *words);

  const TrainingProgram &program;
  int64_t device;
  std::vector<Port> inputPorts;
  std::vector<HostTensor> shards;
  std::vector<Result<HostTensor>> gradients;
  std::vector<int64_t> arguments, modelResults, updateResults;
  std::vector<void *> allocations;
};
} // namespace

Status LossCollector::join(std::map<int64_t, HostTensor> &byDevice) {
  std::vector<HostTensor> shards;
  for (auto &[device, shard] : byDevice)
    shards.push_back(std::move(shard));
  const Port &port = signature.results.front();
  Result<HostTensor> loss =
      joinShards(shards, port.shape, port.layout, signature.mesh, check);
  if (!loss)
    return loss.getError();
  onLoss(std::move(*loss));
  return ok();
}

bool LossCollector::add(int64_t device, int64_t step, const int64_t *words) {
  Result<HostTensor> shard = readWords(signature.results.front(), words);
  std::scoped_lock lock(mutex);
  auto fail = [&](const Error &cause) {
    if (!error)
      error = Error{"the loss of step " + std::to_string(step + 1) + ": " +
                    cause.message};
    return false;
  };
  if (!shard)
    return fail(shard.getError());
  std::map<int64_t, HostTensor> &byDevice = byStep[step];
  byDevice.emplace(device, std::move(*shard));
  if (std::ssize(byDevice) < signature.mesh.getNumDevices())
    return true;
  Status status = join(byDevice);
  byStep.erase(step);
  return status || fail(status.getError());
}

Status Trainer::load(std::span<const HostTensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Result<HostTensor> shard = extractShard(
        inputs[i], inputPorts[i].layout, program.modelSignature.mesh, device);
    if (!shard)
      return Error{inputPorts[i].name + ": " + shard.getError().message};
    shards.push_back(std::move(*shard));
  }
  return ok();
}

size_t Trainer::getUpdatedInput(size_t index) const {
  if (index < program.parameters.size())
    return program.parameters[index];
  return program.modelSignature.arguments.size() + index -
         program.parameters.size();
}

void Trainer::release(std::span<const Port> ports, const int64_t *words) {
  allocations.clear();
  for (const Port &port : ports) {
    allocations.push_back(getAllocation(port, words));
    words += countWords(port);
  }
  // Several results may be one buffer, or views of one.
  std::ranges::sort(allocations);
  allocations.erase(std::ranges::unique(allocations).begin(),
                    allocations.end());
  for (void *allocation : allocations)
    mwrtFree(allocation);
}

void Trainer::runModel() {
  arguments.clear();
  for (size_t i = 0; i < program.modelSignature.arguments.size(); ++i)
    pass(i);
  program.model(arguments.data(), modelResults.data());
}

void Trainer::runUpdate() {
  arguments.clear();
  for (size_t index : program.parameters)
    pass(index);
  // The gradients are passed where the model left them.
  std::span gradientWords =
      std::span(modelResults)
          .subspan(countWords(program.modelSignature.results.front()));
  arguments.insert(arguments.end(), gradientWords.begin(), gradientWords.end());
  for (size_t i = program.modelSignature.arguments.size(); i < shards.size();
       ++i)
    pass(i);
  program.update(arguments.data(), updateResults.data());

  std::span<const Port> results = program.updateSignature.results;
  const int64_t *words = updateResults.data();
  for (size_t i = 0; i < results.size(); ++i) {
    copyWords(results[i], words, shards[getUpdatedInput(i)]);
    words += countWords(results[i]);
  }
  release(results, updateResults.data());
}

void Trainer::keepGradients() {
  std::span<const Port> results = program.modelSignature.results;
  const int64_t *words = modelResults.data() + countWords(results.front());
  for (const Port &port : results.subspan(1)) {
    gradients.push_back(readWords(port, words));
    words += countWords(port);
  }
}

void Trainer::run(int64_t numSteps, LossCollector &losses) {
  for (int64_t step = 0; step < numSteps; ++step) {
    runModel();
    if (!losses.add(device, step, modelResults.data()))
      mwrtFail("cannot join the loss");
    if (program.update)
      runUpdate();
    else if (step + 1 == numSteps)
      keepGradients();
    release(program.modelSignature.results, modelResults.data());
  }
}

Result<HostTensor> Trainer::takeResult(size_t index) {
  if (program.update)
    return std::move(shards[getUpdatedInput(index)]);
  return std::move(gradients[index]);
}

static Result<HostTensor> joinResult(std::deque<Trainer> &trainers,
                                     size_t index, const Port &port,
                                     const Mesh &mesh, ReplicaCheck check) {
  std::vector<HostTensor> shards;
  for (Trainer &trainer : trainers) {
    Result<HostTensor> shard = trainer.takeResult(index);
    if (!shard)
      return shard;
    shards.push_back(std::move(*shard));
  }
  return joinShards(shards, port.shape, port.layout, mesh, check);
}

Result<Outcome> execution::trainOnThreads(const TrainingProgram &program,
                                          std::span<const HostTensor> inputs,
                                          int64_t numSteps,
                                          const LossCallback &onLoss,
                                          const LaunchOptions &options,
                                          ReplicaCheck check) {
  const Mesh &mesh = program.modelSignature.mesh;
  std::deque<Trainer> trainers;
  for (int64_t id = 0; id < mesh.getNumDevices(); ++id)
    if (Status status = trainers.emplace_back(program, id).load(inputs);
        !status)
      return status.getError();

  LossCollector losses(program.modelSignature, onLoss, check);
  Result<RunStatistics> statistics = launchThreads(
      mesh.getNumDevices(),
      [&](int64_t id) { trainers[id].run(numSteps, losses); }, options);
  if (!statistics)
    return losses.getError().value_or(statistics.getError());

  Outcome outcome{{}, std::move(*statistics)};
  for (const Port &port : program.getResults()) {
    Result<HostTensor> whole =
        joinResult(trainers, outcome.results.size(), port, mesh, check);
    if (!whole)
      return Error{port.name + ": " + whole.getError().message};
    outcome.results.push_back(std::move(*whole));
  }
  return outcome;
}
