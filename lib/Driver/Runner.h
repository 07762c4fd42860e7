//===- Runner.h - One run of mw-run -----------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DRIVER_RUNNER_H
#define MESHWRIGHT_LIB_DRIVER_RUNNER_H

#include "Driver/Compile.h"
#include "Driver/Run.h"
#include "meshwright/Runtime/Safetensors.h"

namespace mlir::mw {

/// For failures that have no place in the program.
LogicalResult failRun(const Twine &message);

/// Where to report a fault in each argument of `function`.
SmallVector<Location> getArgumentLocs(func::FuncOp function);

struct TrainingExecutable;
struct TrainingOutcome;

class Runner {
public:
  Runner(const RunOptions &options, const PipelineOptions &pipeline)
      : options(options), pipeline(pipeline) {}

  LogicalResult run(ModuleOp module);

private:
  using Outcome = meshwright::execution::Outcome;
  using Signature = meshwright::execution::Signature;

  LogicalResult loadInputs(const Signature &signature,
                           ArrayRef<Location> argumentLocs);
  /// `context` begins the message of a failure, and must outlive the launch.
  meshwright::runtime::LaunchOptions getLaunchOptions(StringRef context) const;
  FailureOr<Outcome> execute(const Executable &executable, StringRef context);
  LogicalResult compareWithUnsharded(ModuleOp module, const Outcome &sharded);
  LogicalResult writeFiles(const Signature &signature, Outcome outcome);

  // Train.cpp
  LogicalResult train(ModuleOp module);
  LogicalResult loadState(const TrainingExecutable &executable);
  FailureOr<TrainingOutcome> runSteps(const TrainingExecutable &executable,
                                      bool isReference);
  LogicalResult compareSteps(ModuleOp module, const TrainingOutcome &sharded);
  LogicalResult writeTrainingFiles(const TrainingExecutable &executable,
                                   TrainingOutcome outcome);

  const RunOptions &options;
  const PipelineOptions &pipeline;
  std::vector<meshwright::runtime::HostTensor> inputs;
  /// Those of the input file that are no argument of `@main`.
  meshwright::runtime::NamedTensors otherTensors;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DRIVER_RUNNER_H
