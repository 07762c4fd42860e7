//===- Run.cpp - Running a program as the flags say -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/Run.h"
#include "Launcher/Check.h"
#include "Launcher/Manifest.h"
#include "Launcher/Outputs.h"
#include "Launcher/Reports.h"
#include "Runtime/Activities.h"
#include "Support/OutputFile.h"
#include "TensorIO/Safetensors.h"

#include <algorithm>
#include <atomic>
#include <filesystem>

using namespace meshwright;
using namespace meshwright::execution;
using namespace meshwright::runtime;

namespace {
/// What a process opens before its devices run.
struct RunFiles {
  Inputs inputs;
  std::optional<SavedCheckpoint> saved;

  DeviceRun getRun(const Program &program, const RunOptions &options) {
    return {program, inputs, options, /*isReference=*/false,
            saved ? &*saved : nullptr};
  }
};
} // namespace

static RankOptions getLaunchOptions(const RunOptions &options) {
  RankOptions launch;
  launch.timeout = options.timeout;
  launch.poisonMemory = options.check;
  launch.shareGpu = options.shareGpu;
  return launch;
}

static Result<Outcome> runOnThreads(const DeviceRun &run) {
  std::string context = run.isReference ? "in the unsharded program, " : "";
  LaunchOptions launch = getLaunchOptions(run.options);
  // Nothing but the end of the process stops a device that is still computing.
  launch.onUnresponsive = [&](const Error &error) {
    printError(context + error.message);
    if (run.saved)
      run.saved->abandon();
    std::_Exit(EXIT_FAILURE);
  };
  Outcome outcome;
  auto runDevice = [&](int64_t) {
    Device &device = *Device::getCurrent();
    if (Status status = run.runOn(device, outcome); !status)
      device.failRun(status.getError().message);
  };
  Result<RunStatistics> statistics =
      launchThreads(run.program.getMesh().getNumDevices(), runDevice, launch);
  if (!statistics)
    return Error{context + statistics.getError().message};
  return outcome;
}

//===----------------------------------------------------------------------===//
// What device 0's process does with the outcome
//===----------------------------------------------------------------------===//

/// The output of training also has the inputs that did not change, so that
/// another run can go on from it alone.
static Status addTrainingTensors(const Program &program, const Inputs &inputs,
                                 std::span<const HostTensor> losses,
                                 NamedTensors &tensors) {
  std::vector<Port> ports = program.getInputs();
  for (size_t i = 0; i < ports.size(); ++i) {
    if (tensors.contains(ports[i].name) || inputs.isInData(i))
      continue;
    Result<HostTensor> input = inputs.readWhole(i);
    if (!input)
      return input.getError();
    tensors.emplace(ports[i].name, std::move(*input));
  }
  Result<HostTensor> all =
      HostTensor::create(losses.front().getElementType(), {std::ssize(losses)});
  if (!all)
    return all.getError();
  auto next = all->getBytes().begin();
  for (const HostTensor &loss : losses)
    next = std::ranges::copy(loss.getBytes(), next).out;
  tensors.emplace(lossesName, std::move(*all));
  return ok();
}

static Progress getFinalProgress(const Program &program, const Inputs &inputs,
                                 const RunOptions &options) {
  return inputs.getProgress(program.update ? options.steps : 0);
}

static Status writeFiles(const Program &program, const Inputs &inputs,
                         const RunOptions &options, Outcome outcome) {
  Status status = ok();
  if (!options.trafficPath.empty())
    status = writeFile(options.trafficPath, formatTraffic(outcome.statistics));
  if (status && !options.timelinePath.empty())
    status = writeFile(options.timelinePath, formatTimeline(outcome.timelines));
  if (!status || options.outputPath.empty())
    return status;

  NamedTensors tensors;
  std::vector<Port> ports = program.getResults();
  for (size_t i = 0; i < ports.size(); ++i)
    tensors.emplace(ports[i].name, std::move(outcome.results[i]));
  if (!program.trains)
    return writeSafetensors(options.outputPath, tensors);
  if (status = addTrainingTensors(program, inputs, outcome.losses, tensors);
      !status)
    return status;
  return writeSafetensors(
      options.outputPath, tensors,
      getFinalProgress(program, inputs, options).toMetadata());
}

