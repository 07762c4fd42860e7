//===- Placement.h - A process's place in a job -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_PROCESS_PLACEMENT_H
#define MESHWRIGHT_LIB_RUNTIME_PROCESS_PLACEMENT_H

#include "meshwright/Sharding/Result.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace meshwright::runtime {

enum class Launcher : uint8_t {
  OpenMpi,
  /// Or another program that sets the same variables for each process.
  Torchrun,
  /// The mpiexec of MPICH, Intel MPI or Cray.
  Pmi,
  Slurm,
  /// Only RANK and WORLD_SIZE are set, as they may be for a whole container.
  Unknown,
};

/// What a launcher has told this process through the environment.
struct Placement {
  Launcher launcher = Launcher::Unknown;
  int rank = 0;
  int size = 1;
  int localRank = 0;
  /// Whether all ranks are on this host.
  bool isLocal = false;
  /// Whether all ranks write to one standard error, so that one may speak for
  /// them.
  bool sharesOutput = false;
  /// Equal on the ranks of a job, and different for others that run meanwhile.
  std::string job;
  /// False if nobody has named the job, so that `job` is only its port.
  bool isNamed = false;
  /// Where rank 0 listens if the job spans hosts. Empty if not known.
  std::string host;
  int port = 0;
};

/// Returns the value of a variable, or null.
using Environment = std::function<const char *(const char *)>;

/// Reads the variables of the innermost launcher. Returns nothing if none has
/// started this process.
Result<std::optional<Placement>> findPlacement(const Environment &environment);

/// A name for a job that no other process can guess.
std::string makeSecret();

/// The first host of one of Slurm's lists, such as "node[03-05,7],other".
std::string getFirstHost(std::string_view list);

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_PROCESS_PLACEMENT_H
