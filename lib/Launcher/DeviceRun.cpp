//===- DeviceRun.cpp - What each device does in a run ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/DeviceRun.h"
#include "Launcher/Reports.h"
#include "Launcher/Stepper.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

/// What a device is said to be doing while it hands over its results.
static const std::string returned = "returned";

static bool needsResults(const RunOptions &options) {
  return options.print || options.check || !options.outputPath.empty();
}

std::string execution::describeSharedOptions(const RunOptions &options) {
  std::string text = options.steps > 0
                         ? " --steps=" + std::to_string(options.steps)
                         : " --repeat=" + std::to_string(options.repeat);
  if (!options.inputsPath.empty())
    text += " --inputs";
  else if (options.seed || options.loadPath.empty())
    text += " --seed=" + std::to_string(options.seed.value_or(0));
  text += options.dataPath.empty() ? "" : " --data";
  if (options.firstBatch)
    text += " --first-batch=" + std::to_string(*options.firstBatch);
  text += options.check ? " --check" : needsResults(options) ? " --output" : "";
  text += options.loadPath.empty() ? "" : " --load";
  text += options.weightsOnly ? " --weights-only" : "";
  text += options.savePath.empty() ? "" : " --save";
  text += options.time ? " --time" : "";
  return text + (options.timelinePath.empty() ? "" : " --timeline");
}

/// The elements follow the extents, which a dynamic result needs.
static Message pack(const HostTensor &tile) {
  Message message = makeMessage<int64_t>(tile.getShape());
  message.insert(message.end(), tile.getBytes().begin(), tile.getBytes().end());
  return message;
}

static Result<HostTensor> unpack(const Port &port,
                                 std::span<const std::byte> message) {
  if (message.empty())
    return HostTensor::create(port.type, {0});
  size_t start = port.shape.size() * sizeof(int64_t);
  Result<HostTensor> tile =
      HostTensor::create(port.type, readMessage<int64_t>(message.first(start)));
  if (tile)
    std::ranges::copy(message.subspan(start), tile->getBytes().begin());
  return tile;
}

namespace {
/// The state of one device during `DeviceRun::runOn`.
class Worker {
public:
  Worker(const DeviceRun &run, Device &device, Outcome &outcome)
      : run(run), options(run.options), device(device), outcome(outcome),
        stepper(run.program, device), isTimed(options.time && !run.isReference),
        hasTimeline(!options.timelinePath.empty() && !run.isReference) {}

  Status runSteps();
  Status save();
  Status collectResults();
  Status collectMeasurements();

private:
  Status setInput(size_t index, const Port &port, Result<HostTensor> tile);
  Status loadInputs();
  Status loadBatch(int64_t step);
  Status runStep(int64_t step);
  /// On device 0, appends the tensor that the devices' tiles form to `wholes`.
  Status join(const Port &port, const HostTensor &tile, const std::string &name,
              const std::string &activity, std::vector<HostTensor> &wholes);

  const DeviceRun &run;
  const RunOptions &options;
  Device &device;
  Outcome &outcome;
  Stepper stepper;
  bool isTimed, hasTimeline;
  std::vector<double> stepTimes;
};
} // namespace

Status Worker::setInput(size_t index, const Port &port,
                        Result<HostTensor> tile) {
  if (!tile)
    return Error{port.name + ": " + tile.getError().message};
  if (run.nudge)
    run.nudge->apply(*tile);
  return stepper.setInput(index, std::move(*tile));
}

Status Worker::loadInputs() {
  std::vector<Port> ports = run.program.getInputs();
  Status status = ok();
  for (size_t i = 0; i < ports.size() && status; ++i)
    if (!run.inputs.isInData(i) && stepper.holds(ports[i]))
      status = setInput(i, ports[i],
                        run.inputs.readTile(i, ports[i], run.program.getMesh(),
                                            device.getId()));
  return status;
}

Status Worker::loadBatch(int64_t step) {
  Result<Batch> batch = run.inputs.openBatch(step);
  if (!batch)
    return batch.getError();
  // The unsharded program has layouts of its own.
  const std::vector<Port> &ports = run.program.main.signature.arguments;
  Status status = ok();
  for (size_t i = 0; i < ports.size() && status; ++i)
    if (run.inputs.isInData(i) && stepper.holds(ports[i]))
      status = setInput(
          i, ports[i],
          batch->readTile(ports[i], run.program.getMesh(), device.getId()));
  return status;
}

