//===- Scatters.cpp - Scatters and max-pooling's gradient -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Padding.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "meshwright/Dialect/ScatterOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

/// The narrowest type that holds every position in `dest`.
static Type getPositionType(Value dest) {
  bool isLong = llvm::any_of(getTensorType(dest).getShape(),
                             [](int64_t extent) { return extent > INT32_MAX; });
  return IntegerType::get(dest.getContext(), isLong ? 64 : 32);
}

namespace {
/// A scatter in StableHLO's terms: each vector of the indices is the start of a
/// window of the updates.
struct WindowScatter {
  /// Where the position along one dimension of `dest` comes from.
  struct Source {
    std::optional<int64_t> updateDim, component;
  };

  /// Returns false if the dimensions do not fit.
  bool findSources(ArrayRef<int64_t> windowDims, ArrayRef<int64_t> insertedDims,
                   ArrayRef<int64_t> destBatchDims,
                   ArrayRef<int64_t> indexBatchDims,
                   ArrayRef<int64_t> scatteredDims);
  Value build(OpBuilder &builder, Location loc, CombinerAttr combiner) const;
  Value buildPosition(OpBuilder &builder, Location loc, ValueRange inUpdates,
                      unsigned destDim) const;
  int64_t getWindowExtent(const Source &source) const {
    return source.updateDim
               ? getTensorType(updates).getDimSize(*source.updateDim)
               : 1;
  }

  Value dest, indices, updates;
  bool hasUnsignedIndices;
  int64_t vectorDim;
  /// The dimensions of the updates that choose a vector.
  SmallVector<int64_t> scatterDims = {};
  SmallVector<Source> sources = {};
};
} // namespace

bool WindowScatter::findSources(ArrayRef<int64_t> windowDims,
                                ArrayRef<int64_t> insertedDims,
                                ArrayRef<int64_t> destBatchDims,
                                ArrayRef<int64_t> indexBatchDims,
                                ArrayRef<int64_t> scatteredDims) {
  int64_t rank = getTensorType(dest).getRank();
  int64_t updateRank = getTensorType(updates).getRank();
  int64_t indexRank = getTensorType(indices).getRank();
  scatterDims = getOtherDims(windowDims, updateRank);
  SmallVector<int64_t> vectorsAlong = getOtherDims(vectorDim, indexRank);
  auto windowless =
      llvm::to_vector(llvm::concat<const int64_t>(insertedDims, destBatchDims));
  if (!getElementTypeOrSelf(indices).isInteger() ||
      !areDimensions(windowDims, updateRank) ||
      !areDimensions(windowless, rank) || !areDimensions(scatteredDims, rank) ||
      std::ssize(windowless) + std::ssize(windowDims) != rank ||
      vectorsAlong.size() != scatterDims.size() ||
      destBatchDims.size() != indexBatchDims.size())
    return false;

  sources.resize(rank);
  for (auto [dim, updateDim] :
       llvm::zip_equal(getOtherDims(windowless, rank), windowDims))
    sources[dim].updateDim = updateDim;
  for (auto [component, dim] : llvm::enumerate(scatteredDims))
    sources[dim].component = component;
  for (auto [indexDim, updateDim] : llvm::zip_equal(vectorsAlong, scatterDims))
    for (auto [dim, batchDim] : llvm::zip_equal(destBatchDims, indexBatchDims))
      if (batchDim == indexDim)
        sources[dim].updateDim = updateDim;
  return true;
}

/// As in XLA, a window that does not fit is dropped whole.
Value WindowScatter::buildPosition(OpBuilder &builder, Location loc,
                                   ValueRange inUpdates,
                                   unsigned destDim) const {
  const Source &source = sources[destDim];
  Value start = buildIndex(builder, loc, 0);
  if (source.component) {
    auto where = llvm::map_to_vector(
        scatterDims, [&](int64_t dim) { return inUpdates[dim]; });
    if (std::ssize(where) < getTensorType(indices).getRank())
      where.insert(where.begin() + vectorDim,
                   buildIndex(builder, loc, *source.component));
    start = tensor::ExtractOp::create(builder, loc, indices, where);
    Type index = builder.getIndexType();
    start =
        hasUnsignedIndices
            ? Value(arith::IndexCastUIOp::create(builder, loc, index, start))
            : arith::IndexCastOp::create(builder, loc, index, start);
  }
  Value fits = buildIsInRange(builder, loc, start, 0,
                              getTensorType(dest).getDimSize(destDim) -
                                  getWindowExtent(source) + 1);
  if (source.updateDim)
    start = arith::AddIOp::create(builder, loc, start,
                                  inUpdates[*source.updateDim]);
  return arith::IndexCastOp::create(
      builder, loc, getPositionType(dest),
      arith::SelectOp::create(builder, loc, fits, start,
                              buildIndex(builder, loc, -1)));
}

