//===- Coverage.cpp - Gaps and overlaps among shards ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A sweep along each dimension in turn cuts the tensor into cells, each of
// which a slice covers wholly or not at all.
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/Coverage.h"
#include "Checkpoint/Files.h"
#include "Checkpoint/Read.h"
#include "Checkpoint/SliceText.h"
#include "TensorIO/Elements.h"

#include <algorithm>
#include <set>

using namespace meshwright;
using namespace meshwright::checkpoint;
using Piece = StoredTensor::Piece;

/// The file of a rank that the names of the others imply, if it is not there.
static std::optional<std::string> findMissingFile(const StoredTensor &tensor) {
  std::set<Ranks> present, groups;
  for (const StoredShard &shard : tensor.shards) {
    if (const std::optional<Ranks> &ranks = shard.ranks) {
      present.insert(*ranks);
      groups.insert({ranks->pp, {0, ranks->tp.size}, {0, ranks->expert.size}});
    }
  }
  for (Ranks ranks : groups) {
    for (ranks.expert.index = 0; ranks.expert.index < ranks.expert.size;
         ++ranks.expert.index) {
      for (ranks.tp.index = 0; ranks.tp.index < ranks.tp.size;
           ++ranks.tp.index) {
        if (present.contains(ranks))
          continue;
        fs::path name = *getShardPath({tensor.object, tensor.name, ranks});
        return fs::path(tensor.shards.front().path)
            .replace_filename(name.filename());
      }
    }
  }
  return std::nullopt;
}

/// Fails unless two shards have the same bits in `cell`.
static Status compare(const StoredTensor &tensor, const Tile &cell,
                      const Piece &lhs, const Piece &rhs) {
  size_t width = tensor.type.getByteWidth();
  Shape zeros(cell.extents.size());
  return forEachBlock(
      cell.extents, width, [&](Tile block, size_t size) -> Status {
        std::ranges::transform(block.offsets, cell.offsets,
                               block.offsets.begin(), std::plus());
        std::vector<std::byte> left(size), right(size);
        for (auto [piece, data] :
             {std::pair(&lhs, left.data()), std::pair(&rhs, right.data())})
          if (Status status = readPiece(
                  tensor, {piece->shard, *restrictTo(piece->slice, block)},
                  data, {block.extents, zeros});
              !status)
            return status;
        if (left == right)
          return ok();
        size_t index =
            (std::ranges::mismatch(left, right).in1 - left.begin()) / width;
        Shape element = runtime::delinearize(index, block.extents);
        std::ranges::transform(element, block.offsets, element.begin(),
                               std::plus());
        return inTensor(tensor.name,
                        {tensor.shards[lhs.shard].path + " and " +
                         tensor.shards[rhs.shard].path + " overlap in " +
                         formatTile(cell) + ", and differ at " +
                         runtime::formatCoordinates(element)});
      });
}

static Status visitCell(StoredTensor &tensor, const Tile &cell,
                        std::span<const Piece *const> covering) {
  if (covering.empty()) {
    std::optional<std::string> missing = findMissingFile(tensor);
    return inTensor(tensor.name,
                    {"no shard holds " + formatTile(cell) + "; " +
                     (missing ? *missing + " is missing"
                              : "the slices of " + tensor.shards.front().path +
                                    " and the files beside it leave a gap")});
  }
  const Piece &first = *covering.front();
  for (const Piece *other : covering.subspan(1))
    if (Status status = compare(tensor, cell, first, *other); !status)
      return status;
  tensor.pieces.push_back({first.shard, *restrictTo(first.slice, cell)});
  return ok();
}

/// Cuts `cell` along `dim` and the later dimensions, in which it is whole.
static Status sweep(StoredTensor &tensor, Tile cell, size_t dim,
                    std::vector<const Piece *> slices) {
  if (dim == tensor.shape.size() || slices.empty())
    return visitCell(tensor, cell, slices);
  auto getBegin = [&](const Piece *piece) {
    return piece->slice.global.offsets[dim];
  };
  auto getEnd = [&](const Piece *piece) {
    return getBegin(piece) + piece->slice.global.extents[dim];
  };
  std::ranges::sort(slices, {}, [&](const Piece *piece) {
    return std::pair(getBegin(piece), piece);
  });

  std::vector<const Piece *> active;
  auto next = slices.begin();
  for (int64_t begin = 0, end; begin < tensor.shape[dim]; begin = end) {
    std::erase_if(active,
                  [&](const Piece *piece) { return getEnd(piece) == begin; });
    while (next != slices.end() && getBegin(*next) == begin)
      active.push_back(*next++);
    end = next == slices.end() ? tensor.shape[dim] : getBegin(*next);
    for (const Piece *piece : active)
      end = std::min(end, getEnd(piece));
    cell.offsets[dim] = begin;
    cell.extents[dim] = end - begin;
    if (Status status = sweep(tensor, cell, dim + 1, active); !status)
      return status;
  }
  return ok();
}

Status checkpoint::findPieces(StoredTensor &tensor) {
  Tile whole = getWholeTile(tensor.shape);
  std::vector<Piece> slices;
  for (size_t shard = 0; shard < tensor.shards.size(); ++shard)
    for (const SlicePair &pair : tensor.shards[shard].slices.pairs)
      if (restrictTo(pair, whole))
        slices.push_back({shard, pair});
  std::vector<const Piece *> pointers;
  for (const Piece &slice : slices)
    pointers.push_back(&slice);
  if (tensor.getByteSize() > 0)
    if (Status status = sweep(tensor, whole, 0, std::move(pointers)); !status)
      return status;
  // An empty shard leaves no gap, but its absence still means an incomplete
  // copy.
  if (std::optional<std::string> missing = findMissingFile(tensor))
    return inTensor(tensor.name, {*missing + " is missing"});
  return ok();
}
