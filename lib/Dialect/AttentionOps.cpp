//===- AttentionOps.cpp - Attention ---------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/AttentionOps.h"
#include "Dialect/Verification.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

#define GET_OP_CLASSES
#include "meshwright/Dialect/AttentionOps.cpp.inc"

/// The queries, the keys and the values.
static constexpr unsigned numMainOperands = 3;

//===----------------------------------------------------------------------===//
// Construction
//===----------------------------------------------------------------------===//

void AttentionOp::build(OpBuilder &builder, OperationState &state,
                        Type outputType, Type rowType, ValueRange operands,
                        ArrayRef<AffineMap> maps, Band band) {
  auto getAttr = [&](std::optional<int64_t> reach) -> IntegerAttr {
    Type type = builder.getIntegerType(64, /*isSigned=*/true);
    return reach ? builder.getIntegerAttr(type, *reach) : nullptr;
  };
  state.addOperands(operands);
  state.addTypes({outputType, rowType, rowType});
  state.addRegion();
  auto &properties = state.getOrAddProperties<Properties>();
  auto numInputs = static_cast<int32_t>(operands.size() - numMainOperands);
  properties.operandSegmentSizes = {1, 1, 1, numInputs, 0, 0};
  properties.indexing_maps = builder.getAffineMapArrayAttr(maps);
  properties.ahead = getAttr(band.ahead);
  properties.behind = getAttr(band.behind);
}

void AttentionBackwardOp::build(OpBuilder &builder, OperationState &state,
                                AttentionOp forward, Value cotangent,
                                ArrayRef<int64_t> trained) {
  SmallVector<Type> types(
      TypeRange(forward->getOperands().take_front(numMainOperands)));
  for (int64_t index : trained)
    types.push_back(forward.getInputs()[index].getType());
  build(builder, state, types, forward.getQuery(), forward.getKey(),
        forward.getValue(), forward.getInputs(), forward.getOutput(),
        forward.getMaxima(), forward.getSums(), cotangent,
        /*carried=*/ValueRange(), /*step=*/Value(), forward.getIndexingMaps(),
        forward.getAheadAttr(), forward.getBehindAttr(), forward.getRingAttr(),
        forward.getBalancedAttr(), forward.getMeshAttr(),
        forward.getSplitAttr(), forward.getExtentsAttr(),
        forward.getPayloadAttr(), builder.getDenseI64ArrayAttr(trained));
  IRMapping mapping;
  forward.getScores().cloneInto(state.regions.front().get(), mapping);
}

SmallVector<AffineMap> AttentionOp::getResultMaps() {
  AttentionOpInterface op = *this;
  return {op.getOutputMap(), op.getRowMap(), op.getRowMap()};
}

