//===- Read.h - Reading slices from shards ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_READ_H
#define MESHWRIGHT_LIB_CHECKPOINT_READ_H

#include "meshwright/Checkpoint/Checkpoint.h"

namespace meshwright::checkpoint {

Error inTensor(const std::string &name, const Error &error);

/// Where `part` of `tile` begins in an array that has the tile at `origin`.
Shape getOffsetsIn(ArrayOrigin origin, const Tile &tile, const Tile &part);

/// Copies `piece` of `tensor` into the row-major array at `data`.
Status readPiece(const StoredTensor &tensor, const StoredTensor::Piece &piece,
                 std::byte *data, ArrayOrigin origin);

/// Cuts a row-major array into tiles that fit a small buffer and are each
/// consecutive in it. Calls `visit` on them in order, with their size in bytes,
/// until it fails.
Status forEachBlock(ShapeSpan shape, size_t byteWidth,
                    const std::function<Status(const Tile &, size_t)> &visit);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_READ_H
