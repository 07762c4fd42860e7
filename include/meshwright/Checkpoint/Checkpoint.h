//===- Checkpoint.h - Reading a checkpoint ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_CHECKPOINT_CHECKPOINT_H
#define MESHWRIGHT_CHECKPOINT_CHECKPOINT_H

#include "meshwright/Checkpoint/Paths.h"
#include "meshwright/Runtime/SafetensorsHeader.h"
#include "meshwright/Sharding/Slices.h"

#include <memory>

namespace meshwright::checkpoint {

class FileChecksums;

/// Tells a file from one that has taken its place.
struct FileIdentity {
  uint64_t inode = 0;
  int64_t size = 0, modifiedNanoseconds = 0;

  bool operator==(const FileIdentity &) const = default;
};

/// What a shard's file says about its place in the tensor.
struct ShardSlices {
  /// Of the stored array, which has no padding.
  Shape shape;
  std::vector<SlicePair> pairs;
  /// The dimensions that count as split, if only over one rank.
  std::vector<bool> isSplit;
};

struct StoredShard {
  std::string path;
  std::optional<Ranks> ranks;
  ShardSlices slices;
  /// Where the elements begin in the file.
  uint64_t dataOffset = 0;
  FileIdentity identity;
  /// Null if the checkpoint has none.
  std::shared_ptr<FileChecksums> checksums = nullptr;
};

/// A tensor on disk. Its shards cover it, and agree where they overlap.
struct StoredTensor {
  /// A part that is read from one shard.
  struct Piece {
    size_t shard;
    SlicePair slice;
  };

  /// Copies `tile` into the row-major array at `data`. Only files that hold a
  /// part of the tile are opened. What is read must match their checksums.
  Status read(const Tile &tile, std::byte *data, ArrayOrigin origin) const;

  uint64_t getByteSize() const { return *type.getByteSize(shape); }

  ObjectType object;
  std::string name;
  runtime::DataType type;
  Shape shape;
  /// In the order of their ranks.
  std::vector<StoredShard> shards = {};
  /// Every element is in exactly one.
  std::vector<Piece> pieces = {};
  /// The pipeline stage. A tensor that is stored whole does not record one.
  std::optional<int64_t> stage = std::nullopt;
};

/// The numbers of ranks.
struct Parallelism {
  int64_t tp = 1, pp = 1, ep = 1, dp = 1;

  bool operator==(const Parallelism &) const = default;
};

/// The arguments of the run that saved a checkpoint which are not in it: the
/// batch, but also any weight that is no parameter.
struct UnsavedInputs {
  /// Those that came from a file.
  std::vector<std::string> given;
  /// Those that were made from `seed`.
  std::vector<std::string> random;
  uint64_t seed = 0;
  /// How far training has come in its data, if each step had its own.
  int64_t nextBatch = 0;
};

/// The headers of a checkpoint's files, checked against each other. Errors name
/// the tensor and the file.
struct Checkpoint {
  /// Opens a directory. Of the data, it reads only what two shards both hold.
  /// With `salvage`, checksums are ignored and a pipeline stage may be missing.
  static Result<Checkpoint> open(const std::string &path, bool salvage = false);

  /// Opens plain safetensors files as a checkpoint that is not split.
  static Result<Checkpoint> openFiles(std::span<const std::string> paths);

  /// Opens what `path` is: a checkpoint, a safetensors file, or a Hugging Face
  /// model's folder or index.
  static Result<Checkpoint> openAny(const std::string &path,
                                    bool salvage = false);

  /// Null if there is no such tensor.
  const StoredTensor *find(std::string_view name) const;

  std::string path;
  /// Of nanotron's format.
  std::string version;
  Parallelism sizes;
  /// The number of training steps taken.
  int64_t step = 0;
  std::map<std::string, StoredTensor, std::less<>> tensors;
  /// Whether the metadata names them, so that none can be missing unnoticed.
  bool listsTensors = false;
  /// Tells this save from any with other contents. Empty without checksums.
  std::string saveId;
  /// For each file that was saved, by its path relative to `path`.
  std::map<std::string, std::shared_ptr<FileChecksums>> checksums;
  UnsavedInputs unsavedInputs;
  /// Whether nanotron's trainer saved it, or the checkpoint that it came from.
  bool isFromNanotron = false;
  /// nanotron's optimizer and scheduler state, which only PyTorch can read.
  /// These paths, and the next, are relative to `path`.
  std::vector<std::string> torchFiles;
  /// All that is no part of the format, such as a run's configuration.
  std::vector<std::string> otherFiles;
  /// nanotron's part of `checkpoint_metadata.json`, if there is one.
  std::string metadata;
};

/// A table of the tensors, for people.
std::string formatSummary(const Checkpoint &checkpoint);

/// The same, and every shard's slices, as JSON.
std::string formatJson(const Checkpoint &checkpoint);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_CHECKPOINT_CHECKPOINT_H
