//===- Trips.cpp - How often code runs ------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Trips.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

double mw::getTripCount(Operation *op, double ifUnknown) {
  auto loop = dyn_cast<LoopLikeOpInterface>(op);
  if (!loop)
    return 1;
  std::optional<APInt> trips = loop.getStaticTripCount();
  return trips ? trips->roundToDouble() : ifUnknown;
}

double mw::getRunCount(Block *block, double unknownTrips) {
  double count = 1;
  for (Operation *op = block->getParentOp(); op; op = op->getParentOp())
    count *= getTripCount(op, unknownTrips);
  return count;
}

SmallVector<Region *> mw::getPossibleBranches(RegionBranchOpInterface op) {
  SmallVector<Attribute> constants(op->getNumOperands());
  for (auto [operand, constant] : llvm::zip_equal(op->getOperands(), constants))
    matchPattern(operand, m_Constant(&constant));
  SmallVector<InvocationBounds> bounds;
  op.getRegionInvocationBounds(constants, bounds);
  SmallVector<Region *> possible;
  for (auto [region, bound] : llvm::zip_equal(op->getRegions(), bounds))
    if (bound.getUpperBound() != 0U)
      possible.push_back(&region);
  return possible;
}
