//===- Attention.h - Attention in ordinary IR -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_ATTENTION_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_ATTENTION_H

#include "Transforms/Import/Attention/ScoreCode.h"
#include "meshwright/Dialect/AttentionOps.h"

namespace mlir::mw {

/// `weigh(softmax(modify(query . key))) . value`, where the softmax runs along
/// the keys' sequence and the two functions work element by element.
struct Attention {
  explicit Attention(ArrayRef<int64_t> resultExtents) : space(resultExtents) {}

  LoopSpace space;
  View query, key, value, result;
  unsigned queryLoop = 0, keyLoop = 0;
  /// The heads of keys, and the heads of queries that share one.
  std::optional<unsigned> headLoop, groupLoop;
  /// The loops of the scores but for `keyLoop`.
  Loops rowLoops;

  ScoreCode code;
  /// Values of `code`, each made from the one before. The softmax lies between
  /// `logit` and `probability`, of which `weight` is a multiple.
  Value score, logit, probability, weight;
  /// Whether a row whose logits are all -inf gives zeros, and not NaN.
  bool zeroesEmptyRows = false;

  /// The backward pass, if the program holds one.
  struct Backward {
    /// Its first contraction that reads the scores.
    Operation *first = nullptr;
    /// That of the result. It may lack loops along which it is the same.
    View cotangent;
    /// Those of the queries, keys and values. Not all need have a tensor.
    std::array<View, 3> gradients;
    /// Values of `code`, of which the second is made from the first. They are
    /// null if only the values have a gradient.
    Value logitCotangent, scoreCotangent;
  };
  std::optional<Backward> backward;
};

struct RaisingOptions {
  /// An attention stays as it is if either sequence is shorter.
  int64_t minLength = 0;
  /// Whether to warn of one that is found and cannot be raised.
  bool warns = false;
};

/// The attention that ends in `op`, or null. Its function must be prepared.
std::unique_ptr<Attention> matchAttention(linalg::LinalgOp op,
                                          const RaisingOptions &options);

/// Leaves keys and values one of each run of heads that are copies, and names
/// the loops of the heads.
void groupHeads(ImplicitLocOpBuilder &builder, Attention &attention);

/// A number of neighbours along `dim` of `tensor` that are copies of each
/// other, in runs from the start. It divides the extent.
int64_t countRepeats(Value tensor, unsigned dim);

/// A band outside which all weights are zero.
Band findBand(Attention &attention);

/// Replaces each attention in `function` with `mw.attention`, and its backward
/// pass with `mw.attention_backward`.
void raiseAttention(FunctionOpInterface function,
                    const RaisingOptions &options);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_ATTENTION_H
