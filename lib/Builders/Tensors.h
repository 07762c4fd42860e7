//===- Tensors.h - Building common tensor ops -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_TENSORS_H
#define MESHWRIGHT_LIB_BUILDERS_TENSORS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::mw {

inline RankedTensorType getTensorType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

/// The value of every element of `value`, if it is a constant scalar or a
/// tensor filled with one. Null otherwise.
Attribute getSplatValue(Value value);

Value buildIndex(OpBuilder &builder, Location loc, int64_t value);

/// If `shape` has an extent of zero, a tensor of that shape with the element
/// type and the dynamic extents of `like`. Otherwise null. No slice of such a
/// tensor verifies, as even the offset zero is out of bounds.
Value buildIfEmpty(OpBuilder &builder, Location loc, Value like,
                   ArrayRef<int64_t> shape);

/// A tensor of `sizes` in which every element is `scalar`.
Value buildFilled(OpBuilder &builder, Location loc,
                  ArrayRef<OpFoldResult> sizes, Value scalar);

using ScalarFn = function_ref<Value(OpBuilder &, ValueRange)>;

/// A `linalg.generic` that applies `body` to the elements of `inputs`, which
/// all have the given `sizes`. The body may use `linalg.index`.
Value buildMap(OpBuilder &builder, Location loc, ArrayRef<OpFoldResult> sizes,
               Type elementType, ValueRange inputs, ScalarFn body);

/// The same, with the sizes of the first input.
Value buildMap(OpBuilder &builder, Location loc, Type elementType,
               ValueRange inputs, ScalarFn body);

/// A number, or each number of a tensor, converted to `type` as a signed one.
Value buildElementCast(OpBuilder &builder, Location loc, Value value,
                       Type type);

/// The `extent` elements of `tensor` from `offset` on along `dim`.
Value buildSliceAlong(OpBuilder &builder, Location loc, Value tensor,
                      unsigned dim, OpFoldResult offset, int64_t extent);

/// Entry `row` along the first dimension of `rows`, as a scalar or a static
/// tensor of `type`.
Value buildRowRead(OpBuilder &builder, Location loc, Type type, Value rows,
                   Value row);

/// `rows` with `value` as that entry.
Value buildRowWrite(OpBuilder &builder, Location loc, Value value, Value rows,
                    Value row);

/// `tensor` with zeros added before and after it along `dim`.
Value buildPadAlong(OpBuilder &builder, Location loc, Value tensor,
                    unsigned dim, int64_t low, int64_t high);

/// The elements of `tensor`, which is static and not empty, in `shape`. Only
/// the dimensions that must be are merged on the way, so the others can stay
/// split.
Value buildReshape(OpBuilder &builder, Location loc, Value tensor,
                   ArrayRef<int64_t> shape);

/// Zero of an integer, float or complex type, signed and unsigned included.
Value buildZero(OpBuilder &builder, Location loc, Type type);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_TENSORS_H
