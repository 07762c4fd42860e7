//===- CudaBackend.cpp - Ranks on GPUs ------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/CudaBackend.h"

#include "Runtime/Cuda/CudaDevice.h"

#include <cstdlib>

using namespace meshwright;
using namespace meshwright::runtime;

Status runtime::checkCuda(int64_t numGpus) {
  const Result<CudaApi> &api = CudaApi::get();
  if (!api)
    return api.getError();
  if (numGpus <= api->numGpus)
    return ok();
  return Error{std::to_string(numGpus) +
               " ranks on this host need a GPU each, but it has " +
               std::to_string(api->numGpus) +
               "; to check results only, give --share-gpu"};
}

/// A user's own settings stay, except those that sharing cannot do without.
static void configureNccl(const Placement &placement, bool shareGpu) {
  if (placement.isLocal)
    setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  if (!shareGpu)
    return;
  // NCCL refuses two ranks on one GPU unless it takes them for two hosts.
  std::string host = "meshwright-rank-" + std::to_string(placement.rank);
  setenv("NCCL_HOSTID", host.c_str(), /*replace=*/1);
  setenv("NCCL_NET", "Socket", /*replace=*/1);
  setenv("NCCL_MNNVL_ENABLE", "0", /*replace=*/1);
  setenv("NCCL_NVLS_ENABLE", "0", /*replace=*/1);
}

static int selectGpu(Cluster &cluster, bool shareGpu) {
  int numGpus = CudaApi::get()->numGpus;
  const Placement &placement = cluster.getPlacement();
  // A launcher may show each rank only its own GPU.
  bool isAssigned = numGpus == 1 && std::getenv("CUDA_VISIBLE_DEVICES");
  if (placement.localRank >= numGpus && !shareGpu && !isAssigned)
    cluster.fail("rank " + std::to_string(placement.rank) + ": " +
                 checkCuda(placement.localRank + 1).getError().message);
  return placement.localRank % numGpus;
}

void runtime::runOnCuda(Cluster &cluster, const LaunchOptions &options,
                        bool shareGpu,
                        const std::function<void(Device &)> &program) {
  cluster.join();
  configureNccl(cluster.getPlacement(), shareGpu);
  Gpu gpu(cluster, selectGpu(cluster, shareGpu));
  CudaDevice device(gpu, options.poisonMemory);
  program(device);
}

//===----------------------------------------------------------------------===//
// What the passes of `buildCudaPipeline` call
//===----------------------------------------------------------------------===//

static CudaDevice &getDevice() {
  return *static_cast<CudaDevice *>(Device::getCurrent());
}

static void launch(const char *ptx, const char *name, int64_t numThreads,
                   const int64_t *words) {
  getDevice().getKernels().launch(ptx, name, numThreads, words);
}

static void multiply(int32_t factorType, int32_t resultType,
                     int32_t accumulates, int64_t batch, int64_t rows,
                     int64_t columns, int64_t depth, void *lhs,
                     int64_t lhsStride, int64_t lhsLeading, int32_t lhsByColumn,
                     void *rhs, int64_t rhsStride, int64_t rhsLeading,
                     int32_t rhsByColumn, void *out, int64_t outStride,
                     int64_t outLeading, int32_t outByColumn) {
  getDevice().getKernels().multiply(
      {static_cast<MwNcclDataType>(factorType),
       static_cast<MwNcclDataType>(resultType),
       accumulates != 0,
       batch,
       rows,
       columns,
       depth,
       {lhs, lhsStride, lhsLeading, lhsByColumn != 0},
       {rhs, rhsStride, rhsLeading, rhsByColumn != 0},
       {out, outStride, outLeading, outByColumn != 0}});
}

static void readElement(void *target, const void *source, size_t size) {
  getDevice().copy(target, source, size);
}

static void *getConstant(const void *data, size_t size) {
  return getDevice().getConstant(data, size);
}

std::vector<Symbol> runtime::getCudaSymbols() {
  return {{"mwgpuLaunch", reinterpret_cast<void *>(launch)},
          {"mwgpuGemm", reinterpret_cast<void *>(multiply)},
          {"mwgpuRead", reinterpret_cast<void *>(readElement)},
          {"mwgpuConstant", reinterpret_cast<void *>(getConstant)}};
}
