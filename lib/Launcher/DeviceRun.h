//===- DeviceRun.h - What each device does in a run -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_DEVICERUN_H
#define MESHWRIGHT_LIB_LAUNCHER_DEVICERUN_H

#include "Launcher/Inputs.h"
#include "Launcher/RunOptions.h"
#include "Launcher/Verdicts.h"

namespace meshwright::execution {

/// What device 0 collects from all.
struct Outcome {
  /// Whole, as `Program::getResults` lists them. Empty unless the options need
  /// them.
  std::vector<runtime::HostTensor> results;
  std::vector<runtime::HostTensor> losses;
  runtime::RunStatistics statistics;
  /// The slowest device's seconds for each step, if they are to be printed.
  std::vector<double> stepTimes;
  /// Each device's part of the timeline, if one is wanted.
  std::vector<std::string> timelines;
};

/// One run of a program. The devices of a process share it.
struct DeviceRun {
  const Program &program;
  const Inputs &inputs;
  const RunOptions &options;
  /// Whether this is the unsharded side of a check, which reports nothing.
  bool isReference = false;
  /// Where the devices save their tiles in the end, if anywhere.
  SavedCheckpoint *saved = nullptr;
  /// What to do to the inputs first, if anything.
  std::optional<Nudge> nudge = std::nullopt;

  /// Loads the tiles of `device`, runs all steps, and hands the results to
  /// device 0, which fills in `outcome`. It works on every back end.
  Status runOn(runtime::Device &device, Outcome &outcome) const;
};

/// The options on which the ranks must agree for `runOn` to work, as text.
std::string describeSharedOptions(const RunOptions &options);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_DEVICERUN_H
