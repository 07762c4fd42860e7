//===- Unavailable.cpp - A build without CUDA -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/CudaBackend.h"

using namespace meshwright;

Status runtime::checkCuda(int64_t) {
  return Error{"this build has no CUDA back end; install the CUDA toolkit with "
               "cuBLAS and NCCL, and build again"};
}

void runtime::runOnCuda(Cluster &cluster, const LaunchOptions &, bool,
                        const std::function<void(Device &)> &) {
  cluster.fail(checkCuda(1).getError().message);
}

std::vector<runtime::Symbol> runtime::getCudaSymbols() { return {}; }
