//===- CudaDevice.cpp - A rank on a GPU -----------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Cuda/CudaDevice.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::runtime;
using namespace std::chrono_literals;

/// The host is at most two batches ahead of the GPU, whose queue holds about a
/// thousand entries. A call to cuBLAS may take several.
static constexpr int maxBatchSize = 128;

//===----------------------------------------------------------------------===//
// Communicators
//===----------------------------------------------------------------------===//

CudaDevice::CudaDevice(const Gpu &gpu, bool poisonMemory)
    : Device(gpu.cluster.getPlacement().rank, gpu.cluster.getPlacement().size,
             "rank"),
      gpu(gpu), poisonMemory(poisonMemory), allocator(gpu), kernels(gpu) {
  ncclUniqueId id{};
  if (getId() == 0)
    gpu.require("ncclGetUniqueId", gpu.api.ncclGetUniqueId(&id));
  Result<Message> shared =
      broadcast(makeMessage<ncclUniqueId>({&id, 1}), "starting NCCL");
  id = readMessage<ncclUniqueId>(*shared).front();

  gpu.cluster.beginWait("in ncclCommInitRank");
  ncclComm_t world = nullptr;
  gpu.require("ncclCommInitRank", gpu.api.ncclCommInitRank(
                                      &world, static_cast<int>(getNumDevices()),
                                      id, static_cast<int>(getId())));
  addCommunicator(world);
  gpu.cluster.endWait();
}

CudaDevice::~CudaDevice() {
  synchronize();
  gpu.cluster.onFailure({});
  gpu.cluster.beginWait("returned");
  for (; !communicators.empty(); communicators.pop_back())
    gpu.require("ncclCommDestroy",
                gpu.api.ncclCommDestroy(communicators.back()));
}

void CudaDevice::addCommunicator(ncclComm_t comm) {
  communicators.push_back(comm);
  // NCCL's kernels would otherwise spin for peers that have gone.
  gpu.cluster.onFailure([abort = gpu.api.ncclCommAbort, all = communicators] {
    std::for_each(all.rbegin(), all.rend(), abort);
  });
}

void CudaDevice::split(const SplitRequest &request, Communicator &comm) {
  // NCCL needs the parent idle, and the program has waited only on the stream.
  synchronize();
  gpu.cluster.beginWait("in " + request.describe());
  ncclComm_t part = nullptr;
  gpu.require("ncclCommSplit",
              gpu.api.ncclCommSplit(communicators.front(),
                                    static_cast<int>(comm.members.front()),
                                    comm.rank, &part, /*config=*/nullptr));
  addCommunicator(part);
  comm.native = part;
  gpu.cluster.endWait();
}

//===----------------------------------------------------------------------===//
// Joining the streams
//===----------------------------------------------------------------------===//

void CudaDevice::submit(std::vector<Step> steps) {
  makeRoom();
  Transfer transfer;
  for (const Step &step : steps) {
    unawaited.push_back(step.front());
    transfer.calls.insert(transfer.calls.end(), step.begin(), step.end());
  }
  transfer.ticket = numAwaited + std::ssize(unawaited);
  gpu.order(gpu.record(gpu.compute), gpu.communication);
  if (hasTimeline())
    transfer.start = gpu.record(gpu.communication, /*isTimed=*/true);
  transfers.push_back(std::move(transfer));
  // NCCL may block the host while it connects to peers.
  watch();
}

void CudaDevice::check(int status) {
  if (status != MwNcclSuccess)
    gpu.fail("an NCCL call" + describeSite(getSite()) +
             " failed: " + gpu.api.describe(static_cast<ncclResult_t>(status)));
  if (transfers.empty() || transfers.back().end)
    return;
  Transfer &transfer = transfers.back();
  transfer.end = gpu.record(gpu.communication, hasTimeline());
  if (transfer.start)
    pendingSpans.push_back({{Span::Track::Communication,
                             std::string(getName(transfer.calls.front().kind)),
                             describe(transfer.calls), 0, 0},
                            transfer.start,
                            transfer.end});
}

void CudaDevice::await(int64_t end) {
  endComputeSpan();
  // One that is no longer listed is known to be complete.
  auto transfer = std::ranges::find(transfers, end, &Transfer::ticket);
  if (transfer != transfers.end())
    gpu.order(transfer->end, gpu.compute);
  unawaited.erase(unawaited.begin(), unawaited.begin() + (end - numAwaited));
  numAwaited = end;
  begin();
}

//===----------------------------------------------------------------------===//
// Waiting on the host
//===----------------------------------------------------------------------===//

