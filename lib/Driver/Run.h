//===- Run.h - What mw-run does ---------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DRIVER_RUN_H
#define MESHWRIGHT_LIB_DRIVER_RUN_H

#include "meshwright/Transforms/Passes.h"

#include <chrono>

namespace mlir::mw {

struct RunOptions {
  std::string programPath;
  /// Empty for random inputs.
  std::string inputsPath;
  uint64_t seed = 0;

  /// If positive, trains for that many steps; the pipeline must differentiate.
  int64_t steps = 0;

  /// Each is empty if the file is not wanted.
  std::string outputPath;
  std::string trafficPath;
  bool print = false;

  bool check = false;
  /// By default, what suits the program's narrowest float.
  std::optional<double> relativeTolerance;
  double absoluteTolerance = 0;

  /// How long a device waits for the others in one collective.
  std::chrono::milliseconds timeout{};
};

/// Compiles and runs a program. Results go to standard output and files, and
/// failures to standard error.
LogicalResult runProgram(const RunOptions &options,
                         const PipelineOptions &pipeline);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DRIVER_RUN_H
