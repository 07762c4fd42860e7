//===- Distribute.h - Spreading a kernel's loops over threads ---*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_CUDA_DISTRIBUTE_H
#define MESHWRIGHT_LIB_TARGET_CUDA_DISTRIBUTE_H

#include "Builders/RuntimeCalls.h"

namespace mlir::mw {

/// Rewrites `kernel`, a Linalg op or scalar code on the buffers that its block
/// has as arguments, so that any number of threads together do its work.
/// Returns how many have work, or -1 if that is known only at run time.
FailureOr<int64_t> distributeOverThreads(Operation *kernel,
                                         RuntimeCalls &runtime);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_CUDA_DISTRIBUTE_H
