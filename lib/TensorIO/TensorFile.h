//===- TensorFile.h - Reading parts of tensors ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TENSORIO_TENSORFILE_H
#define MESHWRIGHT_LIB_TENSORIO_TENSORFILE_H

#include "meshwright/Runtime/SafetensorsHeader.h"

#include <memory>

namespace meshwright::runtime {

/// A safetensors file of which only the header has been read. A pipe is read
/// whole, since it cannot be read again. Errors begin with the path.
class TensorFile {
public:
  using Entry = SafetensorsHeader::Entry;

  static Result<TensorFile> open(const std::string &path);

  const std::string &getPath() const { return path; }

  const std::map<std::string, Entry> &getEntries() const { return entries; }
  const std::map<std::string, std::string> &getMetadata() const {
    return metadata;
  }
  /// The names of its first few tensors, for a message.
  std::string listNames() const;

  /// Reads the bytes of `entry` from `offset` on. It is thread-safe.
  Status read(const Entry &entry, uint64_t offset,
              std::span<std::byte> target) const;

private:
  bool isRegular() const { return stream != nullptr; }
  Status load(FILE *file);

  std::string path;
  std::map<std::string, Entry> entries;
  std::map<std::string, std::string> metadata;
  std::shared_ptr<FILE> stream;
  /// A pipe's data, by name.
  std::map<std::string, HostTensor> contents;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_TENSORIO_TENSORFILE_H
