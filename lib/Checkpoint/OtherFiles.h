//===- OtherFiles.h - Files that are no part of the format ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_OTHERFILES_H
#define MESHWRIGHT_LIB_CHECKPOINT_OTHERFILES_H

#include "Checkpoint/Files.h"

namespace meshwright::checkpoint {

enum class FileKind : uint8_t { Metadata, Shard, Torch, Debris, Other };

/// Whether `name` is that of an `ObjectType`.
bool isObjectFolder(std::string_view name);

/// `path` is relative to a checkpoint.
FileKind classifyFile(const std::string &path);

/// Copies the other files of `source` into `directory`, which will become
/// `target`. Those that lie in either are not part of the copy.
Status copyOtherFiles(const Checkpoint &source, const fs::path &directory,
                      const fs::path &target);

/// Gives `directory` the other files of `old`, which it is about to replace,
/// unless it has its own of those names. They are on disk on return.
Status keepOtherFiles(const fs::path &old, const fs::path &directory);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_OTHERFILES_H
