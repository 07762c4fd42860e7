//===- Lookups.cpp - Gradients of tables that a body reads ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A body may read a tensor from above with `tensor.extract`. If the indices are
// the op's own positions, shifted as in a concatenation, the tensor is an input
// in all but name. Otherwise its cotangent is a scatter-add.
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Gradients/Cotangents.h"
#include "Gradients/Linalg.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// The position along `loop`, if there is one, plus `shift`.
struct ShiftedIndex {
  std::optional<unsigned> loop;
  int64_t shift = 0;
};

/// A read of a box of a table by a box of iterations.
struct BoxRead {
  tensor::ExtractOp op;
  /// The loops of which only a part falls inside the table.
  SmallVector<LoopSlice> slices;
  SmallVector<int64_t> offsets, sizes;
  /// From those iterations to the box.
  AffineMap map;
};
} // namespace

static std::optional<ShiftedIndex> matchIndex(Value index,
                                              linalg::LinalgOp op) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return ShiftedIndex{std::nullopt, *constant};
  Operation *def = index.getDefiningOp();
  if (auto position = dyn_cast_or_null<linalg::IndexOp>(def);
      position && position->getParentOp() == op)
    return ShiftedIndex{position.getDim(), 0};
  if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp>(def))
    return std::nullopt;
  // Folding has moved constants to the right.
  std::optional<int64_t> shift = getConstantIntValue(def->getOperand(1));
  std::optional<ShiftedIndex> base =
      shift ? matchIndex(def->getOperand(0), op) : std::nullopt;
  if (base)
    base->shift += isa<arith::AddIOp>(def) ? *shift : -*shift;
  return base;
}

/// Whether the backward op can run over only a part of `loop`.
static bool canSlice(linalg::LinalgOp op, unsigned loop) {
  return llvm::all_of(op.getIndexingMapsArray(),
                      [](AffineMap map) {
                        return map.isProjectedPermutation(
                            /*allowZeroInResults=*/true);
                      }) &&
         llvm::none_of(getValidExtents(op), [&](ValidExtentAttr valid) {
           return valid.getLoop() == loop;
         });
}

static std::optional<BoxRead> matchBoxRead(tensor::ExtractOp extract,
                                           linalg::LinalgOp op) {
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  BoxRead read{extract, {}, {}, {}, {}};
  SmallVector<AffineExpr> exprs;
  for (auto [value, size] : llvm::zip_equal(
           extract.getIndices(), extract.getTensor().getType().getShape())) {
    std::optional<ShiftedIndex> index = matchIndex(value, op);
    int64_t extent = index && index->loop ? extents[*index->loop] : 1;
    if (!index || ShapedType::isDynamic(size) || ShapedType::isDynamic(extent))
      return std::nullopt;
    int64_t begin = std::max<int64_t>(0, -index->shift);
    int64_t end = std::min(extent, size - index->shift);
    if (begin >= end)
      return std::nullopt;
    read.offsets.push_back(begin + index->shift);
    read.sizes.push_back(end - begin);
    if (!index->loop) {
      exprs.push_back(getAffineConstantExpr(0, op.getContext()));
      continue;
    }
    AffineExpr loop = getAffineDimExpr(*index->loop, op.getContext());
    bool isPartial = end - begin != extent;
    if (llvm::is_contained(exprs, loop) ||
        (isPartial && !canSlice(op, *index->loop)))
      return std::nullopt;
    exprs.push_back(loop);
    if (isPartial)
      read.slices.push_back({*index->loop, begin, end - begin});
  }
  read.map = AffineMap::get(extents.size(), 0, exprs, op.getContext());
  return read;
}

