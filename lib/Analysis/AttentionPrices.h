//===- AttentionPrices.h - The time of a split attention --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_ATTENTIONPRICES_H
#define MESHWRIGHT_LIB_ANALYSIS_ATTENTIONPRICES_H

#include "meshwright/Dialect/AttentionOps.h"
#include "meshwright/Sharding/CostModel.h"

namespace mlir::mw {

/// What the busiest device computes and sends inside an attention op. Its mask
/// makes devices differ, so that is no fixed share of the whole.
class AttentionPrices {
public:
  /// How often each pass runs.
  struct Passes {
    double forward = 0, backward = 0;
  };

  struct Price {
    /// Those in which a ring sends while it computes, and the others.
    double hiddenSeconds = 0, seconds = 0;

    double getTotal() const { return hiddenSeconds + seconds; }
  };

  /// The op is whole and would be split by `axes`, or it has been.
  AttentionPrices(AttentionOpInterface op, const FactorAxes &axes,
                  Passes passes, const meshwright::CostModel &costs,
                  const meshwright::Machine &machine);

  /// Without the gathering of keys that is no ring's, which is a reshard.
  Price getPrice(bool isRing);

  bool paysToBalance() {
    return getRingPrice(true).getTotal() < getRingPrice(false).getTotal();
  }

private:
  double getComputeSeconds(bool isStriped, int64_t numSteps);
  Price getRingPrice(bool wantsBalance);
  double getSendSeconds(meshwright::CollectiveKind kind, AffineMap map,
                        Value like) const;

  AttentionOpInterface op;
  AxisList ring;
  Passes passes;
  const meshwright::CostModel &costs;
  const meshwright::Machine &machine;
  /// Of one device's loops in a ring.
  SmallVector<int64_t> extents;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_ATTENTIONPRICES_H
