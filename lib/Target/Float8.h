//===- Float8.h - Arithmetic on 8-bit floats --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_FLOAT8_H
#define MESHWRIGHT_LIB_TARGET_FLOAT8_H

#include "mlir/IR/Operation.h"

namespace mlir::mw {

/// Makes the scalar ops under `root` compute in f32 where they have 8-bit
/// floats, and spells the conversions out in integer arithmetic. LLVM only
/// moves such values, as bytes.
void expandFloat8(Operation *root);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_FLOAT8_H
