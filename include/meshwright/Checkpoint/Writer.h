//===- Writer.h - Writing a checkpoint --------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_CHECKPOINT_WRITER_H
#define MESHWRIGHT_CHECKPOINT_WRITER_H

#include "meshwright/Checkpoint/Checkpoint.h"

#include <memory>

namespace meshwright::checkpoint {

/// A tensor, and how it lies on a mesh.
struct TensorSpec {
  ObjectType object;
  std::string name;
  runtime::DataType type;
  Shape shape;
  Layout layout;
  Chunks chunks = {};
  Rank stage = {};
};

/// Fails for a name, shape or layout that cannot be saved.
Status checkSpec(const TensorSpec &spec);

/// Reads the shard of the device at `position` into `shard`, which has the
/// shape that `getLocalShape` gives. Padding stays as it is.
Status loadShard(const Checkpoint &checkpoint, const TensorSpec &spec,
                 const Mesh &mesh, int64_t position,
                 std::span<std::byte> shard);

/// A device's shard of a tensor, padding included.
struct DeviceShard {
  const TensorSpec &spec;
  std::span<const std::byte> bytes;
};

/// Writes the files of the device at `position` for the checkpoint that a
/// `CheckpointWriter`, in this or another process, has begun at `path`. Of a
/// shard's replicas, only the first writes. The files are on disk on return.
Status saveShards(const std::string &path, const Mesh &mesh, int64_t position,
                  std::span<const DeviceShard> shards);

/// The sizes that a checkpoint of `specs` records.
Parallelism getParallelism(const Mesh &mesh, std::span<const TensorSpec> specs);

class StagedOutput;

/// Makes a checkpoint appear all at once. Until `commit`, the files are in a
/// hidden directory beside `path`, which does not open as a checkpoint.
/// Without a commit it is removed: here, or after a kill by the next writer.
class CheckpointWriter {
public:
  /// Fails if `path` holds anything, unless that is a checkpoint and
  /// `overwrite` is set; and if another writer has the same path.
  static Result<CheckpointWriter> begin(const std::string &path,
                                        bool overwrite);

  CheckpointWriter(CheckpointWriter &&) noexcept;
  ~CheckpointWriter();

  /// The hidden directory.
  const std::string &getDirectory() const;

  struct Contents {
    std::span<const TensorSpec> tensors;
    Parallelism sizes;
    /// Added to the step count of `origin`.
    int64_t stepsTaken = 0;
    /// The checkpoint whose metadata is carried over, if any.
    const Checkpoint *origin = nullptr;
    /// The shards' format version, if it is not that of `saveShards`.
    std::optional<std::string> version = std::nullopt;
    /// If they are not those of `origin`.
    const UnsavedInputs *unsavedInputs = nullptr;
  };

  /// Checks that every shard has been written, waits for the disk, and puts the
  /// checkpoint in place. Files there that are no part of the format stay. If
  /// only the last step fails, the error says where the checkpoint is instead.
  Status commit(const Contents &contents);

private:
  explicit CheckpointWriter(std::unique_ptr<StagedOutput> output);

  std::unique_ptr<StagedOutput> output;
};

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_CHECKPOINT_WRITER_H
