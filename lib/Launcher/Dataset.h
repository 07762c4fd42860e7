//===- Dataset.h - A batch for each step ------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_LAUNCHER_DATASET_H
#define MESHWRIGHT_LIB_LAUNCHER_DATASET_H

#include "Launcher/Program.h"
#include "TensorIO/TensorFile.h"

namespace meshwright::execution {

/// The arguments that one step reads from a file.
class Batch {
public:
  Batch(runtime::TensorFile file, int64_t row)
      : file(std::move(file)), row(row) {}

  /// Reads the bytes of the device's tile, and no others.
  Result<runtime::HostTensor> readTile(const Port &port, const Mesh &mesh,
                                       int64_t device) const;

private:
  runtime::TensorFile file;
  /// Its place along the file's dimension of steps.
  int64_t row;
};

/// The batches of `--data`: a safetensors file, or a folder of them in the
/// order of their names. A file holds one batch, or several along a leading
/// dimension. No file is kept open, and the const methods are thread-safe.
class Dataset {
public:
  /// Checks every file's header against the arguments of `program`.
  static Result<Dataset> open(const std::string &path, const Program &program);

  /// Whether `file`, existing or not, would be a part of the data at `path`.
  static bool includes(const std::string &path, const std::string &file);

  int64_t getNumBatches() const { return ends.back(); }
  /// The arguments that each batch has, by their index in `main`.
  const std::map<size_t, Port> &getArguments() const { return arguments; }
  /// Names a tensor that no argument takes, which may be a misspelt one.
  void warnOfUnused() const;

  Result<Batch> openBatch(int64_t index) const;

private:
  Status findArguments(const runtime::TensorFile &first,
                       const Program &program);
  Result<int64_t> countBatches(const runtime::TensorFile &file) const;

  std::vector<std::string> files;
  /// For each file, the number of batches in it and in those before it.
  std::vector<int64_t> ends;
  std::map<size_t, Port> arguments;
  std::vector<std::string> unused;
};

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_LAUNCHER_DATASET_H
