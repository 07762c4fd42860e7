//===- StagedOutput.h - Output that appears all at once ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_STAGEDOUTPUT_H
#define MESHWRIGHT_LIB_CHECKPOINT_STAGEDOUTPUT_H

#include "Checkpoint/Files.h"

#include <memory>

namespace meshwright::checkpoint {

/// A file or checkpoint directory that is made under a hidden name beside its
/// target, and then renamed. The name is the same for every process, so ranks
/// need not exchange it and what a killed writer has left is found again. A
/// lock tells that from the work of a live one.
class StagedOutput {
public:
  enum class Kind : uint8_t { File, Directory };

  /// Creates the hidden file or directory, empty.
  static Result<std::unique_ptr<StagedOutput>> begin(const std::string &path,
                                                     Kind kind, bool overwrite);

  /// The hidden name for the output `path`.
  static Result<std::string> getHiddenPath(const std::string &path);

  StagedOutput(std::string target, std::string hidden, Kind kind,
               bool overwrite, File lock)
      : target(std::move(target)), hidden(std::move(hidden)), kind(kind),
        overwrite(overwrite), lock(std::move(lock)) {}
  ~StagedOutput();

  const std::string &getPath() const { return hidden; }

  /// Gives the output its name. Its contents must be on disk.
  Status commit();

private:
  Status putInPlace();
  Status replaceDirectory();
  Status moveIntoPlace(bool exists);

  std::string target, hidden;
  Kind kind;
  bool overwrite;
  File lock;
  bool isCommitted = false;
};

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_STAGEDOUTPUT_H
