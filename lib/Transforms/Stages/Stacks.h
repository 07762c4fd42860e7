//===- Stacks.h - Stacked layers in a pipeline ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A stack of all layers' weights is one argument, so no one rank can own it. It
// is stored split along the stages' axis instead, by an ordinary sharding,
// which optimizers and checkpoints know. With several stages on a rank it has
// as many chunks, which gives each rank the layers of an even, interleaved cut.
//
// The cut is still free. A layer whose stage is on another rank is sent there
// once a step, and its gradient comes back.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_STAGES_STACKS_H
#define MESHWRIGHT_LIB_TRANSFORMS_STAGES_STACKS_H

#include "Dialect/StageSettings.h"

namespace mlir::mw::stages {

struct Stacks {
  /// The ops that only one rank can run, since they touch its rows.
  DenseMap<Operation *, int64_t> homes;
  /// For each stacked result, what each rank returns.
  DenseMap<unsigned, SmallVector<Value>> results;
};

/// Splits the arguments and results of `function` that have a chunk for each
/// row along the stages' axis. Each rank's function must then follow what this
/// returns.
Stacks splitStacks(FunctionOpInterface function, const StageSettings &settings);

} // namespace mlir::mw::stages

#endif // MESHWRIGHT_LIB_TRANSFORMS_STAGES_STACKS_H
