//===- Inputs.h - Where a run's inputs come from ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_INPUTS_H
#define MESHWRIGHT_LIB_LAUNCHER_INPUTS_H

#include "Launcher/Checkpoints.h"
#include "Launcher/Dataset.h"
#include "Launcher/RunOptions.h"
#include "TensorIO/TensorFile.h"

namespace meshwright::execution {

/// A shard's extent along a dynamic dimension of a random input with no hint.
constexpr int64_t defaultDynamicExtent = 3;

/// Returns a random tensor for `argument`, the `index`th of its program.
Result<runtime::HostTensor> createRandomInput(const Port &argument,
                                              size_t index, uint64_t seed);

/// How far training has come. It is saved with the parameters.
struct Progress {
  int64_t steps = 0;
  int64_t nextBatch = 0;

  /// As the metadata of a tensor file has it.
  static Result<Progress> read(const runtime::TensorFile &file);
  std::map<std::string, std::string> toMetadata() const;
};

/// The values of `Program::getInputs`. Each device takes its own tiles, and
/// only those are read from a file. The const methods are thread-safe.
class Inputs {
public:
  /// Checks the checkpoint and the file of `options` against `program`. If both
  /// have a value, parameters and state come from the checkpoint, and the rest
  /// from the file. Without a file, the other arguments are random. State that
  /// both lack is zero. What the data has comes from there in every case.
  static Result<Inputs> open(const Program &program, const RunOptions &options);

  const LoadedCheckpoint *getCheckpoint() const {
    return checkpoint ? &*checkpoint : nullptr;
  }
  /// The seed of the arguments that no checkpoint has, unless a file does.
  std::optional<uint64_t> getSeed() const {
    return file ? std::nullopt : std::optional(seed);
  }
  /// Where the run starts, and where it is after `steps` updates.
  Progress getProgress(int64_t steps = 0) const {
    return {start.steps + steps, start.nextBatch + (data ? steps : 0)};
  }
  /// For example "step 11" for the first after a checkpoint of ten.
  std::string getStepName(int64_t index) const;

  const Dataset *getData() const { return data ? &*data : nullptr; }
  /// Whether each step has its own value of input `index`, in its batch.
  bool isInData(size_t index) const {
    return data && data->getArguments().contains(index);
  }
  /// The batch of the run's step `index`. There must be data.
  Result<Batch> openBatch(int64_t index) const;

  /// Makes random values once, for a process in which all devices need them.
  Status keepRandomValues();

  /// Returns the tile of input `index`, laid out as `port` says. It must not be
  /// in the data.
  Result<runtime::HostTensor> readTile(size_t index, const Port &port,
                                       const Mesh &mesh, int64_t device) const;
  Result<runtime::HostTensor> readWhole(size_t index) const;

private:
  Status openSources(const Program &program, const RunOptions &options);
  Status findStart(const RunOptions &options);
  Status checkNoneIsForgotten(const Program &program) const;
  Status checkFile(const Program &program);
  Result<runtime::HostTensor> createRandom(size_t index) const;
  bool isLoaded(size_t index) const {
    return checkpoint && checkpoint->has(index);
  }

  std::vector<Port> ports;
  /// How many of the ports are not zero.
  size_t numGiven = 0;
  uint64_t seed = 0;
  Progress start;
  std::optional<Dataset> data;
  std::optional<LoadedCheckpoint> checkpoint;
  std::optional<runtime::TensorFile> file;
  std::vector<runtime::HostTensor> randomValues;
};

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_INPUTS_H
