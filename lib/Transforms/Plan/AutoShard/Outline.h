//===- Outline.h - A reshard's plan, kept for pricing -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_OUTLINE_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_OUTLINE_H

#include "meshwright/Dialect/Dialect.h"
#include "meshwright/Sharding/CostModel.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::mw::search {

/// How long some collectives take.
struct Duration {
  /// By the size of the tensor, as a multiple of the outline's.
  meshwright::TimeCurve seconds = {};
  /// The dimensions that some collective cuts or joins.
  llvm::SmallBitVector exchanged;
};

/// The plan of a reshard without its layouts, which would not fit in memory
/// for all the plans of a search.
class Outline {
public:
  Outline(meshwright::ShapeSpan shape, const Layout &source,
          const Layout &target);

  /// For elements of `type`, as `mw-legalize-comm` sends them.
  Duration timeForward(const meshwright::CostModel &costs, Type type) const;

  /// For the plan's transpose, as `mw-grad` builds it. The gradient arrives as
  /// a sum that is `pending` over some axes. It may leave as one over `kept`,
  /// since another use pays for that sum.
  Duration timeBackward(const meshwright::CostModel &costs, Type type,
                        AxisList pending, AxisSpan kept) const;

  struct Step {
    meshwright::CollectiveKind kind;
    AxisList axes;
    /// For an all-gather, the axes that each dimension loses.
    std::vector<AxisList> gathered;
    llvm::SmallBitVector exchanged;
    /// In elements: a device's shard on either side, and what it sends.
    double before, after, sent;
  };

private:
  std::vector<Step> steps;
  size_t rank;
  double sourceElements;
  Combiner sourceCombiner, targetCombiner;
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_OUTLINE_H
