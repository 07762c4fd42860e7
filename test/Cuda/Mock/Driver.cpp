//===- Driver.cpp - A mock of the CUDA driver -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ptx.h"

#include <bit>
#include <chrono>
#include <cstring>
#include <cuda.h>
#include <optional>
#include <unistd.h>

using namespace mock;

static int countGpus() { return std::stoi(getVariable("MOCK_GPU_COUNT", "8")); }

static void requireContext() {
  if (getCurrentGpu() < 0)
    die("no context is current");
}

CUresult cuInit(unsigned) {
  return countGpus() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult, const char **text) {
  *text = "mock error";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = countGpus();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return ordinal < countGpus() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

struct CUctx_st {
  CUdevice device;
};

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  static CUctx_st primary{device};
  *context = &primary;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  getCurrentGpu() = context->device;
  log("GPU " + std::to_string(context->device));
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Streams and events
//===----------------------------------------------------------------------===//

static Stream &getStream(CUstream stream) {
  return *reinterpret_cast<Stream *>(stream);
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  requireContext();
  *stream = reinterpret_cast<CUstream>(createStream());
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  while (getStream(stream).clock.isStuck)
    pause();
  getHostClock().join(getStream(stream).clock);
  return CUDA_SUCCESS;
}

struct CUevent_st {
  bool isTimed;
  std::optional<Clock> clock = {};
  std::chrono::steady_clock::time_point time = {};
  /// What had been enqueued at the last query, and how often since.
  Clock polledAt = {};
  int numPolls = 0;
};

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  requireContext();
  *event = new CUevent_st{(flags & CU_EVENT_DISABLE_TIMING) == 0};
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  Operation marker(stream, "an event");
  event->clock = getStream(stream).clock;
  event->time = std::chrono::steady_clock::now();
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned) {
  if (!event || !event->clock)
    die("waits for an event that was never recorded");
  Stream &stream = getStream(handle);
  if (!hasFault("unordered-" + std::to_string(stream.id)))
    stream.clock.join(*event->clock);
  return CUDA_SUCCESS;
}

/// The GPU lags as far as it can: work ends only once the host spins for it.
CUresult cuEventQuery(CUevent event) {
  if (!event->clock)
    die("asks for an event that was never recorded");
  if (!event->polledAt.covers(getEnqueued()))
    event->numPolls = 0;
  event->polledAt = getEnqueued();
  if (!event->clock->isStuck && ++event->numPolls > 3)
    getHostClock().join(*event->clock);
  return getHostClock().covers(*event->clock) ? CUDA_SUCCESS
                                              : CUDA_ERROR_NOT_READY;
}

// Only the first version, as in drivers before CUDA 12.8.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start,
                                       CUevent end) {
  for (CUevent event : {start, end}) {
    if (!event->isTimed || !event->clock)
      return CUDA_ERROR_INVALID_HANDLE;
    if (!getHostClock().covers(*event->clock))
      return CUDA_ERROR_NOT_READY;
  }
  *milliseconds =
      std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  requireContext();
  if (size == 0)
    return CUDA_ERROR_INVALID_VALUE;
  *address = hasRoom(size) ? allocate(size) : 0;
  log(*address ? "cuMemAlloc" : "out of memory");
  return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  log("cuMemFree");
  deallocate(address);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size,
                       CUstream stream) {
  if (!isGpuAddress(target) && !isGpuAddress(source))
    die("copies from the host to the host");
  Operation copy(stream, "a copy");
  std::memmove(isGpuAddress(target) ? copy.write(target, size)
                                    : std::bit_cast<std::byte *>(target),
               isGpuAddress(source) ? copy.read(source, size)
                                    : std::bit_cast<const std::byte *>(source),
               size);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t size,
                         CUstream stream) {
  std::memset(Operation(stream, "a memset").write(target, size), value, size);
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

CUresult cuModuleLoadData(CUmodule *module, const void *ptx) {
  requireContext();
  static std::deque<Module> modules;
  parse(static_cast<const char *>(ptx), modules.emplace_back());
  *module = reinterpret_cast<CUmodule>(&modules.back());
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  Function &found = reinterpret_cast<Module *>(module)->functions[name];
  *function = reinterpret_cast<CUfunction>(&found);
  return found.isKernel ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module,
                           const char *name) {
  Variable global = reinterpret_cast<Module *>(module)->globals[name];
  *address = global.address;
  *size = global.size;
  return global.address ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocksY,
                        unsigned blocksZ, unsigned threads, unsigned threadsY,
                        unsigned threadsZ, unsigned, CUstream stream,
                        void **parameters, void **) {
  if (blocks == 0 || threads == 0 || threads > 1024)
    return CUDA_ERROR_INVALID_VALUE;
  if (blocksY * blocksZ * threadsY * threadsZ != 1)
    die("only grids of one dimension are modelled");
  log("cuLaunchKernel");
  Operation kernel(stream, "a kernel");
  uint64_t steps = launch(*reinterpret_cast<Function *>(function), blocks,
                          threads, parameters, kernel);
  log("instructions in the longest thread: " + std::to_string(steps));
  return CUDA_SUCCESS;
}
