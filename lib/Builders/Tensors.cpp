//===- Tensors.cpp - Building common tensor ops ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

/// The value from which all elements of `value` are copied, or null.
static Value getCopiedValue(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<ShardingConstraintOp, ReshardOp, CommActionOp,
                      tensor::SplatOp, tensor::ExtractOp, tensor::ExpandShapeOp,
                      tensor::CollapseShapeOp, tensor::ExtractSliceOp>(op))
    return op->getOperand(0);

  auto structured = dyn_cast_or_null<linalg::LinalgOp>(op);
  if (!structured || op->getNumResults() != 1 ||
      !structured.getIndexingMapsArray().back().isPermutation())
    return nullptr;
  Value yielded = structured.getBlock()->getTerminator()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(yielded);
  if (argument && argument.getOwner() == structured.getBlock())
    return structured.getMatchingOpOperand(argument)->get();
  return yielded;
}

Attribute mw::getSplatValue(Value value) {
  for (; value; value = getCopiedValue(value)) {
    Attribute constant;
    if (!matchPattern(value, m_Constant(&constant)))
      continue;
    if (auto splat = dyn_cast<SplatElementsAttr>(constant))
      return splat.getSplatValue<Attribute>();
    return isa<ShapedType>(value.getType()) ? nullptr : constant;
  }
  return nullptr;
}

Value mw::buildIndex(OpBuilder &builder, Location loc, int64_t value) {
  return arith::ConstantIndexOp::create(builder, loc, value);
}

Value mw::buildZero(OpBuilder &builder, Location loc, Type type) {
  return buildNeutralElement(builder, loc, Combiner::Sum, type);
}

Value mw::buildIfEmpty(OpBuilder &builder, Location loc, Value like,
                       ArrayRef<int64_t> shape) {
  if (!llvm::is_contained(shape, 0))
    return nullptr;
  return tensor::EmptyOp::create(
      builder, loc, getTensorType(like).clone(shape),
      tensor::createDynamicDimValues(builder, loc, like));
}

Value mw::buildFilled(OpBuilder &builder, Location loc,
                      ArrayRef<OpFoldResult> sizes, Value scalar) {
  Value empty = tensor::EmptyOp::create(builder, loc, sizes, scalar.getType());
  return linalg::FillOp::create(builder, loc, scalar, empty).getResult(0);
}

Value mw::buildMap(OpBuilder &builder, Location loc,
                   ArrayRef<OpFoldResult> sizes, Type elementType,
                   ValueRange inputs, ScalarFn body) {
  Value empty = tensor::EmptyOp::create(builder, loc, sizes, elementType);
  SmallVector<AffineMap> maps(inputs.size() + 1,
                              builder.getMultiDimIdentityMap(sizes.size()));
  SmallVector<utils::IteratorType> loops(sizes.size(),
                                         utils::IteratorType::parallel);
  return linalg::GenericOp::create(
             builder, loc, empty.getType(), inputs, empty, maps, loops,
             [&](OpBuilder &nested, Location, ValueRange elements) {
               linalg::YieldOp::create(nested, loc,
                                       body(nested, elements.drop_back()));
             })
      .getResult(0);
}

Value mw::buildMap(OpBuilder &builder, Location loc, Type elementType,
                   ValueRange inputs, ScalarFn body) {
  return buildMap(builder, loc,
                  tensor::getMixedSizes(builder, loc, inputs.front()),
                  elementType, inputs, body);
}

Value mw::buildElementCast(OpBuilder &builder, Location loc, Value value,
                           Type type) {
  if (getElementTypeOrSelf(value) == type)
    return value;
  if (!isa<TensorType>(value.getType()))
    return convertScalarToDtype(builder, loc, value, type,
                                /*isUnsignedCast=*/false);
  return buildMap(builder, loc, type, value,
                  [&](OpBuilder &body, ValueRange in) {
                    return buildElementCast(body, loc, in.front(), type);
                  });
}

