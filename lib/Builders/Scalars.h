//===- Scalars.h - Signedness and poison values -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_SCALARS_H
#define MESHWRIGHT_LIB_BUILDERS_SCALARS_H

#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// `type` without its signedness, if it is an integer.
Type getSignlessType(Type type);

/// Converts the scalar `value` to `type`, which differs at most in signedness.
/// Arith has no signed or unsigned types, so front ends cast like this.
Value castSignedness(OpBuilder &builder, Location loc, Value value, Type type);

/// A scalar for padding that spoils any result it leaks into: NaN, or an
/// integer far from zero.
Value buildPoison(OpBuilder &builder, Location loc, Type type);

/// Whether `value` is such a constant, or a part of a complex one.
bool isPoison(Attribute value);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_SCALARS_H
