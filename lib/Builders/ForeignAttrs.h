//===- ForeignAttrs.h - Reading other dialects' attributes ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An op of a dialect that is not linked has no verifier and no accessors. It is
// known by its name, and its attributes by their text.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_FOREIGNATTRS_H
#define MESHWRIGHT_LIB_BUILDERS_FOREIGNATTRS_H

#include "mlir/IR/Operation.h"

namespace mlir::mw {

/// Starts the error that `op` cannot be imported; append the reason.
InFlightDiagnostic refuse(Operation *op);

/// For an op that breaks the rules of its own dialect.
LogicalResult refuseMalformed(Operation *op);

/// The attribute as it prints, or nothing if it is null.
std::string getText(Attribute attr);

/// The integers of an attribute: one, an array, or dense elements. None if it
/// is absent or anything else.
SmallVector<int64_t> getIntegers(Operation *op, StringRef name);

/// The integers of `field = 1` or `field = [1, 2]` in the text of an attribute.
SmallVector<int64_t> getIntegers(Operation *op, StringRef name,
                                 StringRef field);

/// The attribute `name`, if it is a dimension of `tensor`.
std::optional<unsigned> getDimension(Operation *op, StringRef name,
                                     Value tensor);

/// Whether `dims` are distinct dimensions of a tensor of `rank`.
bool areDimensions(ArrayRef<int64_t> dims, int64_t rank);

/// The dimensions below `rank` that are not among `dims`.
SmallVector<int64_t> getOtherDims(ArrayRef<int64_t> dims, int64_t rank);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_FOREIGNATTRS_H
