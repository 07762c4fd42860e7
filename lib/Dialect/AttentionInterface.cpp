//===- AttentionInterface.cpp - The loops of an attention -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/AttentionOps.h"

using namespace mlir;
using namespace mlir::mw;

#include "meshwright/Dialect/AttentionInterface.cpp.inc"

double Band::countPairs(int64_t numQueries, int64_t numKeys,
                        int64_t distance) const {
  auto queries = static_cast<double>(numQueries);
  auto keys = static_cast<double>(numKeys);
  // Of rows that see 1, 2 and so on up to `last` keys, but no more than exist.
  auto countInRows = [&](double last) {
    double side = std::clamp(last, 0.0, keys);
    return side * (side + 1) / 2 + keys * std::max(last - keys, 0.0);
  };
  auto countUpTo = [&](int64_t reach) {
    auto first = static_cast<double>(reach + distance);
    return countInRows(first + queries) - countInRows(first);
  };
  return (ahead ? countUpTo(*ahead) : queries * keys) -
         (behind ? countUpTo(-*behind - 1) : 0);
}

bool AttentionOpInterface::isBackward() {
  return isa<AttentionBackwardOp>(getOperation());
}

AffineMap AttentionOpInterface::getOutputMap() {
  return cast<AffineMapAttr>(getIndexingMaps().getValue().end()[-2]).getValue();
}

AffineMap AttentionOpInterface::getRowMap() {
  return cast<AffineMapAttr>(getIndexingMaps().getValue().back()).getValue();
}

SmallVector<AffineMap> AttentionOpInterface::getOperandMaps() {
  SmallVector<AffineMap> maps(
      getIndexingMaps().getAsValueRange<AffineMapAttr>());
  // The output and the maxima are there already.
  if (isBackward())
    maps.append({getRowMap(), getOutputMap()});
  else
    maps.pop_back_n(2);
  if (!getCarried().empty())
    maps.append(getResultMaps());
  return maps;
}

AttentionRole AttentionOpInterface::getRole(unsigned operand) {
  size_t inputsEnd = 3 + getInputs().size();
  if (operand < inputsEnd)
    return operand < 3 ? AttentionRole::Features : AttentionRole::Input;
  // The backward op goes on with the forward op's results and the cotangent.
  size_t index = operand - inputsEnd, numOwn = isBackward() ? 4 : 0;
  if (index >= numOwn)
    return getResultRole(index - numOwn);
  return index == 1 || index == 2 ? AttentionRole::Rows
                                  : AttentionRole::Features;
}

AttentionRole AttentionOpInterface::getResultRole(unsigned result) {
  if (isBackward())
    return result < 3 ? AttentionRole::Features : AttentionRole::Input;
  return result == 0 ? AttentionRole::Features : AttentionRole::Rows;
}

/// Each loop is the factor with its number. Those of rows can be split.
ShardingRule AttentionOpInterface::getRule(bool isRing) {
  auto getDims = [&](AffineMap map, AttentionRole role) {
    bool travels = isRing && role != AttentionRole::Input;
    DimRules dims;
    for (unsigned dim : llvm::seq(map.getNumResults())) {
      unsigned loop = map.getDimPosition(dim);
      dims.emplace_back(travels && loop == KeyLoop ? unsigned{QueryLoop}
                                                   : loop);
    }
    return dims;
  };
  ShardingRule rule;
  rule.isContraction = true;
  for (auto [index, map] : llvm::enumerate(getOperandMaps()))
    rule.operands.push_back(
        {&(*this)->getOpOperand(index), getDims(map, getRole(index))});
  for (auto [index, map] : llvm::enumerate(getResultMaps()))
    rule.results.push_back({getDims(map, getResultRole(index))});
  for (OperandRule &carried :
       MutableArrayRef(rule.operands).take_back(getCarried().size()))
    carried.role = OperandRole::Accumulator;

  for (auto [loop, extent, whole] :
       llvm::enumerate(getLoopExtents(), getWholeExtents())) {
    FactorKind kind = FactorKind::Unsplittable;
    auto keeps = [&](const ResultRule &result) {
      return hasFactor(result.dims, loop);
    };
    if (whole > 1 && getRowMap().isFunctionOfDim(loop))
      kind = llvm::all_of(rule.results, keeps) ? FactorKind::Parallel
                                               : FactorKind::Reduced;
    rule.addFactor(extent, kind);
  }
  return rule;
}

