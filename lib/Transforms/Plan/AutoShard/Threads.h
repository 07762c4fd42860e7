//===- Threads.h - Parts of a search that run side by side ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// MLIR's own helpers hold every diagnostic until all threads are done, which
// would silence a search's progress, and its handlers hear all threads.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_THREADS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_THREADS_H

#include "mlir/IR/Diagnostics.h"

namespace mlir::mw::search {

/// Calls `run` on each number below `count`, in any order, on the context's
/// threads if it has any.
void runInParallel(MLIRContext *context, size_t count,
                   function_ref<void(size_t)> run);

/// While it lives, offers the diagnostics of the thread that made it to
/// `handle`, which returns whether it has taken one.
class ThreadDiagnosticHandler : ScopedDiagnosticHandler {
public:
  ThreadDiagnosticHandler(MLIRContext *context,
                          std::function<bool(Diagnostic &)> handle);
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_THREADS_H
