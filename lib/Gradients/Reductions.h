//===- Reductions.h - From a result to its iterations -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_GRADIENTS_REDUCTIONS_H
#define MESHWRIGHT_LIB_GRADIENTS_REDUCTIONS_H

#include "Builders/StructuredOps.h"
#include "Gradients/Iteration.h"

namespace mlir::mw {

/// Matches `result` of a Linalg op if it is reduced over at least one loop,
/// which on a shard may have a single iteration.
std::optional<Reduction> matchReducedResult(OpResult result);

/// Shares out the cotangent of one result of a Linalg op among the iterations.
class ResultCotangent {
public:
  /// Builds what all iterations have in common, such as the counts of ties.
  ResultCotangent(ReverseSweep &sweep, OpResult result, Value dy);

  Value getValue() const { return dy; }

  /// Gives the values that `iteration` puts into the result their cotangents.
  void seed(Iteration &iteration);

  /// The cotangent of a reduction's start value.
  Value buildStartCotangent();

private:
  enum class Kind : uint8_t {
    /// Each iteration gets the cotangent of the element that it writes.
    Linear,
    /// The terms that attain a maximum or minimum share it equally.
    Ties,
    /// The first such term gets all of it.
    FirstTie,
    Product,
  };

  /// The cotangent of `term`, given the elements of `dy` and `summaries`.
  Formula getShare(Formula term, Formula cotangent,
                   ArrayRef<Formula> summary) const;

  ReverseSweep &sweep;
  OpResult result;
  Value dy;
  std::optional<Reduction> reduction;
  Kind kind = Kind::Linear;
  /// Tensors in the shape of the result; which ones depends on the kind.
  SmallVector<Value, 2> summaries;
};

/// If `value` is a maximum or minimum among whose terms ties are shared, how
/// many attain each element, as f32. Null otherwise.
Value countTies(ReverseSweep &sweep, Value value, Combiner combiner);

/// The cotangent of this device's input to the all-reduce or reduce-scatter
/// `op`, given the cotangent `dy` of its whole result, before any scattering.
Value shareAmongDevices(ReverseSweep &sweep, CollectiveOpInterface op,
                        Value dy);

/// An f32 that is one if `condition` holds, and else zero.
Formula toCount(Formula condition);

/// `factor`, or one in place of zero.
Formula skipZero(Formula factor);

/// The product of all factors but `factor`, from that of the nonzero ones and
/// the number of zeros.
Formula multiplyOthers(Formula factor, Formula nonzeroProduct,
                       Formula numZeros);

/// Applies `formula` to the elements of `tensors`, giving elements of `type`.
Value mapFormula(OpBuilder &builder, Location loc, Type type,
                 ValueRange tensors,
                 function_ref<Formula(ArrayRef<Formula>)> formula);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_GRADIENTS_REDUCTIONS_H
