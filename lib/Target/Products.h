//===- Products.h - Linalg ops that BLAS can compute ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_PRODUCTS_H
#define MESHWRIGHT_LIB_TARGET_PRODUCTS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::mw {

/// The op of the body that multiplies, if BLAS can compute `op`. Its first two
/// operands, the factors, are the inputs, perhaps converted.
Operation *matchProduct(linalg::LinalgOp op);

/// Erases the fill with zeros that the product `op` adds to, if overwriting the
/// result does as well. Returns whether it has.
bool takeOverZeroFill(linalg::LinalgOp op);

/// The argument of the body that `factor` is converted from.
BlockArgument getSource(Value factor);

/// Converts `element` as the body does to get `factor`.
Value cloneConversions(OpBuilder &builder, Value factor, Value element);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_PRODUCTS_H
