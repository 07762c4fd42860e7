//===- ManualOps.h - Per-device code in a function --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_MANUALOPS_H
#define MESHWRIGHT_DIALECT_MANUALOPS_H

#include "meshwright/Dialect/Ops.h"

#define GET_OP_CLASSES
#include "meshwright/Dialect/ManualOps.h.inc"

namespace mlir::mw {

/// The axes of all manual regions around `op`, as `sortAxes` gives them. The
/// regions must be on one mesh.
AxisList getManualAxesAround(Operation *op);

} // namespace mlir::mw

#endif // MESHWRIGHT_DIALECT_MANUALOPS_H
