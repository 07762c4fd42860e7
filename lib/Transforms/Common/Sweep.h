//===- Sweep.h - The reverse sweep ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_SWEEP_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_SWEEP_H

#include "Transforms/Common/Regather.h"
#include "meshwright/Dialect/GradientInterface.h"

namespace mlir::mw {

/// The sweep of a function's `body`, which builds where `at` is. It keeps all
/// primals for the backward pass but the `regathered` ones.
std::unique_ptr<ReverseSweep>
createFunctionSweep(Block &body, const OpBuilder &at, DenseSet<Value> active,
                    GatheredWeights regathered = {});

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_SWEEP_H