static Status conclude(const Bundle &bundle, RunFiles &files,
                       const RunOptions &options, Outcome outcome) {
  const Inputs &inputs = files.inputs;
  std::vector<Port> ports = bundle.program.getResults();
  for (size_t i = 0; options.print && i < ports.size(); ++i)
    printLine(ports[i].name + ": " + formatTensor(outcome.results[i]));
  if (options.time)
    printLine(formatTimes(outcome.stepTimes));
  if (options.check)
    if (Status status = check(bundle, inputs, options, outcome, runOnThreads);
        !status)
      return status;
  // The output reads the checkpoint that the new one may replace, but its
  // failure must not cost the training.
  Status written =
      writeFiles(bundle.program, inputs, options, std::move(outcome));
  auto [steps, nextBatch] = getFinalProgress(bundle.program, inputs, options);
  if (files.saved)
    if (Status status =
            files.saved->commit(steps, nextBatch, inputs.getCheckpoint());
        !status)
      return status;
  return written;
}

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

static Status checkNoFlagIsIdle(const RunOptions &options, Target target) {
  if (!options.check &&
      (options.relativeTolerance || options.absoluteTolerance > 0 ||
       options.allowNonFinite))
    return Error{"--rtol, --atol and --allow-nonfinite need --check"};
  if (options.loadPath.empty() &&
      (options.weightsOnly ||
       (options.randomInputs && options.dataPath.empty())))
    return Error{"--weights-only and --random-inputs need --load; the latter "
                 "also goes with --data"};
  if (options.dataPath.empty() && (options.firstBatch || options.cycle))
    return Error{"--first-batch and --cycle need --data"};
  if (options.savePath.empty() && options.overwrite)
    return Error{
        "--overwrite needs --save; other outputs are replaced without it"};
  if (!options.inputsPath.empty() && options.randomInputs)
    return Error{
        "--random-inputs cannot go with --inputs, which must have every "
        "argument that the checkpoint lacks"};
  if (options.shareGpu && target != Target::Cuda)
    return Error{"--share-gpu needs a program for --target=cuda"};
  return ok();
}

Result<Role> execution::findRole(Target target, const RunOptions &options) {
  if (Status status = checkNoFlagIsIdle(options, target); !status)
    return status.getError();
  Backend backend = options.backend.value_or(
      target == Target::Cuda ? Backend::Nccl : Backend::Mpi);
  if ((backend == Backend::Nccl) != (target == Target::Cuda))
    return Error{target == Target::Cuda
                     ? "a program for --target=cuda needs --backend=nccl"
                     : "--backend=nccl needs a program for --target=cuda"};
  Result<std::optional<Placement>> placement = findPlacement(backend);
  if (!placement)
    return placement.getError();
  // By default a process is one device only under a launcher.
  if (!options.backend && backend == Backend::Mpi && !*placement)
    backend = Backend::Threads;
  if (Status status = checkBackend(backend, 1, {}); !status)
    return status.getError();
  return Role{backend, std::move(*placement)};
}

/// Checks `options` against `bundle`, and fills in its defaults.
static Status completeOptions(const Bundle &bundle, RunOptions &options) {
  if (options.steps > 0 && !bundle.program.trains)
    return Error{"the program cannot train; emit it with --steps"};
  if (!options.dataPath.empty() && !bundle.program.trains)
    return Error{
        "--data needs a program that trains, by --steps; others take --inputs"};
  if (options.repeat > 1 && bundle.program.trains)
    return Error{"training cannot --repeat; use --steps with --time"};
  if (options.check && !bundle.reference && !bundle.wasPartitioned)
    return Error{"the program has no unsharded version to compare with; emit "
                 "it with --check"};
  if (options.steps == 0)
    options.steps = bundle.steps;
  return ok();
}

/// `hasFirstDevice` says whether device 0 is in this process.
static Result<RunFiles> openFiles(const Program &program,
                                  const RunOptions &options,
                                  bool hasFirstDevice) {
  if (Status status = hasFirstDevice ? checkOutputs(options) : ok(); !status)
    return status.getError();
  Result<Inputs> inputs = Inputs::open(program, options);
  if (!inputs)
    return inputs.getError();
  RunFiles files{std::move(*inputs), std::nullopt};
  if (hasFirstDevice && files.inputs.getCheckpoint())
    files.inputs.getCheckpoint()->warnOfUnmatched(program, options);
  if (hasFirstDevice && files.inputs.getData())
    files.inputs.getData()->warnOfUnused();
  if (options.savePath.empty())
    return files;
  Result<SavedCheckpoint> saved = SavedCheckpoint::create(
      program, options.savePath, files.inputs.getCheckpoint(),
      files.inputs.getData(), files.inputs.getSeed());
  if (!saved)
    return saved.getError();
  if (hasFirstDevice)
    if (Status status = saved->begin(options.overwrite); !status)
      return status.getError();
  files.saved.emplace(std::move(*saved));
  return files;
}

