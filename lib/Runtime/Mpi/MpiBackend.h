//===- MpiBackend.h - Devices that are MPI ranks ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_MPI_MPIBACKEND_H
#define MESHWRIGHT_LIB_RUNTIME_MPI_MPIBACKEND_H

#include "Runtime/Process/Cluster.h"

namespace meshwright::runtime {

/// Loads Open MPI.
Status checkMpi();

/// Joins `cluster`, and runs `program` between `MPI_Init` and `MPI_Finalize`.
void runOnMpi(Cluster &cluster, const LaunchOptions &options,
              const std::function<void(Device &)> &program);

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_MPI_MPIBACKEND_H
