//===- ScalarUpdates.h - Loops that store elements --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_CUDA_SCALARUPDATES_H
#define MESHWRIGHT_LIB_TARGET_CUDA_SCALARUPDATES_H

#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::mw {

/// Whether `op` stores elements, and does nothing that only the host can.
bool isScalarUpdate(Operation *op);

/// Whether `op` stores into a buffer that may share memory with another that it
/// captures. Inside a kernel, two arguments would look unrelated.
bool writesThroughAlias(Operation *op, const BufferViewFlowAnalysis &views);

/// Whether `loop` counts an index from zero in ones, and carries nothing.
bool isCountingLoop(scf::ForOp loop);

/// Replaces such a loop by its body at `index`.
void replaceByIteration(scf::ForOp loop, Value index);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_CUDA_SCALARUPDATES_H