Value WindowScatter::build(OpBuilder &builder, Location loc,
                           CombinerAttr combiner) const {
  SmallVector<int64_t> destDims, indexDims = scatterDims;
  for (auto [source, extent] :
       llvm::zip_equal(sources, getTensorType(dest).getShape())) {
    bool follows = source.updateDim && !source.component &&
                   getWindowExtent(source) == extent;
    destDims.push_back(follows ? *source.updateDim : ScatterOp::indexed);
    if (!follows && source.updateDim &&
        !llvm::is_contained(indexDims, *source.updateDim))
      indexDims.push_back(*source.updateDim);
  }

  RankedTensorType type = getTensorType(updates);
  auto shape = llvm::map_to_vector(
      indexDims, [&](int64_t dim) { return type.getDimSize(dim); });
  SmallVector<Value> positions;
  for (unsigned destDim = 0; destDim < destDims.size(); ++destDim) {
    auto buildBody = [&](OpBuilder &body, ValueRange inIndices) {
      SmallVector<Value> inUpdates(type.getRank());
      for (auto [dim, index] : llvm::zip_equal(indexDims, inIndices))
        inUpdates[dim] = index;
      return buildPosition(body, loc, inUpdates, destDim);
    };
    if (destDims[destDim] == ScatterOp::indexed)
      positions.push_back(buildByPosition(builder, loc, shape,
                                          getPositionType(dest), buildBody));
  }
  return ScatterOp::create(builder, loc, dest.getType(), updates, dest,
                           positions, destDims, indexDims, combiner);
}

/// The combiner of a scatter's `region`, whose argument `updateIndex` is the
/// update. Null stands for replacing. To subtract, this negates `updates`.
static FailureOr<CombinerAttr> getCombiner(OpBuilder &builder, Region &region,
                                           unsigned updateIndex,
                                           Value &updates) {
  Type type = getElementTypeOrSelf(updates);
  if (failed(scalarize(region, {type, type}, type)))
    return failure();
  Value update = region.getArgument(updateIndex);
  Value yielded = region.front().back().getOperand(0);
  if (yielded == update)
    return CombinerAttr();
  if (std::optional<Combiner> combiner = matchCombiner(region))
    return CombinerAttr::get(builder.getContext(), *combiner);

  Operation *def = yielded.getDefiningOp();
  if (!isa_and_nonnull<arith::SubFOp, arith::SubIOp>(def) ||
      def->getOperand(0) != region.getArgument(1 - updateIndex) ||
      def->getOperand(1) != update)
    return refuse(region.getParentOp()) << "it must replace, add, subtract, "
                                           "multiply, or take the max or min";
  updates = buildMap(builder, def->getLoc(), type, updates,
                     [&](OpBuilder &body, ValueRange element) {
                       SmallVector<Value, 2> arguments(
                           2, buildZero(body, def->getLoc(), type));
                       arguments[updateIndex] = element[0];
                       return buildScalarCall(body, region, arguments);
                     });
  return CombinerAttr::get(builder.getContext(), Combiner::Sum);
}

