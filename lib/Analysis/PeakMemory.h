//===- PeakMemory.h - Live tensors on one device ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_PEAKMEMORY_H
#define MESHWRIGHT_LIB_ANALYSIS_PEAKMEMORY_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

enum class MemoryKind : uint8_t {
  Weights,
  Gradients,
  Optimizer,
  Activations,
  /// Of collectives, and the scratch memory of ops.
  Buffers,
};

struct BytesByKind {
  std::array<double, 5> bytes = {};

  double &operator[](MemoryKind kind) {
    return bytes[llvm::to_underlying(kind)];
  }
  double getTotal() const { return llvm::sum_of(bytes, 0.0); }
};

struct MemoryUse {
  /// The caller owns the arguments, so they are live throughout.
  double argumentBytes = 0;
  /// Those of them that are parameters.
  double parameterBytes = 0;
  /// What `mw.step` says that the caller keeps beside them: the optimizer's
  /// state, master weights and sums of gradients.
  double stateBytes = 0;
  double peakBytes = 0;
  /// The first op of the function's body during which the peak is reached.
  Operation *peakOp = nullptr;
  BytesByKind atPeak;
  /// The most that is live during each op, those in loops and branches too.
  DenseMap<Operation *, double> bytesDuring;

  /// The peak beside further state of `factor` times the parameters.
  double getBytesWithOptimizer(double factor) const {
    return peakBytes + factor * parameterBytes;
  }
};

/// Follows the tensors of `function` in program order. A tensor lives from the
/// kernel that writes it to the last use of it or of a view of it. A result
/// takes the place of its init if nothing reads that afterwards. Without
/// `classify`, all tensors count as activations. For a pipeline, this gives the
/// rank that holds most.
MemoryUse estimateMemory(FunctionOpInterface function,
                         function_ref<MemoryKind(Value)> classify = nullptr);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_PEAKMEMORY_H
