//===- AttentionPrices.cpp - The time of a split attention ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/AttentionPrices.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using meshwright::CollectiveKind;

AttentionPrices::AttentionPrices(AttentionOpInterface op,
                                 const FactorAxes &axes, Passes passes,
                                 const meshwright::CostModel &costs,
                                 const meshwright::Machine &machine)
    : op(op), ring(axes[QueryLoop]), passes(passes), costs(costs),
      machine(machine), extents(op.getLoopExtents()) {
  if (op.getSplitAttr())
    return;
  for (auto [loop, extent] : llvm::enumerate(extents))
    extent = meshwright::getBlockExtent(
        extent, getGroupSize(loop == KeyLoop ? ring : axes[loop]));
}

double AttentionPrices::getComputeSeconds(bool isStriped) {
  double flops = passes.forward * op.getFlopsPerPair(extents, false) +
                 passes.backward * op.getFlopsPerPair(extents, true);
  return flops * op.countBusiestPairs(getGroupSize(ring), isStriped) /
         machine.flops;
}

/// For a tensor with the loops of `map` and the elements of `like`.
double AttentionPrices::getSendSeconds(CollectiveKind kind, AffineMap map,
                                       Value like) const {
  double bytes = getVolume(map.compose(extents)) *
                 getElementBytes(getElementTypeOrSelf(like));
  return costs.estimateSeconds(kind, ring,
                               getAmountSent(kind, getGroupSize(ring), bytes));
}

/// Follows `mw-form-rings`.
double AttentionPrices::getRingSeconds(bool wantsBalance) {
  RingPlan plan = op.planRing(getGroupSize(ring), wantsBalance);
  SmallVector<AffineMap> maps = op.getOperandMaps();
  auto backward = dyn_cast<AttentionBackwardOp>(*op);
  Value wide = backward ? backward.getSums() : cast<AttentionOp>(*op).getSums();
  auto hops = static_cast<double>(plan.numSteps - 1);

  double seconds = getComputeSeconds(plan.isStriped);
  for (unsigned index : {1, 2}) {
    // The two passes share their first hop.
    double trips =
        passes.forward * hops + passes.backward * std::max(hops - 1, 0.0);
    seconds += trips * getSendSeconds(CollectiveKind::Permute, maps[index],
                                      op->getOperand(index)) +
               passes.backward * hops *
                   getSendSeconds(CollectiveKind::Permute, maps[index], wide);
  }
  if (!plan.isStriped)
    return seconds;
  double dealing = getSendSeconds(CollectiveKind::AllToAll, op.getOutputMap(),
                                  op->getResult(0));
  for (unsigned index : llvm::seq(3))
    dealing += getSendSeconds(CollectiveKind::AllToAll, maps[index],
                              op->getOperand(index));
  return seconds + (passes.forward + passes.backward) * dealing;
}

double AttentionPrices::getSeconds(bool isRing) {
  if (!isRing)
    return getComputeSeconds(/*isStriped=*/false);
  return getRingSeconds(op.getBalanced() || paysToBalance());
}