LogicalResult Importer::importScatter(Operation *op) {
  if (op->getNumOperands() != 3 || op->getNumResults() != 1)
    return refuse(op) << "it must update one tensor";
  auto get = [&](StringRef field) {
    return getIntegers(op, "scatter_dimension_numbers", field);
  };
  SmallVector<int64_t> vectorDim = get("index_vector_dim");
  WindowScatter scatter{op->getOperand(0), op->getOperand(1), op->getOperand(2),
                        unsignedUses.contains(&op->getOpOperand(1)),
                        vectorDim.empty() ? 0 : vectorDim.front()};
  if (!scatter.findSources(
          get("update_window_dims"), get("inserted_window_dims"),
          get("input_batching_dims"), get("scatter_indices_batching_dims"),
          get("scatter_dims_to_operand_dims")))
    return refuseMalformed(op);
  auto combiner = getCombiner(rewriter, op->getRegion(0), 1, scatter.updates);
  if (failed(combiner))
    return failure();
  rewriter.replaceOp(op, scatter.build(rewriter, op->getLoc(), *combiner));
  return success();
}

/// Its updates are a list of windows over the last dimensions.
LogicalResult Importer::importTorchScatter(Operation *op) {
  WindowScatter scatter{op->getOperand(2), op->getOperand(1), op->getOperand(0),
                        /*hasUnsignedIndices=*/false, /*vectorDim=*/1};
  int64_t rank = getTensorType(scatter.updates).getRank();
  int64_t numInserted = getTensorType(scatter.dest).getRank() - rank + 1;
  if (op->getNumResults() != 1 || rank == 0 || numInserted < 0 ||
      !scatter.findSources(llvm::to_vector(llvm::seq<int64_t>(1, rank)),
                           llvm::to_vector(llvm::seq(numInserted)), {}, {},
                           getIntegers(op, "dimension_map")))
    return refuseMalformed(op);
  auto combiner = getCombiner(rewriter, op->getRegion(0), 0, scatter.updates);
  if (failed(combiner))
    return failure();
  rewriter.replaceOp(op, scatter.build(rewriter, op->getLoc(), *combiner));
  return success();
}

//===----------------------------------------------------------------------===//
// select_and_scatter
//===----------------------------------------------------------------------===//

namespace {
/// How windows move along one dimension.
struct PooledDim {
  unsigned dim;
  int64_t size, stride, low, high;
};
} // namespace

/// The position in the input of element `tap` of the window numbered `window`.
static Value buildTapPosition(OpBuilder &builder, Location loc,
                              const PooledDim &pooled, Value window,
                              Value tap) {
  Value start = arith::MulIOp::create(builder, loc, window,
                                      buildIndex(builder, loc, pooled.stride));
  return arith::SubIOp::create(builder, loc,
                               arith::AddIOp::create(builder, loc, start, tap),
                               buildIndex(builder, loc, pooled.low));
}