SmallVector<AffineMap> AttentionBackwardOp::getResultMaps() {
  SmallVector<AffineMap> all(
      getIndexingMaps().getAsValueRange<AffineMapAttr>());
  SmallVector<AffineMap> maps(ArrayRef(all).take_front(numMainOperands));
  for (int64_t index : getTrained())
    maps.push_back(all[numMainOperands + index]);
  return maps;
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

static LogicalResult verifyMaps(AttentionOpInterface op) {
  SmallVector<AffineMap> maps(
      op.getIndexingMaps().getAsValueRange<AffineMapAttr>());
  if (maps.size() != numMainOperands + op.getInputs().size() + 2)
    return op.emitOpError("needs an indexing map for the queries, the keys, "
                          "the values, each input, the output and the rows");
  unsigned numLoops = maps.front().getNumDims();
  if (numLoops <= GroupLoop || llvm::any_of(maps, [&](AffineMap map) {
        return map.getNumDims() != numLoops || !map.isProjectedPermutation();
      }))
    return op.emitOpError("needs indexing maps that are projected permutations "
                          "of the same four or more loops");

  for (unsigned loop : llvm::seq(numLoops)) {
    auto has = [&](AffineMap map) { return map.isFunctionOfDim(loop); };
    bool query = has(maps[0]), key = has(maps[1]), value = has(maps[2]);
    bool output = has(op.getOutputMap()), rows = has(op.getRowMap());
    bool input = llvm::any_of(
        ArrayRef(maps).slice(numMainOperands, op.getInputs().size()), has);
    bool isRow = rows && output && (query || key);
    bool isValid = isRow;
    if (loop == QueryLoop)
      isValid = isRow && !key && !value;
    else if (loop == KeyLoop)
      isValid = key && value && !query && !output && !rows;
    else if (loop <= GroupLoop)
      isValid |= llvm::none_of(maps, has);
    else if (!rows && !input)
      isValid = value ? output && !query && !key : !output && (query || key);
    if (!isValid)
      return op.emitOpError("has loop ")
             << loop << " in tensors that do not suit its place";
  }
  return success();
}

static LogicalResult verifyShapes(AttentionOpInterface op) {
  SmallVector<AffineMap> maps = op.getOperandMaps();
  SmallVector<Type> types(TypeRange(op->getOperands().take_front(maps.size())));
  size_t numOperands = maps.size();
  maps.append(op.getResultMaps());
  llvm::append_range(types, op->getResultTypes());
  for (auto [map, type] : llvm::zip_equal(maps, types))
    if (map.getNumResults() != cast<ShapedType>(type).getRank())
      return op.emitOpError("has the indexing map ")
             << AffineMapAttr::get(map) << " for " << type;

  SmallVector<int64_t> extents = op.getLoopExtents();
  SmallVector<int64_t> whole = op.getWholeExtents();
  if (whole.size() != extents.size() || *llvm::min_element(whole) < 1)
    return op.emitOpError("needs a positive extent for each loop");
  // An input has all keys, wherever the ring is.
  for (auto [index, map, type] : llvm::enumerate(maps, types)) {
    auto shaped = cast<ShapedType>(type);
    AttentionRole role = index < numOperands
                             ? op.getRole(index)
                             : op.getResultRole(index - numOperands);
    bool hasAllKeys =
        op.getRing() && op.getSplitAttr() && role == AttentionRole::Input;
    for (auto [dim, extent] : llvm::enumerate(shaped.getShape())) {
      unsigned loop = map.getDimPosition(dim);
      if (hasAllKeys && loop == KeyLoop ? extent < whole[loop]
                                        : extent != extents[loop])
        return op.emitOpError("has the extents ")
               << extents[loop] << " and " << extent << " for loop " << loop;
    }
  }
  return success();
}

/// `region` takes `numOwn` floats, an element of each input, and positions.
static LogicalResult verifyScalarCode(AttentionOpInterface op, Region &region,
                                      StringRef name, size_t numOwn,
                                      size_t minYielded, size_t maxYielded) {
  if (region.empty())
    return success();
  size_t numElements = numOwn + op.getInputs().size();
  auto fits = [&](BlockArgument argument) {
    size_t index = argument.getArgNumber();
    Type type = argument.getType();
    if (index < numOwn)
      return type.isFloat();
    if (index < numElements)
      return type == getElementTypeOrSelf(op.getInputs()[index - numOwn]);
    size_t loop = index - numElements;
    return type.isIndex() && loop < op.getRowMap().getNumDims() &&
           (loop <= GroupLoop || argument.use_empty() ||
            op.getRowMap().isFunctionOfDim(loop));
  };
  if (region.getNumArguments() < numElements ||
      !llvm::all_of(region.getArguments(), fits))
    return op.emitOpError("needs '")
           << name << "' to take " << numOwn
           << " floats, an element of each input, and positions of scores";
  auto yield = dyn_cast<AttentionYieldOp>(region.front().back());
  if (!yield || yield->getNumOperands() < minYielded ||
      yield->getNumOperands() > maxYielded)
    return op.emitOpError("yields the wrong number of values from '")
           << name << "'";
  auto isScalarOp = [](Operation &nested) {
    return isMemoryEffectFree(&nested) &&
           llvm::none_of(nested.getResultTypes(), llvm::IsaPred<ShapedType>);
  };
  if (!llvm::all_of(region.front(), isScalarOp))
    return op.emitOpError("must have only scalar ops without effects in '")
           << name << "'";
  return success();
}

/// The maps must be valid.
static LogicalResult verifyAttention(AttentionOpInterface op, Type maxima,
                                     Type sums) {
  if (op->getNumResults() != op.getResultMaps().size())
    return op.emitOpError("must have ")
           << op.getResultMaps().size() << " results";
  if (!op.getCarried().empty() &&
      (!op.getStep() || op.getCarried().size() != op->getNumResults()))
    return op.emitOpError("must continue from all results of an earlier step");
  Type accumulator = getElementTypeOrSelf(maxima);
  if (sums != maxima || llvm::any_of(op.getCarried(), [&](Value carried) {
        return getElementTypeOrSelf(carried) != accumulator;
      }))
    return op.emitOpError("must keep its maxima and all sums in one type");
  if (op.getStep() && !(op.getRing() && op.getSplitAttr()))
    return op.emitOpError("has a step, but is not one device's part of a ring");
  if (!op.getMeshAttr() != !op.getSplitAttr() ||
      (op.getSplitAttr() &&
       (!op.getExtentsAttr() ||
        op.getSplitAttr().getDims().size() != op.getRowMap().getNumDims())))
    return op.emitOpError(
        "must be split on a mesh, with axes and an extent for each loop");

  constexpr int64_t limit = int64_t{1} << 48;
  int64_t ahead = op.getAhead().value_or(limit);
  int64_t behind = op.getBehind().value_or(limit);
  if (std::max(ahead, behind) > limit || std::min(ahead, behind) < -limit ||
      ahead + behind < 0)
    return op.emitOpError("has a band of keys that is empty or out of range");
  if (!op.getInputs().empty() && op.getScores().empty() && !op.getPayloadAttr())
    return op.emitOpError("has inputs, but no 'scores' that reads them");
  return success(
      succeeded(verifyShapes(op)) &&
      succeeded(verifyScalarCode(op, op.getScores(), "scores", 1, 1, 2)));
}

LogicalResult AttentionOp::verifyRegions() {
  if (failed(verifyMaps(*this)))
    return failure();
  return verifyAttention(*this, getMaxima().getType(), getSums().getType());
}

LogicalResult AttentionBackwardOp::verifyRegions() {
  if (llvm::any_of(getTrained(), [&](int64_t index) {
        return index < 0 || index >= std::ssize(getInputs());
      }))
    return emitOpError("lists as trained an input that it does not have");
  if (getScores().empty() != getGradient().empty())
    return emitOpError("must have both 'scores' and 'gradient', or neither");
  size_t numYielded = 1 + getTrained().size();
  if (failed(verifyMaps(*this)) ||
      failed(
          verifyAttention(*this, getMaxima().getType(), getSums().getType())))
    return failure();
  return verifyScalarCode(*this, getGradient(), "gradient", 3, numYielded,
                          numYielded);
}

static LogicalResult verifySplit(AttentionOpInterface op) {
  if (op.getSplitAttr() &&
      failed(verifyGroup(op, op.getMeshAttr(),
                         flatten(op.getSplitAttr()).getAxes())))
    return failure();
  for (auto [loop, axes, block, whole] : llvm::enumerate(
           op.getLoopAxes(), op.getLoopExtents(), op.getWholeExtents())) {
    if (!axes.empty() && !op.getRowMap().isFunctionOfDim(loop) &&
        !(loop == KeyLoop && op.getRing()))
      return op.emitOpError("cannot split loop ") << loop;
    if (block < meshwright::getBlockExtent(whole, getGroupSize(axes)))
      return op.emitOpError("has too few elements for the extent of loop ")
             << loop;
  }
  return success();
}

LogicalResult AttentionOp::verifySymbolUses(SymbolTableCollection &) {
  return verifySplit(*this);
}

LogicalResult AttentionBackwardOp::verifySymbolUses(SymbolTableCollection &) {
  return verifySplit(*this);
}

//===----------------------------------------------------------------------===//
// The rule
//===----------------------------------------------------------------------===//

FailureOr<ShardingRule> AttentionOp::getShardingRule() {
  return AttentionOpInterface(*this).getRule(getRing());
}

FailureOr<ShardingRule> AttentionBackwardOp::getShardingRule() {
  return AttentionOpInterface(*this).getRule(getRing());
}

template <typename OpT>
static void recordSplit(OpT op, RewriterBase &rewriter,
                        const OpPartition &partition) {
  partition.retypeResults(rewriter, op);
  SmallVector<AxisList> axes;
  SmallVector<int64_t> extents;
  for (auto [loop, factor] : llvm::enumerate(partition.getRule().factors)) {
    llvm::append_range(axes.emplace_back(), partition.getAxes(loop));
    extents.push_back(factor.size);
  }
  MeshOp mesh = partition.getMesh();
  rewriter.modifyOpInPlace(op, [&] {
    op.setMeshAttr(mesh.getSymbolRef());
    op.setSplitAttr(mesh.getAxesPerDimAttr(axes));
    if (!op.getExtentsAttr())
      op.setExtentsAttr(rewriter.getDenseI64ArrayAttr(extents));
  });
}

void AttentionOp::localize(RewriterBase &rewriter,
                           const OpPartition &partition) {
  recordSplit(*this, rewriter, partition);
}

void AttentionBackwardOp::localize(RewriterBase &rewriter,
                                   const OpPartition &partition) {
  recordSplit(*this, rewriter, partition);
}

//===----------------------------------------------------------------------===//
// The cost
//===----------------------------------------------------------------------===//

/// The pairs of a query and a key that the busiest device sees in `op`.
static double countPairs(AttentionOpInterface op) {
  int64_t numDevices = getGroupSize(op.getLoopAxes()[QueryLoop]);
  bool isStriped =
      op.getRing() && op.planRing(numDevices, op.getBalanced()).isStriped;
  double pairs = op.countBusiestPairs(numDevices, isStriped);
  if (!op.getStep())
    return pairs;
  if (isStriped)
    return pairs / static_cast<double>(numDevices);
  // No step of a loop has more than the first after a device's own.
  int64_t step = matchPattern(op.getStep(), m_Zero()) ? 0 : 1;
  SmallVector<int64_t> extents = op.getLoopExtents();
  return op.getBand().countPairs(extents[QueryLoop], extents[KeyLoop],
                                 step * extents[KeyLoop]);
}

static OpWork getAttentionWork(AttentionOpInterface op) {
  OpWork work = getStreamingWork(op);
  SmallVector<int64_t> extents = op.getLoopExtents();
  double pairs = countPairs(op);
  work.flops = pairs * op.getFlopsPerPair(extents, op.isBackward());
  work.keysPerQuery =
      pairs / std::max(static_cast<double>(extents[QueryLoop]), 1.0);
  work.headSize = 1;
  for (auto [loop, extent] : llvm::enumerate(extents))
    if (op.getOutputMap().isFunctionOfDim(loop) &&
        !op.getRowMap().isFunctionOfDim(loop))
      work.headSize *= static_cast<double>(extent);
  work.flopType = getElementTypeOrSelf(op->getOperand(0));
  return work;
}

OpWork AttentionOp::getWork() { return getAttentionWork(*this); }

OpWork AttentionBackwardOp::getWork() {
  OpWork work = getAttentionWork(*this);
  // Narrow gradients are summed in a wider type first.
  Type wide = getSums().getType().getElementType();
  for (Type type : getResultTypes())
    if (getCarried().empty() && getElementTypeOrSelf(type) != wide)
      work.scratchBytes += getTensorBytes(cast<ShapedType>(type).clone(wide));
  return work;
}
