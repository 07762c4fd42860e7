//===- Bundles.h - Compiling all that a run needs ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_JIT_BUNDLES_H
#define MESHWRIGHT_LIB_JIT_BUNDLES_H

#include "Jit/Compile.h"

namespace mlir::mw {

struct BundleOptions {
  const PipelineOptions &pipeline;
  meshwright::execution::Target target;
  /// If positive, the program trains.
  int64_t steps;
  /// Whether to compile the unsharded program too.
  bool withReference;
  /// Whether every device will run on this host. If so, the program must fit
  /// it, and may use all that its CPU can do.
  bool isLocal = true;
  /// Where to write the libraries. Without one, the code stays in memory.
  std::string folder = {};
  /// The unsharded program to compare with, if it is not the module itself.
  ModuleOp reference = nullptr;
};

struct CompiledBundle {
  meshwright::execution::Bundle bundle;
  /// Owns the code that is in memory.
  std::vector<JitProgram> code;
};

/// Compiles `module`, lowering it in place. Failures are diagnostics.
FailureOr<CompiledBundle> compileBundle(ModuleOp module,
                                        const BundleOptions &options);

/// Every file that a program's folder may have, with the manifest last.
std::vector<std::string> getBundleFileNames();

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_JIT_BUNDLES_H
