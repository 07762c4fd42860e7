//===- Outputs.h - Checking a run's outputs beforehand ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_OUTPUTS_H
#define MESHWRIGHT_LIB_LAUNCHER_OUTPUTS_H

#include "Launcher/RunOptions.h"

namespace meshwright::execution {

/// Fails if an output cannot be written, or would destroy another output or
/// what the run reads. `sources` are the files of the program.
Status checkOutputs(const RunOptions &options,
                    std::span<const std::string> sources = {});

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_OUTPUTS_H
