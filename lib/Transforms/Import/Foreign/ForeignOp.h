//===- ForeignOp.h - Reading ops of unlinked dialects -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_FOREIGN_FOREIGNOP_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_FOREIGN_FOREIGNOP_H

#include "Builders/ForeignAttrs.h"
#include "meshwright/Dialect/Dialect.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::mw {

/// `Block::without_terminator` does not know a foreign terminator for one.
inline auto getComputingOps(Block &block) { return llvm::drop_end(block); }

/// Rewrites a region on tensors of one element into one on scalars, and checks
/// that it then has the given signature.
LogicalResult scalarize(Region &region, TypeRange arguments, Type result);

/// Repeats such a region for `arguments`, and returns what it yields.
Value buildScalarCall(OpBuilder &builder, Region &region, ValueRange arguments);

/// The combiner that such a region computes of its two arguments.
std::optional<Combiner> matchCombiner(Region &region);

/// A tensor of rank 0 that is made from another such tensor and a constant.
struct ScalarStep {
  /// The comparison is signed, and the division is not.
  enum class Kind : uint8_t { Less, Sum, Quotient, Remainder };
  Kind kind;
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
