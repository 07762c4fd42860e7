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
#include "Transforms/Common/Causes.h"
#include "Utils/Padding.h"
#include "Utils/Tensors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

namespace {

/// Fetches the windows along one dimension.
struct WindowFetcher {
  Value fetch(Value shard) const;

  /// The part of the block `distance` devices away that lies in [begin, end),
  /// which is relative to this device's block.
  struct Piece {
    int64_t distance, offset, extent;
  };
  std::optional<SmallVector<Piece>> planPieces(int64_t begin,
                                               int64_t end) const;
  Value exchange(Value shard, ArrayRef<Piece> pieces) const;
  Value gather(Value shard) const;
  Value sliceWindow(Value tensor, int64_t first, int64_t step) const;

  OpBuilder &builder;
  Location loc;
  MeshOp mesh;
  AxisSpan axes;
  unsigned dim;
  /// The operand's global extent, and that of each device's block of it.
  int64_t extent, block;
  /// Device `i` reads `width` elements from `start + i * advance` on.
  int64_t start, advance, width;
};

} // namespace

/// Gives up if gathering would be no worse, which also bounds the IR's size.
std::optional<SmallVector<WindowFetcher::Piece>>
WindowFetcher::planPieces(int64_t begin, int64_t end) const {
  constexpr int64_t maxPieces = 5;
  if (block == 0)
    return std::nullopt;
  int64_t nearest = llvm::divideFloorSigned(begin, block);
  int64_t farthest = llvm::divideFloorSigned(end - 1, block);
  if (farthest - nearest >= maxPieces)
    return std::nullopt;

  SmallVector<Piece> pieces;
  int64_t numDevices = getGroupSize(axes), sent = 0;
  for (int64_t distance = nearest; distance <= farthest; ++distance) {
    int64_t from = std::max(begin - distance * block, int64_t{0});
    int64_t to = std::min(end - distance * block, block);
    pieces.push_back({distance, from, to - from});
    if (distance != 0 && std::abs(distance) < numDevices)
      sent += to - from;
  }
  if (sent > (numDevices - 1) * block)
    return std::nullopt;
  return pieces;
}

Value WindowFetcher::exchange(Value shard, ArrayRef<Piece> pieces) const {
  SmallVector<Value> parts;
  for (const Piece &piece : pieces) {
    Value part =
        buildSliceAlong(builder, loc, shard, dim,
                        builder.getIndexAttr(piece.offset), piece.extent);
    // No device is that far away, so the piece is undefined and any will do.
    bool isOutside = std::abs(piece.distance) >= getGroupSize(axes);
    if (isOutside)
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

Value WindowFetcher::gather(Value shard) const {
  RankedTensorType type = getTensorType(shard);
  SmallVector<AxisList> dims(type.getRank());
  dims[dim].assign(axes.begin(), axes.end());
  SmallVector<int64_t> shape(type.getShape());
  shape[dim] = extent;
  Value whole =
      AllGatherOp::create(builder, loc, type.clone(shape), shard, mesh, dims);
  // Each device is about to read a different part of a replicated value.
  if (isa<FloatType, ComplexType>(type.getElementType()))
    whole = CommActionOp::create(builder, loc, whole, mesh, axes,
                                 Placement::Before);
  return whole;
}

/// Device `i` takes its window from `first + i * step` on.
Value WindowFetcher::sliceWindow(Value tensor, int64_t first,
                                 int64_t step) const {
  OpFoldResult offset = builder.getIndexAttr(first);
  if (step != 0) {
    Value moved = buildBlockOffset(builder, loc, mesh, axes, step);
    offset = builder.createOrFold<arith::AddIOp>(
        loc, moved, buildIndex(builder, loc, first));
  }
  return buildSliceAlong(builder, loc, tensor, dim, offset, width);
}

Value WindowFetcher::fetch(Value shard) const {
  // The windows drift against the blocks unless both advance equally.
  int64_t lastDevice = getGroupSize(axes) - 1;
  int64_t drift = advance - block;
  int64_t begin = start + std::min(drift * lastDevice, int64_t{0});
  int64_t end = start + std::max(drift * lastDevice, int64_t{0}) + width;
  if (std::optional<SmallVector<Piece>> pieces = planPieces(begin, end))
    return sliceWindow(exchange(shard, *pieces), start - begin, drift);

  int64_t low = std::max(-start, int64_t{0});
  int64_t high =
      std::max(start + advance * lastDevice + width - extent, int64_t{0});
  return sliceWindow(buildPadAlong(builder, loc, gather(shard), dim, low, high),
                     start + low, advance);
}

Value mw::fetchWindows(OpBuilder &builder, Location loc,
                       const OpPartition &partition, const OperandRule &operand,
                       ArrayRef<int64_t> globalShape) {
  Value tensor = operand.use->get();
  for (auto [index, dim] : llvm::enumerate(operand.dims)) {
    if (!dim.window || !partition.isSplit(dim))
      continue;
    unsigned factor = dim.factors.front();
    int64_t positions = partition.getBlockExtent(factor);
    const Window &window = *dim.window;
    if (positions == 0) {
      tensor = buildSliceAlong(builder, loc, tensor, index,
                               builder.getIndexAttr(0), 0);
      continue;
    }
    WindowFetcher fetcher{builder,
                          getCauseLoc(CauseKind::Window, *operand.use),
                          partition.getMesh(),
                          partition.getAxes(factor),
                          static_cast<unsigned>(index),
                          globalShape[index],
                          getTensorType(tensor).getDimSize(index),
                          window.offset,
                          window.stride * positions,
                          window.stride * (positions - 1) + window.span};
    tensor = fetcher.fetch(tensor);
  }
  return tensor;
}
