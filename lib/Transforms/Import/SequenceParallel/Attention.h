//===- Attention.h - Attention in ordinary IR -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_ATTENTION_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_ATTENTION_H

#include "Transforms/Common/Einsum.h"
#include "Transforms/Import/SequenceParallel/ScoreCode.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::mw {

/// `weigh(softmax(modify(query . key))) . value`, where the softmax runs along
/// the keys' sequence and the two functions work element by element. No tensor
/// has a dimension of extent one.
struct Attention {
  Indexed query, key, value;
  unsigned queryLoop, keyLoop;
  /// The loops of the result, and those of the scores but for `keyLoop`.
  Loops resultLoops, rowLoops;
  /// Above every loop in use.
  unsigned nextLoop;
  /// Whether the queries began with a dimension of extent one.
  bool hasBatchOfOne = false;

  ScoreCode code;
  /// Values of `code`, each made from the one before. The softmax lies between
  /// `logit` and `probability`.
  Value score, logit, probability, weight;

  /// Whether a row whose logits are all -inf gives zeros, and not NaN.
  bool zeroesEmptyRows = false;

  /// What to divide each row by, given the sums of its exponentials.
  Indexed buildDivisors(ImplicitLocOpBuilder &builder,
                        const Indexed &sums) const;

  Loops getScoreLoops() const {
    Loops loops = rowLoops;
    loops.push_back(keyLoop);
    return loops;
  }
};

/// The float that `value` extends or rounds, or else itself.
Value skipCasts(Value value);

/// Where a row's maximum starts. It is finite, or logits that are all hidden
/// would give inf - inf.
TypedAttr getLowestLogit(Type type);

/// The attention that ends in `op`, or null. Its function must be prepared.
std::unique_ptr<Attention> matchAttention(linalg::LinalgOp op);

/// A number of neighbours along `dim` of `tensor` that are copies of each
/// other, in runs from the start. It divides the extent.
int64_t countRepeats(Value tensor, unsigned dim);

/// Why the blocks of `attention` cannot be computed one by one, or nothing.
std::optional<StringRef> findRingObstacle(Attention &attention);

/// The result of `attention`, whose sequences must divide evenly along `axes`,
/// from a manual region in which keys and values travel round them.
Indexed buildRingAttention(ImplicitLocOpBuilder &builder, Attention &attention,
                           MeshOp mesh, AxisSpan axes, Type resultType);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_ATTENTION_H
