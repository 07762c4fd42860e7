//===- UnrollLayers.cpp - Writes out loops over layers --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Builders/Tensors.h"
#include "Dialect/Chunks.h"
#include "Dialect/StageSettings.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Common/Rewrites.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::mw {
#define GEN_PASS_DEF_UNROLLLAYERS
#include "meshwright/Transforms/Import/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// A longer loop runs over time, and not over layers.
static constexpr int64_t maxLayers = 1024;

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

/// The argument that `value` is, or is an elementwise map of. Otherwise null.
static BlockArgument findStack(Value value, FunctionOpInterface function) {
  ArrayRef<int64_t> shape = getTensorType(value).getShape();
  while (Operation *op = value.getDefiningOp()) {
    if (op->getNumOperands() == 0 ||
        !(onlyPreparesOperand(op) || isa<BarrierOp>(op)))
      return nullptr;
    value = op->getOperand(
        isa<BarrierOp>(op) ? cast<OpResult>(value).getResultNumber() : 0);
  }
  auto argument = cast<BlockArgument>(value);
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return argument.getOwner() == &function.front() && type &&
                 type.getShape() == shape
             ? argument
             : nullptr;
}

/// Adds the stacks of weights that `loop` takes a row of on each trip. Returns
/// whether it is a loop over layers.
static bool findStacks(scf::ForOp loop, FunctionOpInterface function,
                       SetVector<BlockArgument> &stacks) {
  auto numTrips = static_cast<int64_t>(getTripCount(loop, /*ifUnknown=*/0));
  if (numTrips == 0 || numTrips > maxLayers ||
      loop->hasAttr(microbatchesAttrName))
    return false;
  bool marksParameters = llvm::any_of(function.getArguments(), isParameter);
  bool multiplies = false, isCut = false;
  SmallVector<BlockArgument> found;
  loop.walk([&](Operation *op) {
    multiplies |= getWork(op).flops > 0;
    isCut |= op->hasAttr(cutAttrName);
    auto row = dyn_cast<tensor::ExtractSliceOp>(op);
    if (!row || row.getSourceType().getRank() == 0 || !row.isDynamicOffset(0) ||
        row.getStaticSizes().front() != 1 ||
        row.getSourceType().getDimSize(0) != numTrips)
      return;
    if (BlockArgument stack = findStack(row.getSource(), function);
        stack && (!marksParameters || isParameter(stack)))
      found.push_back(stack);
  });
  if (!isCut && (!multiplies || found.empty()))
    return false;
  stacks.insert_range(found);
  return true;
}

static LogicalResult unroll(scf::ForOp loop) {
  std::optional<int64_t> first = getConstantIntValue(loop.getLowerBound());
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  if (!first || !step)
    return failure();
  IRRewriter rewriter(loop);
  detachAnnotations(rewriter, loop);
  rewriter.setInsertionPoint(loop);
  SmallVector<Value> carried(loop.getInitArgs());
  for (int64_t trip : llvm::seq(static_cast<int64_t>(getTripCount(loop)))) {
    IRMapping mapping;
    Type type = loop.getInductionVar().getType();
    mapping.map(loop.getInductionVar(),
                arith::ConstantOp::create(
                    rewriter, loop.getLoc(),
                    rewriter.getIntegerAttr(type, *first + (trip * *step))));
    mapping.map(loop.getRegionIterArgs(), carried);
    for (Operation &op : loop.getBody()->without_terminator())
      rewriter.clone(op, mapping);
    carried = llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) {
      return mapping.lookupOrDefault(value);
    });
  }
  rewriter.replaceOp(loop, carried);
  return success();
}

//===----------------------------------------------------------------------===//
// Rows
//===----------------------------------------------------------------------===//

namespace {
/// Finds the values of integers, which front ends keep in tensors of rank 0.
class IntegerFolder {
public:
  /// Null unless it is a constant.
  Attribute get(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Attribute folded = fold(value);
    return known[value] = folded;
  }

private:
  Attribute fold(Value value);

  DenseMap<Value, Attribute> known;
};
} // namespace

Attribute IntegerFolder::fold(Value value) {
  if (Attribute splat = getSplatValue(value))
    return splat;
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  if (tensor && tensor.getRank() != 0)
    return nullptr;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto map = dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp());
    return map && map.getNumLoops() == 0
               ? get(map.getMatchingOpOperand(argument)->get())
               : nullptr;
  }
  Operation *op = value.getDefiningOp();
  if (auto map = dyn_cast<linalg::LinalgOp>(op))
    return map.getNumLoops() == 0
               ? get(map.getBlock()->back().getOperand(
                     cast<OpResult>(value).getResultNumber()))
               : nullptr;
  if (isa<tensor::ExtractOp, tensor::FromElementsOp>(op))
    return get(op->getOperand(0));

  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return get(operand); });
  SmallVector<OpFoldResult, 1> results;
  if (tensor || op->getNumResults() != 1 ||
      llvm::is_contained(operands, Attribute()) ||
      failed(op->fold(operands, results)) || results.empty())
    return nullptr;
  auto same = dyn_cast<Value>(results.front());
  return same ? get(same) : cast<Attribute>(results.front());
}

