//===- Slices.cpp - Where a shard's elements come from --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Sharding/Slices.h"

#include <algorithm>

using namespace meshwright;

Status meshwright::checkChunks(const Chunks &chunks, ShapeSpan shape) {
  if (chunks.empty())
    return ok();
  std::string dim = "dimension " + std::to_string(chunks.dim);
  if (chunks.dim >= shape.size())
    return Error{"a tensor of rank " + std::to_string(shape.size()) +
                 " has no " + dim};
  if (shape[chunks.dim] == dynamicExtent)
    return Error{dim + " must be static"};
  int64_t sum = 0;
  for (int64_t size : chunks.sizes) {
    if (size < 1)
      return Error{"a chunk's size must be positive, not " +
                   std::to_string(size)};
    if (__builtin_add_overflow(sum, size, &sum))
      return Error{"the sum of the chunks overflows"};
  }
  if (sum != shape[chunks.dim])
    return Error{"the chunks add up to " + std::to_string(sum) + ", but " +
                 dim + " has extent " + std::to_string(shape[chunks.dim])};
  return ok();
}

Shape meshwright::getLocalShape(ShapeSpan shape, const Layout &layout,
                                const Chunks &chunks) {
  Shape local = layout.getLocalShape(shape);
  if (chunks.empty())
    return local;
  local[chunks.dim] = 0;
  for (int64_t size : chunks.sizes)
    local[chunks.dim] +=
        getBlockExtent(size, getGroupSize(layout.dims[chunks.dim]));
  return local;
}

std::vector<SlicePair> meshwright::getSlicePairs(ShapeSpan shape,
                                                 const Layout &layout,
                                                 const Chunks &chunks,
                                                 const Mesh &mesh,
                                                 int64_t position) {
  Shape localOffsets(shape.size());
  if (chunks.empty())
    return {{localOffsets, layout.getTile(shape, mesh, position)}};

  std::vector<SlicePair> pairs;
  Shape chunkShape(shape.begin(), shape.end());
  int64_t chunkStart = 0;
  for (int64_t size : chunks.sizes) {
    chunkShape[chunks.dim] = size;
    Tile tile = layout.getTile(chunkShape, mesh, position);
    tile.offsets[chunks.dim] += chunkStart;
    pairs.push_back({localOffsets, std::move(tile)});
    chunkStart += size;
    localOffsets[chunks.dim] += layout.getLocalShape(chunkShape)[chunks.dim];
  }
  return pairs;
}

Tile meshwright::getWholeTile(ShapeSpan shape) {
  return {Shape(shape.size()), Shape(shape.begin(), shape.end())};
}

std::optional<SlicePair> meshwright::restrictTo(const SlicePair &pair,
                                                const Tile &tile) {
  auto getCommon = [&](size_t dim) {
    return std::pair(
        std::max(pair.global.offsets[dim], tile.offsets[dim]),
        std::min(pair.global.offsets[dim] + pair.global.extents[dim],
                 tile.offsets[dim] + tile.extents[dim]));
  };
  // Most pairs miss the tile, and should cost no allocation.
  size_t rank = tile.offsets.size();
  for (size_t dim = 0; dim < rank; ++dim)
    if (auto [begin, end] = getCommon(dim); begin >= end)
      return std::nullopt;
  SlicePair part = pair;
  for (size_t dim = 0; dim < rank; ++dim) {
    auto [begin, end] = getCommon(dim);
    part.localOffsets[dim] += begin - pair.global.offsets[dim];
    part.global.offsets[dim] = begin;
    part.global.extents[dim] = end - begin;
  }
  return part;
}

void meshwright::forEachRun(
    ShapeSpan extents, ArrayOrigin first, ArrayOrigin second,
    const std::function<void(size_t, size_t, size_t)> &visit) {
  if (std::ranges::count(extents, 0) != 0)
    return;
  // A run spans the inner dimensions that are whole in both, and one more.
  size_t numOuter = extents.size(), length = 1;
  while (numOuter > 0) {
    int64_t extent = extents[--numOuter];
    length *= extent;
    if (extent != first.shape[numOuter] || extent != second.shape[numOuter])
      break;
  }

  Shape row(extents.size());
  auto getIndex = [&](ArrayOrigin array) {
    size_t index = 0;
    for (size_t dim = 0; dim < row.size(); ++dim)
      index = index * array.shape[dim] + array.offsets[dim] + row[dim];
    return index;
  };
  while (true) {
    visit(getIndex(first), getIndex(second), length);
    size_t dim = numOuter;
    while (dim > 0 && ++row[dim - 1] == extents[dim - 1])
      row[--dim] = 0;
    if (dim == 0)
      return;
  }
}
