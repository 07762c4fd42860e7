//===- CudaBackend.h - Devices that are GPUs --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_CUDA_CUDABACKEND_H
#define MESHWRIGHT_LIB_RUNTIME_CUDA_CUDABACKEND_H

#include "Runtime/Process/Cluster.h"

namespace meshwright::runtime {

/// Loads the driver, NCCL and cuBLAS, and checks that there are `numGpus`. The
/// error names all that is missing.
Status checkCuda(int64_t numGpus);

/// Joins `cluster`, and runs `program` on the GPU of this rank. `shareGpu` lets
/// other ranks use the same one.
void runOnCuda(Cluster &cluster, const LaunchOptions &options, bool shareGpu,
               const std::function<void(Device &)> &program);

/// What code for CUDA imports beside NCCL and the C library.
std::vector<Symbol> getCudaSymbols();

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_CUDA_CUDABACKEND_H
