//===- Stepper.h - One device's side of a run -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_STEPPER_H
#define MESHWRIGHT_LIB_LAUNCHER_STEPPER_H

#include "Launcher/Program.h"
#include "Runtime/Device.h"

#include <map>

namespace meshwright::execution {

/// Runs a program on one device of any back end. It deals only in that device's
/// tiles, which stay on the device from step to step. Every device of the run
/// must make the same calls of `step`.
class Stepper {
public:
  Stepper(const Program &program, runtime::Device &device);

  /// In a pipeline, a device has only some tensors. The others cannot be set or
  /// read.
  bool holds(const Port &port) const;

  /// Sets entry `index` of `Program::getInputs`. A program that does not train
  /// may overwrite its inputs.
  Status setInput(size_t index, runtime::HostTensor tile);

  /// Runs `main`, and then any update.
  Status step();

  /// Returns its tile of entry `index` of `Program::getInputs`, as it is now.
  Result<runtime::HostTensor> getInput(size_t index) const;
  /// This device's tile of the last step's loss.
  const runtime::HostTensor &getLoss() const { return *loss; }
  /// Returns its tile of entry `index` of `Program::getResults`.
  Result<runtime::HostTensor> getResult(size_t index) const;

private:
  using Words = std::vector<int64_t>;

  /// The input that result `index` of the update replaces.
  size_t getUpdatedInput(size_t index) const;
  Status call(const Function &function, std::span<const Words *const> arguments,
              std::vector<Words> &results);
  Status runUpdate();
  void release(const Function &function, std::vector<Words> &results);

  const Program &program;
  runtime::Device &device;
  std::vector<Port> inputPorts;
  std::vector<Words> inputs, mainResults;
  /// The buffers of inputs whose shapes have changed, by index.
  std::map<size_t, void *> resized;
  std::optional<runtime::HostTensor> loss;
};

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_STEPPER_H
