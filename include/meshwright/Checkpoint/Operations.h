//===- Operations.h - What mw-ckpt does -------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_CHECKPOINT_OPERATIONS_H
#define MESHWRIGHT_CHECKPOINT_OPERATIONS_H

#include "meshwright/Checkpoint/Writer.h"

namespace meshwright::checkpoint {

// These copy from slice to slice through a buffer of a few megabytes. Their
// output appears whole or not at all.

/// Gets the bytes done and in all, after each buffer. A failure ends the work.
using ProgressCallback = std::function<Status(uint64_t done, uint64_t total)>;

struct OperationOptions {
  bool overwrite = false;
  /// Leaves out optimizer and scheduler state.
  bool weightsOnly = false;
  ProgressCallback onProgress;
  /// Gets what the user should know about an output.
  std::function<void(const std::string &)> onWarning;
};

/// Reads all data and compares it with the checksums, if there are any. Checks
/// that no file of nanotron's optimizer and scheduler state is missing or cut
/// short.
Status verify(const Checkpoint &checkpoint,
              const OperationOptions &options = {});

/// Writes one safetensors file.
Status merge(const Checkpoint &source, const std::string &path,
             const OperationOptions &options = {});

/// Fails if `split` or `reshard` could not write to `path`. They check this
/// themselves, but a caller may have long work to do first.
Status checkOutput(const Checkpoint &source, const std::string &path,
                   const OperationOptions &options = {});

/// Writes the checkpoint that `mesh` would save. Tensors of `source` that are
/// not among `specs` are stored whole.
Status split(const Checkpoint &source, const std::string &path,
             const Mesh &mesh, std::span<const TensorSpec> specs,
             const OperationOptions &options = {});

struct ReshardOptions : OperationOptions {
  /// Each is the source's unless it is set.
  std::optional<int64_t> tp, pp, ep, dp;
  /// How many of the numbered layers each stage gets. By default, as many as
  /// nanotron gives it if the model is one of nanotron's, and else equally
  /// many.
  std::vector<int64_t> layersPerStage;
  /// The stages of single modules or tensors. The longest name decides.
  std::map<std::string, int64_t> stages;
  /// Adds the files that `Checkpoint::torchFiles` become to the unfinished
  /// checkpoint, all of whose tensors know their stage. A source that has such
  /// files is refused without this or `weightsOnly`.
  std::function<Status(const Checkpoint &unfinished)> writeTorchFiles;
};

/// Splits each tensor along the dimension, and into the chunks, that `source`
/// does, for other numbers of ranks.
Status reshard(const Checkpoint &source, const std::string &path,
               const ReshardOptions &options);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_CHECKPOINT_OPERATIONS_H
