//===- Windows.cpp - Reading across the edge of a shard -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// All devices run one program, so each fetches the same range relative to its
// own block, wide enough for any of them, and then slices out its window.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/Windows.h"
#include "Builders/Padding.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Halo.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

namespace {

/// Fetches the windows along one dimension.
struct WindowFetcher {
  Value fetch(Value shard);

  Value exchange(Value shard, ArrayRef<Halo::Piece> pieces);
  Value findWhole(Value shard);
  Value gather(Value shard);
  Value sliceWindow(Value tensor, int64_t first, int64_t step);

  OpBuilder &builder;
  Location loc;
  MeshOp mesh;
  AxisSpan axes;
  unsigned dim;
  /// The global extent of the operand, and the part that each device reads.
  int64_t extent;
  DeviceRange range;
};

} // namespace

Value WindowFetcher::exchange(Value shard, ArrayRef<Halo::Piece> pieces) {
  SmallVector<Value> parts;
  for (const Halo::Piece &piece : pieces) {
    Value part =
        buildSliceAlong(builder, loc, shard, dim,
                        builder.getIndexAttr(piece.offset), piece.extent);
    // No device is that far away, so the piece lies outside the tensor.
    if (std::abs(piece.distance) >= getGroupSize(axes))
      part = buildFilled(
          builder, loc, tensor::getMixedSizes(builder, loc, part),
          buildZero(builder, loc, getTensorType(part).getElementType()));
    else if (piece.distance != 0)
      part = PermuteOp::create(builder, loc, part, mesh, axes, axes,
                               -piece.distance);
    parts.push_back(part);
  }
  if (parts.size() == 1)
    return parts.front();
  return tensor::ConcatOp::create(builder, loc, dim, parts);
}

/// The tensor that `shard` was just cut from along this dimension, or null.
Value WindowFetcher::findWhole(Value shard) {
  auto slice = shard.getDefiningOp<LocalSliceOp>();
  bool isCutHere = slice &&
                   slice.getGroupAxes() == mesh.getAxisListAttr(axes) &&
                   slice.getAxes().getDims()[dim] == slice.getGroupAxes();
  return isCutHere ? slice.getInput() : nullptr;
}

Value WindowFetcher::gather(Value shard) {
  RankedTensorType type = getTensorType(shard);
  SmallVector<AxisList> dims(type.getRank());
  dims[dim].assign(axes.begin(), axes.end());
  SmallVector<int64_t> shape(type.getShape());
  shape[dim] = extent;
  Value whole = findWhole(shard);
  if (!whole)
    whole =
        AllGatherOp::create(builder, loc, type.clone(shape), shard, mesh, dims);
  // Each device is about to read a different part of a replicated value.
  if (isa<FloatType, ComplexType>(type.getElementType()))
    whole = CommActionOp::create(builder, loc, whole, mesh, axes,
                                 Placement::Before);
  return whole;
}

/// Device `i` takes its window from `first + i * step` on.
Value WindowFetcher::sliceWindow(Value tensor, int64_t first, int64_t step) {
  OpFoldResult offset = builder.getIndexAttr(first);
  if (step != 0) {
    Value moved = buildBlockOffset(builder, loc, mesh, axes, step);
    offset = builder.createOrFold<arith::AddIOp>(
        loc, moved, buildIndex(builder, loc, first));
  }
  return buildSliceAlong(builder, loc, tensor, dim, offset, range.extent);
}

Value WindowFetcher::fetch(Value shard) {
  int64_t numDevices = getGroupSize(axes);
  if (range.extent == 0)
    return buildSliceAlong(builder, loc, shard, dim, builder.getIndexAttr(0),
                           0);
  if (Attribute splat = getSplatValue(shard)) {
    SmallVector<OpFoldResult> sizes =
        tensor::getMixedSizes(builder, loc, shard);
    sizes[dim] = builder.getIndexAttr(range.extent);
    if (Value scalar = arith::ConstantOp::materialize(
            builder, splat, getTensorType(shard).getElementType(), loc))
      return buildFilled(builder, loc, sizes, scalar);
  }
  std::optional<Halo> halo = planHalo(extent, numDevices, range);
  if (halo && (halo->elementsSent == 0 || !findWhole(shard)))
    return sliceWindow(exchange(shard, halo->pieces), halo->firstOffset,
                       halo->drift);

  int64_t low = std::max<int64_t>(-range.start, 0);
  int64_t end = range.start + range.advance * (numDevices - 1) + range.extent;
  Value padded = buildPadAlong(builder, loc, gather(shard), dim, low,
                               std::max<int64_t>(end - extent, 0));
  return sliceWindow(padded, range.start + low, range.advance);
}

SmallVector<WindowRead> mw::getWindowReads(const OpPartition &partition,
                                           const OperandRule &operand) {
  SmallVector<WindowRead> reads;
  for (auto [index, dim] : llvm::enumerate(operand.dims)) {
    if (dim.factors.size() != 1 || !partition.isSplit(dim))
      continue;
    unsigned factor = dim.factors.front();
    const DeviceRange &range = partition.getRange(factor);
    int64_t block =
        meshwright::getBlockExtent(partition.getRule().factors[factor].size,
                                   partition.getNumBlocks(factor));
    if (dim.window || range != DeviceRange{0, block, block})
      reads.push_back({static_cast<unsigned>(index), partition.getAxes(factor),
                       range.through(dim.window.value_or(Window()),
                                     partition.getNumBlocks(factor))});
  }
  return reads;
}

Value mw::fetchWindow(OpBuilder &builder, Location loc, MeshOp mesh,
                      Value shard, int64_t globalExtent,
                      const WindowRead &read) {
  return WindowFetcher{builder,  loc,          mesh,      read.axes,
                       read.dim, globalExtent, read.range}
      .fetch(shard);
}
