//===- SliceText.cpp - The metadata in a shard's header -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Shapes and slices are spelt as Python prints them. The pairs of a shard are
// separated by `;`, local from global by `#`, and dimensions by `|`:
//
//   0,8,None#8,16,None;8,12,None#20,24,None
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/SliceText.h"
#include "Checkpoint/Scanner.h"

using namespace meshwright;
using namespace meshwright::checkpoint;

static constexpr const char *versionKey = "version",
                            *shapeKey = "unsharded_shape",
                            *pairsKey = "local_global_slices_pairs";

static std::optional<Shape> parseVersion(std::string_view text) {
  Scanner scanner{text};
  Shape numbers;
  do {
    if (!scanner.consume(numbers.emplace_back()))
      return std::nullopt;
  } while (scanner.consume("."));
  while (!numbers.empty() && numbers.back() == 0)
    numbers.pop_back();
  return scanner.rest.empty() ? std::optional(numbers) : std::nullopt;
}

Status checkpoint::checkVersion(std::string_view version) {
  std::optional<Shape> numbers = parseVersion(version);
  if (!numbers)
    return Error{"'" + std::string(version) + "' is not a format version"};
  if (numbers > parseVersion(formatVersion))
    return Error{"format version " + std::string(version) + " is newer than " +
                 std::string(formatVersion) +
                 ", the last that this release reads"};
  return ok();
}

ShardSlices checkpoint::getWholeSlices(ShapeSpan shape) {
  Tile whole = getWholeTile(shape);
  return {
      whole.extents, {{whole.offsets, whole}}, std::vector<bool>(shape.size())};
}

/// Reads `(8,)`, `(8, 16)` and, as NumPy 2 prints it, `(np.int64(8), 16)`.
static std::optional<Shape> parseShape(std::string_view text) {
  Scanner scanner{text};
  if (!scanner.consume("("))
    return std::nullopt;
  Shape shape;
  while (scanner.rest != ")") {
    bool isWrapped = scanner.consume("np.int64(");
    if (!scanner.consume(shape.emplace_back()) ||
        (isWrapped && !scanner.consume(")")) ||
        (!scanner.consume(",") && scanner.rest != ")"))
      return std::nullopt;
    scanner.skipSpaces();
  }
  return shape;
}

/// Reads a slice for each dimension of `shape`, and marks in `hasBounds` those
/// that are not left at their default.
static Result<Tile> parseTile(Scanner &scanner, ShapeSpan shape,
                              std::vector<bool> &hasBounds) {
  Tile tile = getWholeTile(shape);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    int64_t begin = 0, end = shape[dim], step = 1;
    auto consumeBound = [&](int64_t &bound) {
      if (scanner.consume("None"))
        return scanner.consume(",");
      hasBounds[dim] = true;
      return scanner.consume(bound) && scanner.consume(",");
    };
    if ((dim > 0 && !scanner.consume("|")) || !consumeBound(begin) ||
        !consumeBound(end) ||
        !(scanner.consume("None") || scanner.consume(step)))
      return Error{"expected start,stop,step for each of " +
                   std::to_string(shape.size()) + " dimensions"};
    if (step != 1)
      return Error{"a slice's step must be 1"};
    if (begin > end || end > shape[dim])
      return Error{"the slice " + std::to_string(begin) + ":" +
                   std::to_string(end) + " does not lie within an extent of " +
                   std::to_string(shape[dim])};
    tile.offsets[dim] = begin;
    tile.extents[dim] = end - begin;
  }
  return tile;
}

static Result<ShardSlices> parsePairs(std::string_view text, ShapeSpan shape,
                                      ShapeSpan wholeShape) {
  ShardSlices slices = getWholeSlices(shape);
  slices.pairs.clear();
  std::vector<bool> ignored(shape.size());
  Scanner scanner{text};
  do {
    Result<Tile> local = parseTile(scanner, shape, ignored);
    if (!local)
      return local.getError();
    if (!scanner.consume("#"))
      return Error{"expected '#' after the local slices"};
    Result<Tile> global = parseTile(scanner, wholeShape, slices.isSplit);
    if (!global)
      return global.getError();
    if (local->extents != global->extents)
      return Error{"the local " + formatTile(*local) + " and the global " +
                   formatTile(*global) + " differ in size"};
    slices.pairs.push_back({std::move(local->offsets), std::move(*global)});
  } while (scanner.consume(";"));
  if (!scanner.rest.empty())
    return Error{"expected ';' after a pair"};
  return slices;
}

bool checkpoint::hasSlices(const ShardMetadata &metadata) {
  return metadata.contains(shapeKey) || metadata.contains(pairsKey);
}

Result<ShardSlices>
checkpoint::parseShardMetadata(const ShardMetadata &metadata, ShapeSpan shape,
                               Shape &wholeShape) {
  // A newer version may have other keys.
  if (auto version = metadata.find(versionKey); version != metadata.end())
    if (Status status = checkVersion(version->second); !status)
      return status.getError();
  for (const char *key : {shapeKey, pairsKey})
    if (!metadata.contains(key))
      return Error{std::string("a shard's metadata must have '") + key + "'"};

  std::optional<Shape> parsed = parseShape(metadata.at(shapeKey));
  if (!parsed || parsed->size() != shape.size())
    return Error{std::string("'") + shapeKey + "' must be a tuple of " +
                 std::to_string(shape.size()) + " extents"};
  wholeShape = std::move(*parsed);
  Result<ShardSlices> slices =
      parsePairs(metadata.at(pairsKey), shape, wholeShape);
  if (!slices)
    return Error{std::string("in '") + pairsKey +
                 "': " + slices.getError().message};
  return slices;
}

/// Leaves out the bounds of the dimensions that `hasBounds` does not mark.
static std::string formatSlices(ShapeSpan offsets, ShapeSpan extents,
                                const std::vector<bool> &hasBounds) {
  std::string text;
  for (size_t dim = 0; dim < offsets.size(); ++dim) {
    text += dim > 0 ? "|" : "";
    text += hasBounds[dim]
                ? std::to_string(offsets[dim]) + "," +
                      std::to_string(offsets[dim] + extents[dim]) + ",None"
                : "None,None,None";
  }
  return text;
}

ShardMetadata checkpoint::formatShardMetadata(const ShardSlices &slices,
                                              ShapeSpan wholeShape,
                                              std::string_view version) {
  std::string shape, pairs;
  for (int64_t extent : wholeShape)
    shape += (shape.empty() ? "" : ", ") + std::to_string(extent);
  std::vector<bool> hasLocalBounds(wholeShape.size());
  if (slices.pairs.size() > 1)
    hasLocalBounds = slices.isSplit;
  for (const auto &[localOffsets, global] : slices.pairs)
    pairs += (pairs.empty() ? "" : ";") +
             formatSlices(localOffsets, global.extents, hasLocalBounds) + "#" +
             formatSlices(global.offsets, global.extents, slices.isSplit);
  return {{versionKey, std::string(version)},
          {shapeKey, "(" + shape + (wholeShape.size() == 1 ? ",)" : ")")},
          {pairsKey, pairs}};
}

std::string checkpoint::formatTile(const Tile &tile) {
  std::string text;
  for (size_t dim = 0; dim < tile.offsets.size(); ++dim)
    text += (dim > 0 ? ", " : "") + std::to_string(tile.offsets[dim]) + ":" +
            std::to_string(tile.offsets[dim] + tile.extents[dim]);
  return "[" + text + "]";
}
