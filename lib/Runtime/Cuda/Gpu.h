//===- Gpu.h - One rank's GPU -----------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_CUDA_GPU_H
#define MESHWRIGHT_LIB_RUNTIME_CUDA_GPU_H

#include "Runtime/Cuda/CudaApi.h"
#include "Runtime/Process/Cluster.h"

namespace meshwright::runtime {

using Event = std::shared_ptr<CUevent_st>;

/// The context and the two streams of a rank. They last as long as the process.
class Gpu {
public:
  /// Makes GPU `ordinal` the calling thread's.
  Gpu(Cluster &cluster, int ordinal) : api(*CudaApi::get()), cluster(cluster) {
    CUdevice device = 0;
    CUcontext context = nullptr;
    require("cuDeviceGet", api.cuDeviceGet(&device, ordinal));
    // NCCL and cuBLAS work in the primary context.
    require("cuDevicePrimaryCtxRetain",
            api.cuDevicePrimaryCtxRetain(&context, device));
    require("cuCtxSetCurrent", api.cuCtxSetCurrent(context));
    for (CUstream *stream : {&compute, &communication})
      require("cuStreamCreate",
              api.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING));
  }

  /// Ends the run. The report keeps what the rank was waiting for.
  [[noreturn]] void fail(const std::string &message) const {
    cluster.fail("rank " + std::to_string(cluster.getPlacement().rank) + ": " +
                     message,
                 /*keepsActivity=*/true);
  }

  /// Ends the run unless `status`, of any of the three libraries, is success.
  template <typename Code>
  void require(const char *function, Code status) const {
    if (status != Code{})
      fail(std::string(function) + " failed: " + api.describe(status));
  }

  /// An event after all that `stream` has been given.
  Event record(CUstream stream, bool isTimed = false) const {
    CUevent event = nullptr;
    require("cuEventCreate",
            api.cuEventCreate(&event, isTimed ? CU_EVENT_DEFAULT
                                              : CU_EVENT_DISABLE_TIMING));
    require("cuEventRecord", api.cuEventRecord(event, stream));
    return {event, api.cuEventDestroy};
  }

  /// Makes later work on `stream` wait for `event`. The host goes on.
  void order(const Event &event, CUstream stream) const {
    require("cuStreamWaitEvent", api.cuStreamWaitEvent(stream, event.get(), 0));
  }

  bool isComplete(const Event &event) const {
    CUresult status = api.cuEventQuery(event.get());
    if (status != CUDA_ERROR_NOT_READY)
      require("work on the GPU", status);
    return status == CUDA_SUCCESS;
  }

  /// Copies on the compute stream. The driver tells the host's addresses from
  /// the GPU's.
  void enqueueCopy(void *target, const void *source, size_t size) const {
    require("cuMemcpyAsync",
            api.cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(target),
                              reinterpret_cast<CUdeviceptr>(source), size,
                              compute));
  }

  /// Copies and waits without a deadline, so the stream must be idle.
  void copyNow(void *target, const void *source, size_t size) const {
    enqueueCopy(target, source, size);
    require("cuStreamSynchronize", api.cuStreamSynchronize(compute));
  }

  const CudaApi &api;
  Cluster &cluster;
  CUstream compute = nullptr, communication = nullptr;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_CUDA_GPU_H
