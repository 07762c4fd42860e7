//===- Matcher.h - Finds attention ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_MATCHER_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_MATCHER_H

#include "Transforms/Import/Attention/Attention.h"

#include <map>

namespace mlir::mw {

/// Fills in an attention, from the contraction that ends it.
class AttentionMatcher {
public:
  /// The attention's space has the loops of the result of `last`, and no
  /// others.
  AttentionMatcher(Attention &attention, linalg::LinalgOp last,
                   const RaisingOptions &options)
      : attention(attention), code(attention.code), space(attention.space),
        last(last), options(options), builder(last.getContext()) {
    builder.setInsertionPointToEnd(&code.getBlock());
  }

  bool match(unsigned weightsIndex);

  /// Whether the forward pass was found, and only other uses are in the way.
  bool isBlocked() const { return hasSoftmax && hasOtherUses; }

  static bool isContraction(linalg::LinalgOp op);

private:
  /// An argument of the code for a reduction along the keys, and its term.
  struct RowReduction {
    Value result, term;
  };
  class Sample;

  // Fuse.cpp
  static bool isElementwise(NamedOp &named);
  static bool isMapped(Operation *op);
  Value fuse(const View &tensor);
  Value fuseProducer(const View &tensor);
  Value fuseScalar(Value scalar, NamedOp &named, IRMapping &mapping);
  Value fuseReduction(const View &tensor, NamedOp &named);
  Value addInput(const View &tensor);
  bool isDependent(Value source);
  bool isIndependent(Value root, Value limit = nullptr);
  bool variesAlongKeys(Value root);

  // Match.cpp
  std::optional<NamedOp> findScores(View tensor, size_t numLoops,
                                    DenseSet<Value> &visited);
  bool classifyLoops(NamedOp product);
  void findDependents();
  bool matchSoftmax();
  Value findQuotient(Value numerator);
  Value findMaskedQuotient(Value numerator, Value isVisible);
  void matchEmptyRows();
  bool isMultipleOfProbability(Value weight);

  // MatchBackward.cpp
  bool matchBackward();
  std::optional<SetVector<Operation *>> findReaders();
  SmallVector<std::pair<NamedOp, OpOperand *>> nameReaders();
  bool matchGradient(NamedOp product, OpOperand *scoresUse);
  bool nameBy(NamedOp &named, OpOperand *use, const View &expected);
  bool setCotangent(const View &cotangent);
  Value fuseWeightCotangent(NamedOp product);
  Value findLogitCotangent();

  Attention &attention;
  ScoreCode &code;
  LoopSpace &space;
  linalg::LinalgOp last;
  const RaisingOptions &options;
  OpBuilder builder;
  View scores;
  /// The ops that use the scores, and whether any do so beyond `last`.
  DenseSet<Operation *> dependents;
  bool hasOtherUses = false, hasSoftmax = false;
  std::map<std::pair<const void *, Loops>, Value> fused;
  /// The first is the softmax's own, and the others are the backward pass's.
  SmallVector<RowReduction, 2> sums;
  RowReduction conjunction;
  /// What the softmax is taken of, apart from its own mask.
  Value softmaxInput;
  /// An argument of the code.
  Value weightCotangent;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_MATCHER_H