Value mw::buildSliceAlong(OpBuilder &builder, Location loc, Value tensor,
                          unsigned dim, OpFoldResult offset, int64_t extent) {
  RankedTensorType type = getTensorType(tensor);
  if (type.getDimSize(dim) == extent)
    return tensor;
  SmallVector<OpFoldResult> offsets(type.getRank(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(type.getRank(), builder.getIndexAttr(1));
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, loc, tensor);
  offsets[dim] = offset;
  sizes[dim] = builder.getIndexAttr(extent);
  // Upstream's verifier allows no offset at all into an extent of zero.
  if (llvm::is_contained(type.getShape(), 0))
    return tensor::EmptyOp::create(builder, loc, sizes, type.getElementType());
  return tensor::ExtractSliceOp::create(builder, loc, tensor, offsets, sizes,
                                        strides);
}

static SmallVector<Range> getRowRanges(Builder &builder, Value rows,
                                       Value row) {
  OpFoldResult zero = builder.getIndexAttr(0), one = builder.getIndexAttr(1);
  SmallVector<Range> ranges = {{row, one, one}};
  for (int64_t extent : getTensorType(rows).getShape().drop_front())
    ranges.push_back({zero, builder.getIndexAttr(extent), one});
  return ranges;
}

Value mw::buildRowRead(OpBuilder &builder, Location loc, Type type, Value rows,
                       Value row) {
  auto tensorType = dyn_cast<RankedTensorType>(type);
  if (!tensorType)
    return tensor::ExtractOp::create(builder, loc, rows, row);
  auto [offsets, sizes, strides] =
      getOffsetsSizesAndStrides(getRowRanges(builder, rows, row));
  return tensor::ExtractSliceOp::create(builder, loc, tensorType, rows, offsets,
                                        sizes, strides);
}

Value mw::buildRowWrite(OpBuilder &builder, Location loc, Value value,
                        Value rows, Value row) {
  if (!isa<TensorType>(value.getType()))
    return tensor::InsertOp::create(builder, loc, value, rows, row);
  return tensor::InsertSliceOp::create(builder, loc, value, rows,
                                       getRowRanges(builder, rows, row));
}

Value mw::buildPadAlong(OpBuilder &builder, Location loc, Value tensor,
                        unsigned dim, int64_t low, int64_t high) {
  if (low == 0 && high == 0)
    return tensor;
  RankedTensorType type = getTensorType(tensor);
  SmallVector<OpFoldResult> lows(type.getRank(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> highs = lows;
  lows[dim] = builder.getIndexAttr(low);
  highs[dim] = builder.getIndexAttr(high);
  Value zero = buildZero(builder, loc, type.getElementType());
  return tensor::PadOp::create(builder, loc, Type(), tensor, lows, highs, zero);
}

Value mw::buildReshape(OpBuilder &builder, Location loc, Value tensor,
                       ArrayRef<int64_t> shape) {
  // Cut both shapes into the shortest runs that have equal products.
  RankedTensorType type = getTensorType(tensor);
  std::array<ArrayRef<int64_t>, 2> shapes = {type.getShape(), shape};
  std::array<SmallVector<ReassociationIndices>, 2> groups;
  std::array<ReassociationIndices, 2> runs;
  std::array<int64_t, 2> products = {1, 1}, next = {0, 0};
  SmallVector<int64_t> merged;
  auto isDone = [&](int side) {
    return next[side] == std::ssize(shapes[side]);
  };
  while (!isDone(0) || !isDone(1)) {
    int side = isDone(0) || (!isDone(1) && products[1] < products[0]) ? 1 : 0;
    products[side] *= shapes[side][next[side]];
    runs[side].push_back(next[side]++);
    if (products[0] != products[1] || products[0] == 1)
      continue;
    merged.push_back(products[0]);
    products = {1, 1};
    for (int each : {0, 1})
      groups[each].push_back(std::exchange(runs[each], {}));
  }
  // Trailing dimensions of size one join the last run.
  for (int side : {0, 1})
    if (!merged.empty())
      llvm::append_range(groups[side].back(), runs[side]);

  if (type.getShape() == shape)
    return tensor;
  if (type.getShape() != ArrayRef(merged))
    tensor = tensor::CollapseShapeOp::create(builder, loc, type.clone(merged),
                                             tensor, groups[0]);
  if (shape != ArrayRef(merged))
    tensor = tensor::ExpandShapeOp::create(builder, loc, type.clone(shape),
                                           tensor, groups[1]);
  return tensor;
}