SmallVector<int64_t> AttentionOpInterface::getLoopExtents() {
  SmallVector<int64_t> extents(getRowMap().getNumDims(), 1);
  for (auto [tensor, map] :
       llvm::zip((*this)->getOperands().take_front(3), getOperandMaps()))
    for (auto [dim, extent] :
         llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
      extents[map.getDimPosition(dim)] = extent;
  return extents;
}

SmallVector<int64_t> AttentionOpInterface::getWholeExtents() {
  return getExtentsAttr() ? llvm::to_vector(getExtentsAttr().asArrayRef())
                          : getLoopExtents();
}

FactorAxes AttentionOpInterface::getLoopAxes() {
  if (!getSplitAttr())
    return FactorAxes(getRowMap().getNumDims());
  auto axes = llvm::to_vector<4>(
      MeshOp::lookup(*this, getMeshAttr()).resolve(getSplitAttr()));
  if (getRing())
    axes[KeyLoop] = axes[QueryLoop];
  return axes;
}

/// How many queries each of `numDevices` has.
static int64_t getQueryBlock(AttentionOpInterface op, int64_t numDevices) {
  return meshwright::getBlockExtent(op.getLoopExtents()[QueryLoop],
                                    op.getSplitAttr() ? 1 : numDevices);
}

RingPlan AttentionOpInterface::planRing(int64_t numDevices, bool wantsBalance) {
  auto [ahead, behind] = getBand();
  SmallVector<int64_t> whole = getWholeExtents();
  int64_t length = whole[QueryLoop], block = getQueryBlock(*this, numDevices);
  if (!ahead || *ahead > 0 || length != whole[KeyLoop])
    return {numDevices, /*isStriped=*/false};
  // A window evens out the work by itself, and spares the steps beyond it.
  if (behind && *behind < length / 2)
    return {std::min(numDevices, llvm::divideCeilSigned(*behind, block) + 1),
            /*isStriped=*/false};
  // To deal out such a tensor would cost more than the whole ring.
  bool hasPairwiseInput = llvm::any_of(
      ArrayRef<AffineMap>(getOperandMaps()).slice(3, getInputs().size()),
      [](AffineMap map) {
        return map.isFunctionOfDim(QueryLoop) && map.isFunctionOfDim(KeyLoop);
      });
  return {numDevices, wantsBalance && !hasPairwiseInput && numDevices > 1 &&
                          block * numDevices == length &&
                          block % numDevices == 0};
}

double AttentionOpInterface::countBusiestPairs(int64_t numDevices,
                                               bool isStriped) {
  SmallVector<int64_t> whole = getWholeExtents();
  if (isStriped)
    return getBand().countPairs(whole[QueryLoop], whole[KeyLoop], 0) /
           static_cast<double>(numDevices);
  int64_t block = getQueryBlock(*this, numDevices);
  double most = 0;
  for (int64_t device : {int64_t{0}, numDevices / 2, numDevices - 1})
    most = std::max(
        most, getBand().countPairs(block, whole[KeyLoop], device * block));
  return most;
}

double AttentionOpInterface::getFlopsPerPair(ArrayRef<int64_t> extents,
                                             bool ofBackward) {
  double rows = 1, keyFeatures = 1, valueFeatures = 1;
  for (auto [loop, extent] :
       llvm::drop_begin(llvm::enumerate(extents), HeadLoop))
    (getRowMap().isFunctionOfDim(loop)      ? rows
     : getOutputMap().isFunctionOfDim(loop) ? valueFeatures
                                            : keyFeatures) *=
        static_cast<double>(extent);
  // The backward pass makes the scores again, and two gradients from theirs.
  return 2 * rows *
         (ofBackward ? 3 * keyFeatures + 2 * valueFeatures
                     : keyFeatures + valueFeatures);
}
