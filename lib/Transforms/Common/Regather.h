//===- Regather.h - Weights to gather a second time -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_REGATHER_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_REGATHER_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// The whole weights of a function, and the shards that they come from.
struct GatheredWeights {
  /// The results of gathers of parameters, and cheap functions of only those.
  DenseSet<Value> gathered;
  /// The inputs of the first gathers.
  DenseSet<Value> shards;

  /// Looks in `body` itself: its regions are recomputed in any case.
  static GatheredWeights find(Block &body, ValueRange parameters);
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_REGATHER_H
