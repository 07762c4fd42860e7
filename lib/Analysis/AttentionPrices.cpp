//===- AttentionPrices.cpp - The time of a split attention ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/AttentionPrices.h"
#include "Analysis/KernelTimes.h"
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

double AttentionPrices::getComputeSeconds(bool isStriped, int64_t numSteps) {
  auto steps = static_cast<double>(numSteps);
  double pairs = op.countBusiestPairs(getGroupSize(ring), isStriped) / steps;
  meshwright::KernelWork work = getKernelWork(op);
  work.keysPerQuery =
      pairs / std::max(static_cast<double>(extents[QueryLoop]), 1.0);
  // Its arithmetic takes far longer than its few tensors do to stream.
  work.bytes = 0;
  double seconds = 0;
  for (bool isBackward : {false, true}) {
    work.flops = pairs * op.getFlopsPerPair(extents, isBackward);
    seconds += (isBackward ? passes.backward : passes.forward) * steps *
               machine.estimateSeconds(work);
  }
  return seconds;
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
AttentionPrices::Price AttentionPrices::getRingPrice(bool wantsBalance) {
  RingPlan plan = op.planRing(getGroupSize(ring), wantsBalance);
  SmallVector<AffineMap> maps = op.getOperandMaps();
  auto backward = dyn_cast<AttentionBackwardOp>(*op);
  Value wide = backward ? backward.getSums() : cast<AttentionOp>(*op).getSums();
  auto hops = static_cast<double>(plan.numSteps - 1);

  double computing = getComputeSeconds(plan.isStriped, plan.numSteps);
  double sending = 0;
  for (unsigned index : {1, 2}) {
    // The two passes share their first hop.
    double trips =
        passes.forward * hops + passes.backward * std::max(hops - 1, 0.0);
    sending += trips * getSendSeconds(CollectiveKind::Permute, maps[index],
                                      op->getOperand(index)) +
               passes.backward * hops *
                   getSendSeconds(CollectiveKind::Permute, maps[index], wide);
  }
  Price price{std::min(computing, sending), std::max(computing, sending)};
  if (!plan.isStriped)
    return price;
  double dealing = getSendSeconds(CollectiveKind::AllToAll, op.getOutputMap(),
                                  op->getResult(0));
  for (unsigned index : llvm::seq(3))
    dealing += getSendSeconds(CollectiveKind::AllToAll, maps[index],
                              op->getOperand(index));
  price.seconds += (passes.forward + passes.backward) * dealing;
  return price;
}

AttentionPrices::Price AttentionPrices::getPrice(bool isRing) {
  if (!isRing)
    return {.seconds = getComputeSeconds(/*isStriped=*/false, /*numSteps=*/1)};
  return getRingPrice(op.getBalanced() || paysToBalance());
}
