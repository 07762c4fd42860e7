//===- Unavailable.cpp - A build without MPI ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Mpi/MpiBackend.h"

using namespace meshwright;

Status runtime::checkMpi() {
  return Error{"this build has no MPI back end; install Open MPI's headers "
               "(libopenmpi-dev on Debian) and build again"};
}

void runtime::runOnMpi(Cluster &cluster, const LaunchOptions &,
                       const std::function<void(Device &)> &) {
  cluster.fail(checkMpi().getError().message);
}
