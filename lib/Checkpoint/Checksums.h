//===- Checksums.h - Finding damaged and foreign files ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_CHECKSUMS_H
#define MESHWRIGHT_LIB_CHECKPOINT_CHECKSUMS_H

#include "Checkpoint/Files.h"

#include <atomic>

namespace meshwright::checkpoint {

/// Computes the checksums of a file from its bytes, given in order.
class ChecksumWriter {
public:
  ChecksumWriter();
  ~ChecksumWriter();

  void add(std::span<const std::byte> bytes);
  /// The checksums as the metadata spells them.
  std::string finish();

private:
  struct State;
  void endBlock();

  std::unique_ptr<State> state;
  uint64_t blockBytes = 0;
  std::string text;
};

/// What a file must hash to. A block is checked once, when first asked for, so
/// that a device need not read the slices of others. It is thread-safe.
class FileChecksums {
public:
  explicit FileChecksums(std::string text);

  /// Checks the blocks that hold the bytes from `begin` up to `end`.
  Status check(const File &file, uint64_t begin, uint64_t end);
  Status checkAll(const std::string &path);

private:
  std::string text;
  std::vector<std::atomic<bool>> isChecked;
};

/// Each file's checksums, by its path within the checkpoint.
using ChecksumList = std::map<std::string, std::string>;

/// The identity of the save that consists of these files. `record` is what else
/// a resumed run depends on.
std::string computeSaveId(const ChecksumList &list, std::string_view record);

/// The error for a file that the checksums of its checkpoint do not list.
Error getForeignFileError(const std::string &path);

/// Leaves the checksums of a new shard beside it, for the process that commits.
Status leaveChecksums(const fs::path &shard, std::string_view text);

/// Returns and removes what was left for `path`. If nothing was, reads the
/// file.
Result<std::string> takeChecksums(const fs::path &path);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_CHECKSUMS_H
