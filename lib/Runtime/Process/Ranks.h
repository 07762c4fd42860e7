//===- Ranks.h - A process for each device ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_PROCESS_RANKS_H
#define MESHWRIGHT_LIB_RUNTIME_PROCESS_RANKS_H

#include "Runtime/Process/Cluster.h"

namespace meshwright::runtime {

enum class Backend : uint8_t { Threads, Mpi, Nccl };

struct RankOptions : LaunchOptions {
  /// Lets several NCCL ranks use one GPU, which serves only to check results.
  bool shareGpu = false;
};

using DeviceProgram = std::function<Status(Device &)>;

/// This process's place in a run on `backend`; nothing if it is alone. A
/// launcher that the back end does not work under is an error, since each of
/// its processes would run the whole job.
Result<std::optional<Placement>> findPlacement(Backend backend);

/// Loads what `backend` needs, and says what is missing. `numLocalRanks` will
/// run on this host.
Status checkBackend(Backend backend, int64_t numLocalRanks,
                    const RankOptions &options);

/// Runs `program` as one rank of `job`, on a back end that has passed
/// `checkBackend`. If any rank fails, all report that and exit with status 1.
void runRank(Backend backend, const Placement &placement, const Job &job,
             const RankOptions &options, const DeviceProgram &program);

/// Runs `command` once for each rank on this host, and waits for all. The error
/// has no message if the ranks have given theirs.
Status startRanks(Backend backend, int64_t numRanks,
                  const std::vector<std::string> &command);

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_PROCESS_RANKS_H
