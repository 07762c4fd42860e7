//===- Chooser.h - The cheapest way to split one op -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_CHOOSER_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_CHOOSER_H

#include "Transforms/Plan/Propagate/Pricing.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::mw::propagation {

/// How many times less work a device has than the whole op. A little padding is
/// overlooked, so that it does not outweigh any amount of traffic.
double getSpeedup(const ShardingRule &rule, const FactorAxes &axes);

/// Prices a step against the layouts that its operands have, or are expected
/// to have, and against the hints for its results.
class Chooser {
public:
  explicit Chooser(meshwright::CostModel &costs) : costs(costs) {}

  /// The best of the splits that the step's tensors suggest in `round`.
  FactorAxes chooseSplit(const Step &step, int64_t round = Tensor::lastRound);

  /// The best layout for the target of a transfer.
  Layout chooseTarget(const Step &step);

private:
  /// Lower is better, field by field.
  struct Score {
    bool defiesAnnotation = false;
    double minusContractionSpeedup = 0;
    double bytes = 0;
    int64_t minusDevices = 0;
    double seconds = 0;
    /// Keeps axes of size one, which cost nothing either way.
    int64_t minusAxes = 0;

    auto operator<=>(const Score &) const = default;
  };

  FactorAxes compareSplits(const Step &step, int64_t round);
  Score score(const Step &step, const FactorAxes &axes);
  meshwright::CommCost getCostToRead(const Tensor &tensor, const Layout &need);
  meshwright::CommCost getCostToDeliver(const Tensor &tensor,
                                        const Layout &made);

  meshwright::CostModel &costs;
  /// By all that a choice depends on, since layers repeat the same ones.
  llvm::StringMap<FactorAxes> choices;
};

} // namespace mlir::mw::propagation

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_CHOOSER_H
