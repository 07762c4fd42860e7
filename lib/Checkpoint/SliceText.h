//===- SliceText.h - The metadata in a shard's header -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_SLICETEXT_H
#define MESHWRIGHT_LIB_CHECKPOINT_SLICETEXT_H

#include "meshwright/Checkpoint/Checkpoint.h"

namespace meshwright::checkpoint {

using ShardMetadata = std::map<std::string, std::string>;

/// The newest version of nanotron's format that is read, and the one written.
constexpr std::string_view formatVersion = "1.5";

/// Fails for a version that is newer than that.
Status checkVersion(std::string_view version);

/// The slices of a shard that is all of a tensor.
ShardSlices getWholeSlices(ShapeSpan shape);

/// Whether a file says that it is a part of a tensor.
bool hasSlices(const ShardMetadata &metadata);

/// Reads the slices of a stored array of `shape`, and the tensor's own shape.
Result<ShardSlices> parseShardMetadata(const ShardMetadata &metadata,
                                       ShapeSpan shape, Shape &wholeShape);

ShardMetadata formatShardMetadata(const ShardSlices &slices,
                                  ShapeSpan wholeShape,
                                  std::string_view version);

/// For example `[2:4, 0:8]`.
std::string formatTile(const Tile &tile);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_SLICETEXT_H