void CudaDevice::watch() {
  // After a fault of the network, nothing else would end a wait early. A run
  // that fails frees the communicators on another thread.
  for (ncclComm_t comm : communicators) {
    ncclResult_t status = ncclSuccess, fault = ncclSuccess;
    gpu.cluster.runUnlessFailing(
        [&] { status = gpu.api.ncclCommGetAsyncError(comm, &fault); });
    gpu.require("ncclCommGetAsyncError", status);
    if (fault != ncclInProgress)
      gpu.require("NCCL", fault);
  }

  const char *lastSite = nullptr;
  for (; !transfers.empty() && transfers.front().end &&
         gpu.isComplete(transfers.front().end);
       transfers.pop_front())
    lastSite = transfers.front().calls.front().site;

  if (watched && (transfers.empty() || transfers.front().ticket != watched)) {
    watched.reset();
    gpu.cluster.endWait(lastSite);
  }
  if (!watched && !transfers.empty()) {
    watched = transfers.front().ticket;
    gpu.cluster.beginWait("in " + describe(transfers.front().calls));
  }
}

void CudaDevice::waitFor(const Event &event) {
  auto start = std::chrono::steady_clock::now();
  bool waitsForKernels = false;
  while (!gpu.isComplete(event)) {
    watch();
    if (!watched && !std::exchange(waitsForKernels, true))
      gpu.cluster.beginWait("waiting for its kernels");
    // A sleep would be most of a short wait.
    if (std::chrono::steady_clock::now() - start > 5ms)
      std::this_thread::sleep_for(50us);
  }
  if (waitsForKernels)
    gpu.cluster.endWait();
  watch();
}

void CudaDevice::makeRoom() {
  watch();
  if (++batchSize < maxBatchSize)
    return;
  batchSize = 0;
  if (Event earlier = std::exchange(batchEnd, gpu.record(gpu.compute)))
    waitFor(earlier);
}

void CudaDevice::synchronize() {
  waitFor(gpu.record(gpu.compute));
  if (std::optional<std::string> fault = kernels.findFault())
    fail(*fault);
}

Result<Message> CudaDevice::receive(int64_t source,
                                    const std::string &activity) {
  Message message = gpu.cluster.receive(source, activity);
  // That wait has replaced the deadline.
  watched.reset();
  watch();
  return message;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

void *CudaDevice::reserve(size_t size) {
  countAllocation(size);
  if (void *pointer = allocator.allocate(size))
    return pointer;
  synchronize();
  allocator.trim();
  void *pointer = allocator.allocate(size);
  if (!pointer)
    fail("out of memory: cannot allocate " + std::to_string(size) +
         " bytes on the GPU");
  return pointer;
}

void *CudaDevice::allocate(size_t size) {
  void *pointer = reserve(size);
  if (poisonMemory && size != 0) {
    makeRoom();
    gpu.require("cuMemsetD8Async",
                gpu.api.cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(pointer),
                                        0xFF, size, gpu.compute));
  }
  return pointer;
}

void CudaDevice::deallocate(void *pointer) {
  if (!pointer)
    return;
  std::optional<size_t> size = allocator.deallocate(pointer);
  if (!size)
    return fail("frees memory that it does not hold");
  countDeallocation(*size);
}

void *CudaDevice::adopt(HostTensor tensor) {
  std::span<const std::byte> bytes = tensor.getBytes();
  void *pointer = reserve(bytes.size());
  copy(pointer, bytes.data(), bytes.size());
  return pointer;
}

void *CudaDevice::getConstant(const void *data, size_t size) {
  // A constant without elements may share its address with another.
  if (size == 0)
    return nullptr;
  void *&pointer = constants[data];
  if (!pointer) {
    pointer = reserve(size);
    copy(pointer, data, size);
  }
  return pointer;
}

void CudaDevice::copy(void *target, const void *source, size_t size) {
  if (size == 0)
    return;
  if (allocator.holds(target) && allocator.holds(source)) {
    makeRoom();
    return gpu.enqueueCopy(target, source, size);
  }
  // The driver would wait for the stream too, but without polling NCCL.
  synchronize();
  gpu.copyNow(target, source, size);
}

//===----------------------------------------------------------------------===//
// The timeline
//===----------------------------------------------------------------------===//

void CudaDevice::startTimeline() {
  synchronize();
  Device::startTimeline();
  timelineStart = gpu.record(gpu.compute, /*isTimed=*/true);
}

void CudaDevice::begin() {
  if (hasTimeline())
    computeStart = gpu.record(gpu.compute, /*isTimed=*/true);
}

void CudaDevice::endComputeSpan() {
  if (computeStart)
    pendingSpans.push_back({{Span::Track::Compute, "compute", "", 0, 0},
                            std::exchange(computeStart, {}),
                            gpu.record(gpu.compute, /*isTimed=*/true)});
}

void CudaDevice::finish() {
  endComputeSpan();
  synchronize();
  auto getMicroseconds = [&](const Event &event) {
    float milliseconds = 0;
    gpu.require("cuEventElapsedTime",
                gpu.api.cuEventElapsedTime(&milliseconds, timelineStart.get(),
                                           event.get()));
    return milliseconds * 1e3;
  };
  for (auto &[span, start, end] : std::exchange(pendingSpans, {})) {
    span.begin = getMicroseconds(start);
    span.end = getMicroseconds(end);
    timeline.push_back(std::move(span));
  }
}
