//===- Runs.cpp - How much each block counts ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Runs.h"
#include "Analysis/Trips.h"
#include "Transforms/Common/Functions.h"
#include "meshwright/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;

Runs::Runs(const Graph &graph, FunctionOpInterface function,
           const Backward &backward) {
  DenseSet<Operation *> differentiated;
  DenseMap<Region *, double> sizes;
  for (const Step &step : graph.steps) {
    if (step.isTransfer && backward.withGradient.contains(step.results.front()))
      differentiated.insert(step.op);
    // Any tensor may be resharded, so a branch without flops has weight too.
    double size = 1;
    for (const auto &kernel : backward.steps[step.index].kernels)
      size += kernel.flops;
    step.forEachTensor(
        [&](Tensor &tensor, ArrayRef<DimRule>) { size += tensor.getSize(); });
    for (Region *region = step.op->getParentRegion(); region;
         region = region->getParentRegion())
      sizes[region] += size;
  }

  walkTensorOps(function, [&](Operation *op) {
    OfBlock inside = get(op->getBlock());
    inside.count *= getTripCount(op);
    auto conditional = dyn_cast<RegionBranchOpInterface>(op);
    if (isa<LoopLikeOpInterface>(op) || !conditional) {
      for (Region &region : op->getRegions())
        regions[&region] = inside;
      if (auto custom = dyn_cast<CustomGradientOp>(op);
          custom && !differentiated.contains(op))
        regions[&custom.getBackward()].count = 0;
      return;
    }

    conditionals.push_back(op);
    for (Region &region : op->getRegions())
      regions[&region] = {.count = 0, .branch = &region};
    SmallVector<Region *> possible = getPossibleBranches(conditional);
    double total = 0;
    for (Region *region : possible)
      total += sizes.lookup(region);
    for (Region *region : possible)
      regions[region] = {inside.count,
                         inside.weight *
                             (total > 0 ? sizes.lookup(region) / total : 1),
                         region};
  });
}

double Runs::getTotal(DenseMap<Region *, double> seconds) const {
  for (Operation *op : llvm::reverse(conditionals)) {
    double slowest = 0;
    for (Region &region : op->getRegions())
      slowest = std::max(slowest, seconds.lookup(&region));
    seconds[get(op->getBlock()).branch] += slowest;
  }
  return seconds.lookup(nullptr);
}
