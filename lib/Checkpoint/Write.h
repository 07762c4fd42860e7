//===- Write.h - Writing one shard's file -----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_WRITE_H
#define MESHWRIGHT_LIB_CHECKPOINT_WRITE_H

#include "Checkpoint/Checksums.h"
#include "meshwright/Checkpoint/Writer.h"

namespace meshwright::checkpoint {

/// A file that a device writes.
struct ShardPlan {
  /// Relative to the checkpoint.
  std::string path;
  bool isWhole;
  ShardSlices slices;
};

/// Returns nothing if the device is a replica of an earlier one. `spec` must
/// pass `checkSpec`.
std::optional<ShardPlan> planShard(const TensorSpec &spec, const Mesh &mesh,
                                   int64_t position);

/// Copies a tile of a tensor into a row-major array.
using TileReader =
    std::function<Status(const Tile &, std::byte *, ArrayOrigin)>;

/// Appends the array that `slices` describe to `file`, a block at a time, and
/// adds it to `checksums` if there are any.
Status appendSlices(File &file, const ShardSlices &slices, size_t byteWidth,
                    const TileReader &read,
                    ChecksumWriter *checksums = nullptr);

/// Writes the file under `directory`, without waiting for the disk.
Status writeShard(const std::string &directory, const TensorSpec &spec,
                  const ShardPlan &plan, std::string_view version,
                  const TileReader &read);

/// The tensor that `spec` describes, if `checkpoint` has it in that type.
Result<const StoredTensor *> findMatching(const Checkpoint &checkpoint,
                                          const TensorSpec &spec);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_WRITE_H