/// For each pooled dimension, the position that each window selects, or -1.
static ValueRange buildSelection(OpBuilder &builder, Operation *op,
                                 ArrayRef<PooledDim> pooledDims) {
  Location loc = op->getLoc();
  Value input = op->getOperand(0), padded = input;
  RankedTensorType inputType = getTensorType(input);
  unsigned rank = inputType.getRank(), numLoops = rank + pooledDims.size();
  AffineMap identity = builder.getMultiDimIdentityMap(numLoops);
  SmallVector<AffineExpr> read(identity.getResults().take_front(rank));
  SmallVector<int64_t> windowShape;
  for (auto [index, pooled] : llvm::enumerate(pooledDims)) {
    if (pooled.low != 0 || pooled.high != 0)
      padded = buildPadAlong(builder, loc, padded, pooled.dim, pooled.low,
                             pooled.high);
    read[pooled.dim] =
        read[pooled.dim] * pooled.stride + identity.getResult(rank + index);
    windowShape.push_back(pooled.size);
  }

  Type type = inputType.getElementType(), position = getPositionType(input);
  auto sizes = tensor::getMixedSizes(builder, loc, op->getOperand(1));
  Value none = arith::ConstantIntOp::create(builder, loc, position, -1);
  SmallVector<Value> inits = {
      buildFilled(builder, loc, sizes, buildZero(builder, loc, type))};
  for (size_t i = 0; i < pooledDims.size(); ++i)
    inits.push_back(buildFilled(builder, loc, sizes, none));
  SmallVector<AffineMap> maps = {
      AffineMap::get(numLoops, 0, read, builder.getContext()),
      identity.getMinorSubMap(pooledDims.size())};
  maps.append(inits.size(), identity.getMajorSubMap(rank));
  SmallVector<utils::IteratorType> kinds(rank, utils::IteratorType::parallel);
  kinds.resize(numLoops, utils::IteratorType::reduction);

  auto buildBody = [&](OpBuilder &body, Location, ValueRange elements) {
    ValueRange best = elements.drop_front(2);
    SmallVector<Value> next = {elements[0]};
    Value keeps = arith::AndIOp::create(
        body, loc,
        arith::CmpIOp::create(body, loc, arith::CmpIPredicate::ne, best[1],
                              none),
        buildScalarCall(body, op->getRegion(0), {best[0], next[0]}));
    for (auto [index, pooled] : llvm::enumerate(pooledDims)) {
      Value at = buildTapPosition(
          body, loc, pooled, linalg::IndexOp::create(body, loc, pooled.dim),
          linalg::IndexOp::create(body, loc, rank + index));
      Value isPadding = arith::CmpIOp::create(
          body, loc, arith::CmpIPredicate::uge, at,
          buildIndex(body, loc, inputType.getDimSize(pooled.dim)));
      keeps = arith::OrIOp::create(body, loc, keeps, isPadding);
      next.push_back(arith::IndexCastOp::create(body, loc, position, at));
    }
    for (auto [value, old] : llvm::zip_equal(next, best))
      value = arith::SelectOp::create(body, loc, keeps, old, value);
    linalg::YieldOp::create(body, loc, next);
  };
  Value window = tensor::EmptyOp::create(builder, loc, windowShape, type);
  return linalg::GenericOp::create(builder, loc, ValueRange(inits).getTypes(),
                                   ValueRange{padded, window}, inits, maps,
                                   kinds, buildBody)
      .getResults()
      .drop_front();
}

LogicalResult Importer::importSelectAndScatter(Operation *op) {
  Value input = op->getOperand(0), updates = op->getOperand(1);
  size_t rank = getTensorType(input).getRank();
  auto get = [&](StringRef name, size_t count, int64_t otherwise) {
    SmallVector<int64_t> values = getIntegers(op, name);
    values.resize(count, otherwise);
    return values;
  };
  SmallVector<int64_t> sizes = get("window_dimensions", rank, 1),
                       strides = get("window_strides", rank, 1),
                       padding = get("padding", 2 * rank, 0), destDims;
  if (op->getNumResults() != 1 || rank == 0 ||
      getTensorType(updates).getShape().size() != rank ||
      getTensorType(op->getOperand(2)).getRank() != 0 ||
      *llvm::min_element(sizes) < 1 || *llvm::min_element(strides) < 1 ||
      *llvm::min_element(padding) < 0)
    return refuseMalformed(op);
  SmallVector<PooledDim> pooledDims;
  for (unsigned dim = 0; dim < rank; ++dim) {
    PooledDim pooled{dim, sizes[dim], strides[dim], padding[2 * dim],
                     padding[2 * dim + 1]};
    bool isPooled =
        pooled.size > 1 || pooled.stride > 1 || pooled.low + pooled.high > 0;
    destDims.push_back(isPooled ? ScatterOp::indexed : int64_t{dim});
    if (isPooled)
      pooledDims.push_back(pooled);
  }

  Type type = getElementTypeOrSelf(input);
  if (failed(scalarize(op->getRegion(0), {type, type}, rewriter.getI1Type())))
    return failure();
  auto combiner = getCombiner(rewriter, op->getRegion(1), 1, updates);
  if (failed(combiner))
    return failure();
  Location loc = op->getLoc();
  Value start =
      buildFilled(rewriter, loc, tensor::getMixedSizes(rewriter, loc, input),
                  rewriter.createOrFold<tensor::ExtractOp>(
                      loc, op->getOperand(2), ValueRange()));
  ValueRange positions = pooledDims.empty()
                             ? ValueRange()
                             : buildSelection(rewriter, op, pooledDims);
  rewriter.replaceOpWithNewOp<ScatterOp>(
      op, start.getType(), updates, start, positions, destDims,
      llvm::to_vector(llvm::seq<int64_t>(rank)), *combiner);
  return success();
}
