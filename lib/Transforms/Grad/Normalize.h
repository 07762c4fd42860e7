//===- Normalize.h - Forms that have gradient rules -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_GRAD_NORMALIZE_H
#define MESHWRIGHT_LIB_TRANSFORMS_GRAD_NORMALIZE_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// Rewrites what front ends write, and what `mw-partition` leaves of it, into
/// Linalg ops with plain scalar bodies. Valid extents are kept.
void normalizeForGradients(FunctionOpInterface function);

/// Turns the loops that the active Linalg ops of `function` cannot undo all at
/// once into `scf.for` loops. Returns whether there were any.
bool peelSequentialLoops(FunctionOpInterface function,
                         const DenseSet<Value> &active);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_GRAD_NORMALIZE_H
