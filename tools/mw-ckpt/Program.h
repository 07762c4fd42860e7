//===- Program.h - The shardings of a program's arguments -------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TOOLS_MW_CKPT_PROGRAM_H
#define MESHWRIGHT_TOOLS_MW_CKPT_PROGRAM_H

#include "meshwright/Checkpoint/Writer.h"
#include "mlir/Support/LLVM.h"

namespace mlir::mw {

struct ProgramShardings {
  meshwright::Mesh mesh;
  std::vector<meshwright::checkpoint::TensorSpec> tensors;
};

/// Shards the program at `path`, and describes those arguments that are tensors
/// of `source`. Failures are reported on standard error.
FailureOr<ProgramShardings>
readShardings(StringRef path, StringRef pipelineOptions,
              const meshwright::checkpoint::Checkpoint &source);

} // namespace mlir::mw

#endif // MESHWRIGHT_TOOLS_MW_CKPT_PROGRAM_H
