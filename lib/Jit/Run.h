//===- Run.h - What mw-run does ---------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_JIT_RUN_H
#define MESHWRIGHT_LIB_JIT_RUN_H

#include "Launcher/Run.h"
#include "meshwright/Transforms/ApplyPlan.h"
#include "meshwright/Transforms/Passes.h"

namespace mlir::mw {

struct ToolOptions {
  std::string programPath;
  /// The unsharded program for a check, if it is another file.
  std::optional<std::string> referencePath;
  meshwright::execution::Target target = meshwright::execution::Target::Cpu;
  /// If set, the program is written there instead of being run.
  std::optional<std::string> emitFolder;
  /// To train, the pipeline must differentiate.
  meshwright::execution::RunOptions run;
};

/// Compiles a program, and runs or emits it. The error has no message if
/// diagnostics have given the cause.
meshwright::Status runProgram(const ToolOptions &options,
                              const OptionsWithPlan &pipeline);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_JIT_RUN_H
