//===- Files.h - Descriptors, and waiting for the disk ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_FILES_H
#define MESHWRIGHT_LIB_CHECKPOINT_FILES_H

#include "meshwright/Checkpoint/Checkpoint.h"

#include <filesystem>
#include <utility>

namespace meshwright::checkpoint {

namespace fs = std::filesystem;

/// For example "a/b: cannot read: No such file or directory".
Error getFileError(const std::string &path, std::string_view action,
                   std::error_code error);

/// The same, from `errno`.
Error getSystemError(const std::string &path, std::string_view action);

/// An open file or directory. Errors begin with its path.
class File {
public:
  static Result<File> open(const std::string &path, int flags);
  /// Creates a file, and the directories that lead to it.
  static Result<File> create(const std::string &path);
  /// Opens a regular file for reading.
  static Result<File> openRegular(const std::string &path);

  File(File &&other) noexcept
      : path(std::move(other.path)), fd(std::exchange(other.fd, -1)) {}
  ~File();

  int get() const { return fd; }
  const std::string &getPath() const { return path; }
  FileIdentity getIdentity() const;

  /// Also sets the disk to work on the bytes, so that a later sync is short.
  Status append(std::span<const std::byte> bytes);
  Status append(std::string_view text) {
    return append(std::as_bytes(std::span(text)));
  }
  /// Network file systems report a full disk only here.
  Status close();

private:
  File(std::string path, int fd) : path(std::move(path)), fd(fd) {}

  std::string path;
  int fd;
};

/// Waits until a file, or a directory's entries, are on disk.
Status syncPath(const std::string &path);

/// The same for all that is under `path`.
Status syncTree(const std::string &path);

/// The paths of the files under `directory`, relative to it and sorted.
Result<std::vector<std::string>> listFiles(const std::string &directory);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_FILES_H
