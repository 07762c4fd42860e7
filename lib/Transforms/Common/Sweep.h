//===- Sweep.h - The reverse sweep ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_SWEEP_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_SWEEP_H

#include "meshwright/Dialect/GradientInterface.h"

namespace mlir::mw {

/// Stands in for an op's own gradient rule, or returns nothing to decline.
using SpecialRule =
    std::function<std::optional<LogicalResult>(Operation *, ReverseSweep &)>;

/// The sweep of `body`, which builds where `at` is, in that same block. It
/// keeps all primals for the backward pass. `special` sees the block's own ops
/// first.
std::unique_ptr<ReverseSweep>
createFunctionSweep(Block &body, const OpBuilder &at, DenseSet<Value> active,
                    SpecialRule special = nullptr);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_SWEEP_H