Status Worker::join(const Port &port, const HostTensor &tile,
                    const std::string &name, const std::string &activity,
                    std::vector<HostTensor> &wholes) {
  const Mesh &mesh = run.program.getMesh();
  bool isNeeded = options.check ? stepper.holds(port)
                                : port.hasOwnShard(mesh, device.getId());
  Result<std::vector<Message>> messages =
      device.gather(isNeeded ? pack(tile) : Message(), activity);
  if (!messages || device.getId() != 0)
    return device.getStatus();

  // The ranks of a pipeline count as replicas, of which the first must be
  // there.
  for (int64_t id = 0; id < mesh.getNumDevices(); ++id)
    if (int64_t holder = port.holders.getStandIn(mesh, id);
        holder != id &&
        (options.check || id == port.holders.getInFirstRank(mesh, id)))
      (*messages)[id] = (*messages)[holder];
  std::vector<HostTensor> shards;
  for (Message &message : *messages) {
    Result<HostTensor> shard = unpack(port, std::exchange(message, {}));
    if (!shard)
      return Error{name + ": " + shard.getError().message};
    shards.push_back(std::move(*shard));
  }
  Result<HostTensor> whole = joinShards(
      shards, port.getWholeShape(shards[mesh.getDeviceId(0)].getShape()),
      port.layout, mesh,
      options.check ? ReplicaCheck::RequireEqual : ReplicaCheck::Skip,
      port.chunks);
  if (!whole)
    return Error{name + ": " + whole.getError().message};
  wholes.push_back(std::move(*whole));
  return ok();
}

Status Worker::runStep(int64_t step) {
  std::string name = run.inputs.getStepName(step);
  if (isTimed || (hasTimeline && step == 0))
    if (Status status = device.barrier("about to start " + name); !status)
      return status;
  // The barrier is all that aligns the clocks of different hosts.
  if (hasTimeline && step == 0)
    device.startTimeline();

  double begin = device.getTime();
  auto start = std::chrono::steady_clock::now();
  if (Status status = stepper.step(); !status)
    return status;
  if (isTimed)
    stepTimes.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count());
  device.addSpan(Span::Track::Steps, name, begin);
  if (!run.program.trains)
    return ok();

  if (Status status =
          join(run.program.main.signature.results.front(), stepper.getLoss(),
               "the loss of " + name, "finished " + name, outcome.losses);
      !status || device.getId() != 0 || run.isReference)
    return status;
  printLine(name + ": loss " + outcome.losses.back().formatElement(0));
  return ok();
}

Status Worker::runSteps() {
  bool trains = run.program.trains;
  int64_t count = trains ? options.steps : run.isReference ? 1 : options.repeat;
  Status status = ok();
  for (int64_t step = 0; step < count && status; ++step) {
    if (step == 0 || !trains)
      status = loadInputs();
    if (status && run.inputs.getData())
      status = loadBatch(step);
    if (status)
      status = runStep(step);
  }
  return status;
}

Status Worker::save() {
  // By now, device 0's process has begun the checkpoint.
  if (Status status = device.barrier("about to save"); !status)
    return status;
  std::vector<Port> ports = run.program.getInputs();
  // A program that does not train may have overwritten its inputs.
  Status status = run.saved->saveTiles(device.getId(), [&](size_t index) {
    return run.program.trains
               ? stepper.getInput(index)
               : run.inputs.readTile(index, ports[index], run.program.getMesh(),
                                     device.getId());
  });
  return status ? device.barrier("finished saving") : status;
}

Status Worker::collectResults() {
  std::vector<Port> ports = run.program.getResults();
  for (size_t i = 0; i < ports.size(); ++i) {
    Result<HostTensor> tile = stepper.holds(ports[i])
                                  ? stepper.getResult(i)
                                  : HostTensor::create(ports[i].type, {0});
    if (!tile)
      return Error{ports[i].name + ": " + tile.getError().message};
    if (Status status =
            join(ports[i], *tile, ports[i].name, returned, outcome.results);
        !status)
      return status;
  }
  return ok();
}

Status Worker::collectMeasurements() {
  auto collect = [&](Message own, auto consume) {
    if (Result<std::vector<Message>> all =
            device.gather(std::move(own), returned))
      std::ranges::for_each(*all, consume);
  };
  collect(makeMessage(std::span(&device.getCounters(), 1)),
          [&](const Message &message) {
            readMessage<Counters>(message).front().mergeInto(
                outcome.statistics);
          });
  if (isTimed)
    collect(makeMessage<double>(stepTimes), [&](const Message &message) {
      outcome.stepTimes.resize(stepTimes.size());
      std::ranges::transform(readMessage<double>(message), outcome.stepTimes,
                             outcome.stepTimes.begin(), std::ranges::max);
    });
  if (hasTimeline)
    collect(
        makeMessage<char>(formatSpans(device.getId(), device.getTimeline())),
        [&](const Message &message) {
          std::vector<char> text = readMessage<char>(message);
          outcome.timelines.emplace_back(text.begin(), text.end());
        });
  return device.getStatus();
}

Status DeviceRun::runOn(Device &device, Outcome &outcome) const {
  Worker worker(*this, device, outcome);
  Status status = worker.runSteps();
  if (status && saved)
    status = worker.save();
  if (status && needsResults(options))
    status = worker.collectResults();
  return status ? worker.collectMeasurements() : status;
}
