//===- Cotangents.h - Arithmetic on cotangents ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_GRADIENTS_COTANGENTS_H
#define MESHWRIGHT_LIB_GRADIENTS_COTANGENTS_H

#include "meshwright/Dialect/GradientInterface.h"

namespace mlir::mw {

/// The sum of two floats, or of two tensors of floats. `lhs` may be null.
Value buildSum(OpBuilder &builder, Location loc, Value lhs, Value rhs);

/// The sum of all elements of a tensor, as a scalar.
Value buildTotal(OpBuilder &builder, Location loc, Value tensor);

/// The sizes of the forward tensor `value`. Static ones do not keep it alive.
SmallVector<OpFoldResult> getPrimalSizes(ReverseSweep &sweep, Value value);

/// Zeros in the shape of the forward value `value`, a tensor or a scalar.
Value buildZerosLike(ReverseSweep &sweep, Value value);

/// Like `takeCotangent` and `takeAccumulator`, but never null.
Value takeCotangentOrZeros(ReverseSweep &sweep, Value value);
Value takeAccumulatorOrZeros(ReverseSweep &sweep, Value value);

/// Adds `cotangent` to one slice of the cotangent of `primal`, in place.
void accumulateSlice(ReverseSweep &sweep, Location loc, Value primal,
                     Value cotangent, ArrayRef<OpFoldResult> offsets,
                     ArrayRef<OpFoldResult> sizes,
                     ArrayRef<OpFoldResult> strides);

/// The active values that the regions of `op` take from above.
SmallVector<Value> getActiveCaptures(ReverseSweep &sweep, Operation *op);

/// `value` behind a barrier that also waits for `cotangent`.
Value buildBarrier(OpBuilder &builder, Value value, Value cotangent);

/// A builder that inserts as early in the block of `builder` as `value` allows.
/// Communication that starts there frees its input soonest.
OpBuilder getBuilderAfter(const OpBuilder &builder, Value value);

/// The value of `term` once its pending sum is done.
Value completeTerm(OpBuilder &builder, const CotangentTerm &term);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_GRADIENTS_COTANGENTS_H
