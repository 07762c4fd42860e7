//===- Training.h - Runs steps of training ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_EXECUTION_TRAINING_H
#define MESHWRIGHT_LIB_EXECUTION_TRAINING_H

#include "Execution/Program.h"

namespace meshwright::execution {

/// Two compiled programs on one mesh. Neither may write to its arguments, and
/// parameters and state must have static shapes.
struct TrainingProgram {
  /// Returns the loss, then a gradient for each parameter.
  EntryPoint *model = nullptr;
  Signature modelSignature;
  /// The arguments of the model that are parameters, in order.
  std::vector<size_t> parameters;

  /// Takes the parameters, their gradients and the state, and returns the new
  /// parameters and state, each in the layout that it came in. If it is null,
  /// every step computes the same gradients.
  EntryPoint *update = nullptr;
  Signature updateSignature;

  std::span<const Port> getState() const;
  /// What training starts from: the model's arguments, then the state.
  std::vector<Port> getInputs() const;
  /// What it ends with: the parameters and then the state, or the gradients if
  /// there is no update.
  std::vector<Port> getResults() const;
};

/// Gets each step's loss, in order, on the thread of the last device to find
/// it.
using LossCallback = std::function<void(runtime::HostTensor loss)>;

/// Splits `inputs`, runs `numSteps` steps on a thread for each device, and
/// joins the results. In between, only the loss leaves the devices.
Result<Outcome> trainOnThreads(const TrainingProgram &program,
                               std::span<const runtime::HostTensor> inputs,
                               int64_t numSteps, const LossCallback &onLoss,
                               const runtime::LaunchOptions &options,
                               runtime::ReplicaCheck check);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_EXECUTION_TRAINING_H
