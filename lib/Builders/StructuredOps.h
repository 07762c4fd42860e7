//===- StructuredOps.h - What the body of a Linalg op computes --*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_STRUCTUREDOPS_H
#define MESHWRIGHT_LIB_BUILDERS_STRUCTUREDOPS_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::mw {

/// A result that the body computes by combining terms into its old value.
struct Reduction {
  Combiner combiner;
  /// The ops from the old value to the new one, in order.
  SmallVector<Operation *, 1> chain;
  /// The chain's other operands. An iteration in which they are all the neutral
  /// element leaves the result as it is.
  SmallVector<OpOperand *, 1> terms;
};

/// Matches result `index` of `op` if nothing else reads its running value.
std::optional<Reduction> matchReduction(linalg::LinalgOp op, unsigned index);

/// For an op on tensors. Upstream's `isDpsInit` builds an attribute each time.
inline bool isInit(OpOperand &operand) {
  Operation *op = operand.getOwner();
  return operand.getOperandNumber() + op->getNumResults() >=
         op->getNumOperands();
}

/// Whether the body reads `operand`. Upstream's `payloadUsesValueFromOperand`
/// denies this for the init of any `linalg.map`.
inline bool readsOperand(linalg::LinalgOp op, OpOperand *operand) {
  return !op.getBlock()->getArgument(operand->getOperandNumber()).use_empty();
}

/// Whether `op` sums products of its two inputs, so that zero in both is
/// neutral. Unlike upstream's contractions, this takes in convolutions.
bool isSumOfProducts(linalg::LinalgOp op);

/// Whether `op` is such a sum that uses elements of an input more than once, so
/// that a library can compute it faster than memory delivers them.
bool isMatrixProduct(Operation *op);

/// The op of its body, if `op` only widens or rounds each float of its input.
Operation *matchConversion(Operation *op);

/// Whether the indexing map `map` reaches every element of a tensor of `shape`.
bool isSurjective(AffineMap map, ArrayRef<int64_t> shape);

/// The `linalg.generic` that `op` is, or an equal one that replaces it and
/// keeps its attributes and the ops of its body.
linalg::GenericOp generalize(RewriterBase &rewriter, linalg::LinalgOp op);

/// Creates a `linalg.generic` whose body has its arguments but no ops yet.
linalg::GenericOp buildEmptyGeneric(OpBuilder &builder, Location loc,
                                    ValueRange inputs, ValueRange inits,
                                    ArrayRef<AffineMap> maps,
                                    ArrayRef<utils::IteratorType> loops);

/// Replaces `op` with a `linalg.generic` that reads the source element by
/// element.
void lowerGather(RewriterBase &rewriter, tensor::GatherOp op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_STRUCTUREDOPS_H
