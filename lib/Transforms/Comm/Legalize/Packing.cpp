//===- Packing.cpp - Blocks made consecutive ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Comm/Legalize/Packing.h"
#include "Builders/DynamicBlocks.h"
#include "Builders/Scalars.h"
#include "Builders/Tensors.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::mw;

using Reassociation = SmallVector<ReassociationIndices>;

/// Groups of consecutive dimensions that have the given sizes.
static Reassociation getGroups(ArrayRef<int64_t> sizes) {
  Reassociation groups;
  int64_t next = 0;
  for (int64_t size : sizes) {
    groups.emplace_back(llvm::to_vector(llvm::seq(next, next + size)));
    next += size;
  }
  return groups;
}

/// Joins the first `count` of `rank` dimensions.
static Reassociation getFrontGroups(int64_t count, int64_t rank) {
  SmallVector<int64_t> sizes(rank - count + 1, 1);
  sizes.front() = count;
  return getGroups(sizes);
}

/// Joins each extent of one to a neighbour, unless all are one.
static Reassociation getUnitGroups(ArrayRef<int64_t> shape) {
  SmallVector<int64_t> sizes;
  int64_t pending = 0;
  for (int64_t extent : shape) {
    ++pending;
    if (extent != 1)
      sizes.push_back(std::exchange(pending, 0));
  }
  if (!sizes.empty())
    sizes.back() += pending;
  return getGroups(sizes);
}

static Value expand(OpBuilder &builder, Location loc, Value tensor,
                    ArrayRef<int64_t> shape, const Reassociation &groups) {
  if (groups.size() == shape.size())
    return tensor;
  return tensor::ExpandShapeOp::create(
      builder, loc, getTensorType(tensor).clone(shape), tensor, groups);
}

static Value collapse(OpBuilder &builder, Location loc, Value tensor,
                      const Reassociation &groups) {
  if (std::ssize(groups) == getTensorType(tensor).getRank())
    return tensor;
  return tensor::CollapseShapeOp::create(builder, loc, tensor, groups);
}

Value mw::reshapeUnitDims(OpBuilder &builder, Location loc, Value tensor,
                          ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> source = getTensorType(tensor).getShape();
  if (source == shape)
    return tensor;
  return expand(builder, loc,
                collapse(builder, loc, tensor, getUnitGroups(source)), shape,
                getUnitGroups(shape));
}

/// Copies only if the order of the elements changes.
static Value transpose(OpBuilder &builder, Location loc, Value tensor,
                       ArrayRef<int64_t> permutation) {
  RankedTensorType type = getTensorType(tensor);
  if (llvm::is_sorted(llvm::filter_to_vector(
          permutation, [&](int64_t dim) { return type.getDimSize(dim) != 1; })))
    return reshapeUnitDims(builder, loc, tensor,
                           applyPermutation(type.getShape(), permutation));
  Value empty = tensor::EmptyOp::create(
      builder, loc,
      applyPermutation(tensor::getMixedSizes(builder, loc, tensor),
                       permutation),
      type.getElementType());
  return linalg::TransposeOp::create(builder, loc, tensor, empty, permutation)
      ->getResult(0);
}

SmallVector<int64_t> mw::getJoinedShape(ArrayRef<int64_t> block,
                                        ArrayRef<AxisList> dims) {
  SmallVector<int64_t> shape(block);
  for (auto [extent, axes] : llvm::zip_equal(shape, dims))
    if (!axes.empty() && ShapedType::isStatic(extent))
      extent *= getGroupSize(axes);
  return shape;
}

Value mw::resize(OpBuilder &builder, Location loc, Value tensor,
                 ArrayRef<int64_t> shape) {
  RankedTensorType type = getTensorType(tensor);
  if (type.getShape() == shape)
    return tensor;
  if (Value empty = buildIfEmpty(builder, loc, tensor, shape))
    return empty;
  SmallVector<OpFoldResult> zeros(shape.size(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, loc, tensor);
  SmallVector<OpFoldResult> padding = zeros;
  bool shrinks = false;
  for (auto [dim, from, to] : llvm::enumerate(type.getShape(), shape)) {
    if (to > from)
      padding[dim] = builder.getIndexAttr(to - from);
    if (to < from)
      sizes[dim] = builder.getIndexAttr(to);
    shrinks |= to < from;
  }
  if (shrinks)
    tensor = tensor::ExtractSliceOp::create(
        builder, loc, tensor, zeros, sizes,
        SmallVector<OpFoldResult>(shape.size(), builder.getIndexAttr(1)));
  if (padding == zeros)
    return tensor;
  return tensor::PadOp::create(
      builder, loc, type.clone(shape), tensor, zeros, padding,
      buildPoison(builder, loc, type.getElementType()));
}

Value mw::packBlocks(OpBuilder &builder, Location loc, Value tensor,
                     ArrayRef<AxisList> dims) {
  // Each dimension that has axes becomes [devices, block].
  SmallVector<int64_t> shape, groupSizes, deviceDims, blockDims;
  SmallVector<OpFoldResult> sizes;
  for (auto [extent, size, axes] :
       llvm::zip_equal(getTensorType(tensor).getShape(),
                       tensor::getMixedSizes(builder, loc, tensor), dims)) {
    int64_t count = getGroupSize(axes);
    if (!axes.empty()) {
      deviceDims.push_back(std::ssize(shape));
      shape.push_back(count);
      sizes.push_back(builder.getIndexAttr(count));
    }
    blockDims.push_back(std::ssize(shape));
    shape.push_back(meshwright::getBlockExtent(extent, count));
    if (ShapedType::isStatic(extent))
      sizes.push_back(builder.getIndexAttr(shape.back()));
    else
      sizes.push_back(buildEvenBlockExtent(
          builder, loc, getValueOrCreateConstantIndexOp(builder, loc, size),
          count));
    groupSizes.push_back(axes.empty() ? 1 : 2);
  }
  Value blocks = tensor;
  if (!deviceDims.empty())
    blocks = tensor::ExpandShapeOp::create(
        builder, loc, getTensorType(tensor).clone(shape), tensor,
        getGroups(groupSizes), sizes);
  blocks =
      transpose(builder, loc, blocks,
                llvm::to_vector(llvm::concat<int64_t>(deviceDims, blockDims)));
  return collapse(builder, loc, blocks,
                  getFrontGroups(std::ssize(deviceDims), std::ssize(shape)));
}

Value mw::unpackBlocks(OpBuilder &builder, Location loc, Value stack,
                       AxisSpan group, ArrayRef<AxisList> dims) {
  // The rank becomes one dimension for each axis.
  SmallVector<int64_t> shape =
      llvm::map_to_vector(group, [](const AxisRef &axis) { return axis.size; });
  llvm::append_range(shape, getTensorType(stack).getShape().drop_front());
  Value blocks = expand(builder, loc, stack, shape,
                        getFrontGroups(std::ssize(group), std::ssize(shape)));

  SmallVector<int64_t> permutation, groupSizes;
  for (auto [dim, axes] : llvm::enumerate(dims)) {
    for (const AxisRef &axis : axes)
      permutation.push_back(llvm::find(group, axis) - group.begin());
    permutation.push_back(static_cast<int64_t>(group.size() + dim));
    groupSizes.push_back(std::ssize(axes) + 1);
  }
  return collapse(builder, loc, transpose(builder, loc, blocks, permutation),
                  getGroups(groupSizes));
}
