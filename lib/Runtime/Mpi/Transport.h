//===- Transport.h - NCCL's calls as MPI's ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_MPI_TRANSPORT_H
#define MESHWRIGHT_LIB_RUNTIME_MPI_TRANSPORT_H

#include "Runtime/Device.h"
#include "Runtime/Mpi/MpiApi.h"

namespace meshwright::runtime {

/// Moves data for communicators whose `native` is an `MPI_Comm`. It uses MPI's
/// blocking collectives, which are the tuned ones.
class MpiTransport {
public:
  explicit MpiTransport(const MpiApi &mpi);

  /// Fails if the ranks do not all make the same call, or with MPI's reason.
  Status execute(const Step &step);

  /// Fails unless `code`, which `function` returned, is success.
  Status check(const char *function, int code) const;

private:
  /// Calls `function` for consecutive parts of `total` that MPI's `int` can
  /// count, `numRanks` times over, with the offset and the length of each.
  template <typename Fn>
  Status forEachPiece(const char *name, size_t total, int numRanks,
                      Fn function) const;
  std::pair<MPI_Datatype, MPI_Op> selectReduction(const Call &call) const;

  Status checkAgreement(const Call &call) const;
  Status allReduce(const Call &call) const;
  Status reduceScatter(const Call &call) const;
  Status exchangeBlocks(const Call &call) const;
  Status broadcast(const Call &call) const;
  Status exchangeMessages(const Step &calls) const;

  const MpiApi &mpi;
  /// The reductions that MPI lacks.
  MPI_Op ownReduction{};
  size_t maxCount;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_MPI_TRANSPORT_H
