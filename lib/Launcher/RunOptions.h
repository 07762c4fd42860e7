//===- RunOptions.h - The flags of a run ------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_RUNOPTIONS_H
#define MESHWRIGHT_LIB_LAUNCHER_RUNOPTIONS_H

#include "Runtime/Process/Ranks.h"

namespace meshwright::execution {

/// What mw-run and mw-launch have in common.
struct RunOptions {
  /// Empty for random inputs.
  std::string inputsPath;
  /// By default, that of the run that saved the checkpoint, or else 0.
  std::optional<uint64_t> seed;

  /// The batches of training; empty if all steps have the same arguments.
  std::string dataPath;
  /// By default, the one after the last of the run that this one goes on from.
  std::optional<int64_t> firstBatch;
  /// Starts the data again when it runs out.
  bool cycle = false;

  /// Checkpoints; each is empty if there is none.
  std::string loadPath, savePath;
  bool overwrite = false;
  /// Takes no optimizer state from the checkpoint.
  bool weightsOnly = false;
  /// Lets inputs be random that the run which saved it took from a file, or
  /// that the data lacks.
  bool randomInputs = false;

  /// If positive, trains for that many steps.
  int64_t steps = 0;
  /// How often a program that does not train runs.
  int64_t repeat = 1;

  /// Each is empty if the file is not wanted.
  std::string outputPath, trafficPath, timelinePath;
  bool print = false;
  bool time = false;

  bool check = false;
  /// By default, what suits the program's narrowest float.
  std::optional<double> relativeTolerance;
  double absoluteTolerance = 0;
  bool allowNonFinite = false;

  /// By default, what suits the target and the launcher.
  std::optional<runtime::Backend> backend;
  bool shareGpu = false;
  /// How long a device waits for the others at one place.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);

  /// The flags that have set these, to be passed on to other processes.
  std::vector<std::string> flags;
};

struct RunFlag {
  std::string_view name;
  /// Empty for a switch, whose value is empty, "true" or "false".
  std::string_view valueName;
  std::string_view help;
  Status (*parse)(std::string_view value, RunOptions &options);

  /// Parses `value` into `options`. The error names the flag.
  Status apply(std::string_view value, RunOptions &options) const;
};

std::span<const RunFlag> getRunFlags();

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_RUNOPTIONS_H
