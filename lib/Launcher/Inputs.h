//===- Inputs.h - Where a run's inputs come from ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_INPUTS_H
#define MESHWRIGHT_LIB_LAUNCHER_INPUTS_H

#include "Launcher/Checkpoints.h"
#include "Launcher/RunOptions.h"
#include "TensorIO/TensorFile.h"

namespace meshwright::execution {

/// The extent of dynamic dimensions in random inputs.
constexpr int64_t defaultDynamicExtent = 3;

/// Returns a random tensor for `argument`, the `index`th of its program.
Result<runtime::HostTensor> createRandomInput(const Port &argument,
                                              size_t index, uint64_t seed);

/// The values of `Program::getInputs`. Each device takes its own tiles, and
/// only those are read from a file. The const methods are thread-safe.
class Inputs {
public:
  /// Checks the checkpoint and the file of `options` against `program`. If both
  /// have a value, parameters and state come from the checkpoint, and the rest
  /// from the file. Without a file, the other arguments are random. State that
  /// both lack is zero.
  static Result<Inputs> open(const Program &program, const RunOptions &options);

  const LoadedCheckpoint *getCheckpoint() const {
    return checkpoint ? &*checkpoint : nullptr;
  }
  /// The seed of the arguments that no checkpoint has, unless a file does.
  std::optional<uint64_t> getSeed() const {
    return file ? std::nullopt : std::optional(seed);
  }
  /// For example "step 11" for the first after a checkpoint of ten.
  std::string getStepName(int64_t index) const;

  /// Makes random values once, for a process in which all devices need them.
  Status keepRandomValues();

  /// Returns the tile of input `index`, laid out as `port` says.
  Result<runtime::HostTensor> readTile(size_t index, const Port &port,
                                       const Mesh &mesh, int64_t device) const;
  Result<runtime::HostTensor> readWhole(size_t index) const;

private:
  Result<runtime::HostTensor> createRandom(size_t index) const;
  bool isLoaded(size_t index) const {
    return checkpoint && checkpoint->has(index);
  }

  std::vector<Port> ports;
  /// How many of the ports are not zero.
  size_t numGiven = 0;
  uint64_t seed = 0;
  std::optional<LoadedCheckpoint> checkpoint;
  std::optional<runtime::TensorFile> file;
  std::vector<runtime::HostTensor> randomValues;
};

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_INPUTS_H
