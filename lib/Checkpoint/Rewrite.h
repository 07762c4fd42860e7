//===- Rewrite.h - Copying a checkpoint into other shards -------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_REWRITE_H
#define MESHWRIGHT_LIB_CHECKPOINT_REWRITE_H

#include "meshwright/Checkpoint/Operations.h"

namespace meshwright::checkpoint {

/// Whether an operation's output has `tensor`.
inline bool isKept(const StoredTensor &tensor,
                   const OperationOptions &options) {
  return !options.weightsOnly || tensor.object == ObjectType::Model;
}

inline void warn(const OperationOptions &options, const std::string &message) {
  if (options.onWarning)
    options.onWarning(message);
}

/// Begins the checkpoint at `path` that is made from `source`.
Result<CheckpointWriter> beginOutput(const Checkpoint &source,
                                     const std::string &path,
                                     const OperationOptions &options);

/// Gives that checkpoint every shard of `specs`, and the other files of
/// `source`.
Status rewrite(const Checkpoint &source, const CheckpointWriter &writer,
               const std::string &path, const Mesh &mesh,
               std::span<const TensorSpec> specs,
               const OperationOptions &options);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_REWRITE_H
