//===- ForeignOp.h - Reading ops of unlinked dialects -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Such an op has no verifier and no accessors. It is known by its name, and its
// attributes by their text.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_FOREIGN_FOREIGNOP_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_FOREIGN_FOREIGNOP_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/IR/PatternMatch.h"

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

/// `Block::without_terminator` does not know a foreign terminator for one.
inline auto getComputingOps(Block &block) { return llvm::drop_end(block); }

/// Rewrites a region on tensors of one element into one on scalars, and checks
/// that it then has the given signature.
LogicalResult scalarize(Region &region, TypeRange arguments, Type result);

/// Repeats such a region for `arguments`, and returns what it yields.
Value buildScalarCall(OpBuilder &builder, Region &region, ValueRange arguments);

/// The combiner that such a region computes of its two arguments.
std::optional<Combiner> matchCombiner(Region &region);

/// A tensor of rank 0 that is `op` of another such tensor and a constant.
struct ScalarStep {
  Operation *op;
  Value input;
  int64_t constant;
};
std::optional<ScalarStep> matchScalarStep(Value tensor);

/// The value of every element of `tensor`, if that is a known integer.
std::optional<int64_t> getSplatInteger(Value tensor);

/// A tensor of rank 0 and type `type` that holds `index`.
Value buildIndexTensor(OpBuilder &builder, Location loc, Value index,
                       Type type);

/// A `linalg.generic` without inputs, whose `body` takes the position.
Value buildByPosition(OpBuilder &builder, Location loc, ArrayRef<int64_t> shape,
                      Type elementType,
                      function_ref<Value(OpBuilder &, ValueRange)> body);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_FOREIGN_FOREIGNOP_H
