//===- ShardedTensor.h - Values that stay on their devices ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CAPI_SHARDEDTENSOR_H
#define MESHWRIGHT_LIB_CAPI_SHARDEDTENSOR_H

#include "Launcher/Program.h"

namespace meshwright::execution {

/// A tensor as the threads of this process hold it between runs.
struct ShardedTensor {
  /// Has no dynamic extent.
  Port port;
  Mesh mesh;
  /// By device id.
  std::vector<runtime::HostTensor> shards;

  /// Fails if `whole` does not fit `port`.
  static Result<ShardedTensor> split(const runtime::HostTensor &whole,
                                     Port port, const Mesh &mesh);
  Result<runtime::HostTensor> join(runtime::ReplicaCheck check) const;
};

struct ShardedOutcome {
  std::vector<ShardedTensor> results;
  runtime::RunStatistics statistics;
};

/// Runs `entry`, which must not write to its arguments, on a thread for each
/// device. Fails if an input does not lie as the signature says.
Result<ShardedOutcome> runOnShards(EntryPoint *entry,
                                   const Signature &signature,
                                   std::span<const ShardedTensor *const> inputs,
                                   const runtime::LaunchOptions &options);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_CAPI_SHARDEDTENSOR_H