LogicalResult StructuredGradient::addToTable(Value table) {
  SmallVector<BoxRead> reads;
  bool isOnlyExtracted = true, isOnlyBoxes = true;
  op.getBlock()->walk([&](Operation *user) {
    if (!llvm::is_contained(user->getOperands(), table))
      return;
    auto extract = dyn_cast<tensor::ExtractOp>(user);
    std::optional<BoxRead> read =
        extract ? matchBoxRead(extract, op) : std::nullopt;
    isOnlyExtracted &= extract != nullptr;
    isOnlyBoxes &= read.has_value();
    if (read && sweep.isActive(extract))
      reads.push_back(std::move(*read));
  });
  if (!isOnlyBoxes)
    return scatterInto(table, isOnlyExtracted);

  MLIRContext *context = op.getContext();
  for (BoxRead &read : reads) {
    GenericIteration iteration(sweep, op, read.op, read.slices);
    iteration.maskAllLoops();
    FailureOr<Value> scalar = sweepTo(iteration, read.op);
    if (failed(scalar))
      return failure();
    if (!*scalar)
      continue;
    SmallVector<OpFoldResult> sizes =
        getAsIndexOpFoldResult(context, read.sizes);
    bool isWhole = getTensorType(table).getShape() == ArrayRef(read.sizes);
    Value box =
        iteration.add(*scalar, isWhole ? sweep.takeAccumulator(table) : nullptr,
                      sizes, read.map);
    if (isWhole) {
      sweep.accumulate(table, box);
      continue;
    }
    SmallVector<OpFoldResult> strides(sizes.size(),
                                      getAsIndexOpFoldResult(context, 1));
    accumulateSlice(sweep, loc, table, box,
                    getAsIndexOpFoldResult(context, read.offsets), sizes,
                    strides);
  }
  return success();
}

/// Runs the iterations in order, as two of them may reach the same element.
LogicalResult StructuredGradient::scatterInto(Value table,
                                              bool isOnlyExtracted) {
  OpBuilder &builder = sweep.getBuilder();
  Type type = getElementTypeOrSelf(table);
  Value start = takeAccumulatorOrZeros(sweep, table);
  if (isOnlyExtracted && type.isFloat() && type.getIntOrFloatBitWidth() < 32)
    start = buildElementCast(builder, loc, start, builder.getF32Type());

  bool hasFailed = false;
  auto addIteration = [&](OpBuilder &body, ValueRange positions, Value sum) {
    ScalarIteration iteration(sweep, op, body, positions, table);
    iteration.getSweep().accumulate(table, sum);
    FailureOr<Value> next = sweepTo(iteration, table);
    hasFailed |= failed(next);
    return next.value_or(sum);
  };
  SmallVector<PaddedDim> padded =
      buildPaddedLoops(builder, op, [](unsigned) { return true; });
  auto addIfValid = [&](OpBuilder &body, Location, ValueRange positions,
                        ValueRange sum) -> scf::ValueVector {
    if (padded.empty())
      return {addIteration(body, positions, sum.front())};
    auto branch = scf::IfOp::create(body, loc, sum.getTypes(),
                                    buildIsValid(body, loc, padded, positions),
                                    /*withElseRegion=*/true);
    OpBuilder ifValid = branch.getThenBodyBuilder();
    scf::YieldOp::create(ifValid, loc,
                         addIteration(ifValid, positions, sum.front()));
    OpBuilder ifPadding = branch.getElseBodyBuilder();
    scf::YieldOp::create(ifPadding, loc, sum);
    return {branch.getResult(0)};
  };

  auto ends =
      llvm::map_to_vector(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
        return getValueOrCreateConstantIndexOp(builder, loc,
                                               getLoopExtent(sweep, op, loop));
      });
  SmallVector<Value> zeros(ends.size(), buildIndex(builder, loc, 0));
  SmallVector<Value> ones(ends.size(), buildIndex(builder, loc, 1));
  scf::LoopNest nest =
      scf::buildLoopNest(builder, loc, zeros, ends, ones, start, addIfValid);
  sweep.accumulate(table,
                   buildElementCast(builder, loc, nest.results.front(), type));
  return failure(hasFailed);
}
