//===- AttentionBlock.h - One device's part of an attention -----*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_ATTENTIONBLOCK_H
#define MESHWRIGHT_LIB_BUILDERS_ATTENTIONBLOCK_H

#include "meshwright/Dialect/AttentionOps.h"
#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// What the op's `scores` makes of one score.
struct Scored {
  Value logit, factor;
  /// Whether it lies in the band.
  Value isVisible;
  /// What the region was given.
  SmallVector<Value> arguments;
};

/// Builds the scalar code that all lowerings of an attention share. An *index*
/// counts along a loop in the device's own tensors, and a *position* in the
/// whole ones.
class AttentionBlock {
public:
  /// `step` stands for the op's own operand.
  AttentionBlock(ImplicitLocOpBuilder &builder, AttentionOpInterface op,
                 Value step);

  /// Of the scores and of all sums.
  FloatType getType() const { return type; }
  /// How many indices along each loop are not padding.
  ArrayRef<OpFoldResult> getLengths() const { return lengths; }
  Value getLength(unsigned loop);
  /// The distance between the positions of neighbouring queries, or keys.
  int64_t getStride() const { return stride; }
  Value getPosition(unsigned loop, Value index);

  /// The indices along the sequence `loop` that the band pairs with those from
  /// `begin` to `end` along the other. They start at a multiple of `tileSize`.
  std::pair<Value, Value> findVisible(unsigned loop, Value begin, Value end,
                                      int64_t tileSize);

  /// `elements` are a score and one of each tensor after `with`. `isValid` may
  /// hide the pair at `positions` as the band does.
  Scored score(ValueRange elements, ValueRange positions, Value isValid = {});

  /// What the region `gradient` yields, given the `probability` of a pair, the
  /// cotangent of its weight, and the `mean` of those under the weights.
  SmallVector<Value> differentiate(const Scored &scored, Value probability,
                                   Value cotangent, Value mean);

  Value constant(double number);
  /// Where a maximum starts. It is finite, or logits that are all hidden would
  /// give inf - inf.
  Value buildLowest();
  Value buildExpOfDifference(Value lhs, Value rhs);
  Value divideUnlessBlind(Value term, Value sum);

private:
  SmallVector<Value> inlineScalarCode(Region &region, ValueRange arguments);
  Value index(int64_t number);
  template <typename OpT>
  Value apply(Value lhs, Value rhs) {
    return builder.createOrFold<OpT>(lhs, rhs);
  }

  ImplicitLocOpBuilder &builder;
  AttentionOpInterface op;
  FloatType type;
  /// The position of the first index of each loop.
  SmallVector<Value> starts;
  SmallVector<OpFoldResult> lengths;
  int64_t stride = 1;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_ATTENTIONBLOCK_H