static Result<RunFiles> openSharedFiles(const Bundle &bundle,
                                        const RunOptions &options,
                                        bool hasFirstDevice) {
  // Opening a pipe could block for ever.
  if (std::error_code ignored;
      std::filesystem::is_other(options.inputsPath, ignored))
    return Error{
        options.inputsPath +
        " is not a regular file, so the ranks cannot each read their tiles"};
  return openFiles(bundle.program, options, hasFirstDevice);
}

static Status runAsRank(const Bundle &bundle, const Role &role,
                        const RunOptions &options) {
  Result<RunFiles> files =
      openSharedFiles(bundle, options, role.placement->rank == 0);

  Job job{bundle.program.getMesh().getNumDevices(), bundle.meshSite,
          bundle.firstSite,
          "program " + bundle.fingerprint + " with" +
              describeSharedOptions(options)};
  // Until rank 0 has begun the checkpoint, the files may be another job's.
  std::atomic<bool> hasBegun = files && role.placement->rank == 0;
  job.cleanUp = [&] {
    if (hasBegun && files->saved)
      files->saved->abandon();
  };
  Outcome outcome;
  // A fault that only this rank sees must end the others too.
  runRank(
      role.backend, *role.placement, job, getLaunchOptions(options),
      [&](Device &device) -> Status {
        if (!files)
          return files.getError();
        if (files->saved && device.barrier("about to start"))
          hasBegun = true;
        return files->getRun(bundle.program, options).runOn(device, outcome);
      });
  if (role.placement->rank != 0)
    return ok();
  return conclude(bundle, *files, options, std::move(outcome));
}

Status execution::runBundle(const Bundle &bundle, const Role &role,
                            RunOptions options) {
  if (Status status = completeOptions(bundle, options); !status)
    return status;
  if (role.placement)
    return runAsRank(bundle, role, options);

  Result<RunFiles> files =
      openFiles(bundle.program, options, /*hasFirstDevice=*/true);
  if (!files)
    return files.getError();
  if (Status status = files->inputs.keepRandomValues(); !status)
    return status;
  Result<Outcome> outcome =
      runOnThreads(files->getRun(bundle.program, options));
  if (!outcome)
    return outcome.getError();
  return conclude(bundle, *files, options, std::move(*outcome));
}

/// Finds here, once, the faults that every rank would.
static Status checkBeforeStarting(const Bundle &bundle, const Role &role,
                                  RunOptions options) {
  if (Status status = completeOptions(bundle, options); !status)
    return status;
  if (Status status = checkOutputs(options); !status)
    return status;
  if (Result<RunFiles> files =
          openSharedFiles(bundle, options, /*hasFirstDevice=*/false);
      !files)
    return files.getError();
  return checkBackend(role.backend, bundle.program.getMesh().getNumDevices(),
                      getLaunchOptions(options));
}

Status execution::runFolder(const std::string &folder,
                            const std::string &launcher,
                            const RunOptions &options,
                            const std::function<void()> &onLoaded) {
  Result<Bundle> bundle = readManifest(folder);
  if (!bundle)
    return bundle.getError();
  Result<Role> role = findRole(bundle->target, options);
  if (!role)
    return role.getError();
  if (!role->startsRanks()) {
    if (Status status = loadCode(folder, *bundle); !status)
      return status;
    if (onLoaded)
      onLoaded();
    return runBundle(*bundle, *role, options);
  }

  if (Status status = checkBeforeStarting(*bundle, *role, options); !status)
    return status;
  std::vector<std::string> command = {launcher};
  command.insert(command.end(), options.flags.begin(), options.flags.end());
  command.insert(command.end(), {"--", folder});
  Status status = startRanks(
      role->backend, bundle->program.getMesh().getNumDevices(), command);
  // Ranks that are killed cannot clean up.
  if (!status && !options.savePath.empty())
    SavedCheckpoint::removeRemains(options.savePath);
  return status;
}

int execution::finishTool(const Status &status) {
  if (!status && !status.getError().message.empty())
    printError(status.getError().message);
  if (status && (std::fflush(stdout) != 0 || std::ferror(stdout))) {
    printError("cannot write to standard output");
    return EXIT_FAILURE;
  }
  return status ? EXIT_SUCCESS : EXIT_FAILURE;
}