/// Gives `slice`, of `whole`, static offsets where it can.
template <typename SliceOp>
static void foldOffsets(SliceOp slice, RankedTensorType whole,
                        IntegerFolder &integers) {
  if (slice.getOffsets().empty() || !slice.hasUnitStride())
    return;
  SmallVector<int64_t> offsets;
  for (auto [offset, size, extent] : llvm::zip_equal(
           slice.getMixedOffsets(), slice.getStaticSizes(), whole.getShape())) {
    auto value = dyn_cast<Value>(offset);
    auto number = dyn_cast_or_null<IntegerAttr>(
        value ? integers.get(value) : cast<Attribute>(offset));
    if (!number || number.getInt() < 0 || size < 0 ||
        number.getInt() > extent - size)
      return;
    offsets.push_back(number.getInt());
  }
  slice.getOffsetsMutable().clear();
  slice.setStaticOffsets(offsets);
}

/// The number of the row of `whole` that `slice` covers, if it covers just one.
static std::optional<int64_t> getRow(OffsetSizeAndStrideOpInterface slice,
                                     RankedTensorType whole) {
  if (whole.getRank() == 0 || !whole.hasStaticShape() ||
      !slice.getOffsets().empty() || !slice.hasUnitStride() ||
      slice.getStaticSizes().front() != 1 ||
      slice.getStaticSizes().drop_front() != whole.getShape().drop_front())
    return std::nullopt;
  return slice.getStaticOffsets().front();
}

/// Replaces the last of a chain of insertions that write every row with a
/// concatenation, and reads of those rows with the rows.
static void joinRows(tensor::InsertSliceOp last) {
  RankedTensorType type = last.getType();
  if (!getRow(last, type) || type.getDimSize(0) > maxLayers ||
      llvm::all_of(last->getUsers(), [&](Operation *user) {
        return isa<tensor::InsertSliceOp>(user) && user->getOperand(1) == last;
      }))
    return;
  SmallVector<Value> rows(type.getDimSize(0));
  for (tensor::InsertSliceOp write = last; write && getRow(write, type);
       write = write.getDest().getDefiningOp<tensor::InsertSliceOp>())
    if (Value &row = rows[*getRow(write, type)]; !row)
      row = write.getSource();
  if (llvm::is_contained(rows, Value()) || type.getNumElements() == 0)
    return;

  IRRewriter rewriter(last);
  auto getAs = [&](Value row, ArrayRef<int64_t> shape) {
    return getTensorType(row).getShape() == shape
               ? row
               : buildReshape(rewriter, row.getLoc(), row, shape);
  };
  for (Operation *user : llvm::to_vector(last->getUsers())) {
    auto read = dyn_cast<tensor::ExtractSliceOp>(user);
    if (!read || !getRow(read, type))
      continue;
    rewriter.setInsertionPoint(read);
    rewriter.replaceAllOpUsesWith(
        read, getAs(rows[*getRow(read, type)], read.getType().getShape()));
  }
  rewriter.setInsertionPoint(last);
  for (Value &row : rows)
    row = getAs(row, last.getStaticSizes());
  rewriter.replaceAllOpUsesWith(
      last, tensor::ConcatOp::create(rewriter, last.getLoc(), type, 0, rows));
}

/// A stack that is fused already, or split by layers over other axes, stays
/// whole.
static void markAsRows(BlockArgument stack, FunctionOpInterface function) {
  unsigned index = stack.getArgNumber();
  ShardingAttr sharding = getSharding(stack);
  int64_t numRows = getTensorType(stack).getDimSize(0);
  if (numRows < 2 || function.getArgAttr(index, chunksAttrName) ||
      (sharding && !sharding.getDims().front().getAxes().empty()))
    return;
  Attribute rows = ChunksInfo{{0, meshwright::Shape(numRows, 1)}}.getAttr(
      function.getContext());
  function.setArgAttr(index, chunksAttrName, rows);
  std::optional<StageSettings> settings = StageSettings::get(function);
  for (unsigned result : llvm::seq(function.getNumResults()))
    if (settings && settings->getTiedArgument(result) == index &&
        !function.getResultAttr(result, chunksAttrName))
      function.setResultAttr(result, chunksAttrName, rows);
}

namespace {
struct UnrollLayersPass : mw::impl::UnrollLayersBase<UnrollLayersPass> {
  void runOnOperation() override {
    inlineCalls(getOperation());
    auto function =
        getOperation().lookupSymbol<FunctionOpInterface>(mainFunctionName);
    if (!function || !function.getFunctionBody().hasOneBlock())
      return;
    SetVector<BlockArgument> stacks;
    bool hasUnrolled = false;
    for (auto loop :
         llvm::to_vector(getPassesBlock(function).getOps<scf::ForOp>()))
      hasUnrolled |=
          findStacks(loop, function, stacks) && succeeded(unroll(loop));
    if (!hasUnrolled)
      return;

    IntegerFolder integers;
    SmallVector<tensor::InsertSliceOp> insertions;
    function.walk([&](Operation *op) {
      if (auto read = dyn_cast<tensor::ExtractSliceOp>(op))
        foldOffsets(read, read.getSourceType(), integers);
      else if (auto write = dyn_cast<tensor::InsertSliceOp>(op))
        foldOffsets(insertions.emplace_back(write), write.getType(), integers);
    });
    llvm::for_each(insertions, joinRows);
    eraseDeadOps(function.getFunctionBody());
    for (BlockArgument stack : stacks)
      markAsRows(stack, function);
  }
};
} // namespace
