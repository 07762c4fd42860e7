//===- CudaApi.h - The driver, NCCL and cuBLAS ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_CUDA_CUDAAPI_H
#define MESHWRIGHT_LIB_RUNTIME_CUDA_CUDAAPI_H

#include "Runtime/Library.h"

#include <cublas_v2.h>
#include <cuda.h>
#include <nccl.h>

// clang-format off
#define MESHWRIGHT_DRIVER_FUNCTIONS(X)                                         \
  X(cuCtxSetCurrent) X(cuDeviceGet) X(cuDeviceGetCount)                        \
  X(cuDevicePrimaryCtxRetain) X(cuEventCreate) X(cuEventDestroy)               \
  X(cuEventQuery) X(cuEventRecord) X(cuGetErrorString)                         \
  X(cuInit) X(cuLaunchKernel) X(cuMemAlloc) X(cuMemFree) X(cuMemcpyAsync)      \
  X(cuMemsetD8Async) X(cuModuleGetFunction) X(cuModuleGetGlobal)               \
  X(cuModuleLoadData) X(cuStreamCreate) X(cuStreamSynchronize)                 \
  X(cuStreamWaitEvent)
// Programs link to NCCL's data calls themselves. The benchmark needs one.
#define MESHWRIGHT_NCCL_FUNCTIONS(X)                                           \
  X(ncclAllReduce) X(ncclCommAbort) X(ncclCommDestroy)                         \
  X(ncclCommGetAsyncError) X(ncclCommInitRank) X(ncclCommSplit)                \
  X(ncclGetErrorString) X(ncclGetLastError) X(ncclGetUniqueId)
#define MESHWRIGHT_CUBLAS_FUNCTIONS(X)                                         \
  X(cublasCreate) X(cublasGemmStridedBatchedEx_64) X(cublasGetStatusString)    \
  X(cublasSetMathMode) X(cublasSetStream)
// clang-format on

namespace meshwright::runtime {

struct CudaApi {
  MESHWRIGHT_DRIVER_FUNCTIONS(MESHWRIGHT_DECLARE_IMPORT)
  MESHWRIGHT_DECLARE_IMPORT(cuEventElapsedTime)
  MESHWRIGHT_NCCL_FUNCTIONS(MESHWRIGHT_DECLARE_IMPORT)
  // NOLINTNEXTLINE(readability-identifier-naming)
  MESHWRIGHT_CUBLAS_FUNCTIONS(MESHWRIGHT_DECLARE_IMPORT)

  /// At least one.
  int numGpus;

  /// Loads the libraries on the first call. The error names all that is
  /// missing.
  static const Result<CudaApi> &get();

  std::string describe(CUresult status) const;
  std::string describe(ncclResult_t status) const;
  std::string describe(cublasStatus_t status) const;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_CUDA_CUDAAPI_H
