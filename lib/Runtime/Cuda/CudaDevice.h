//===- CudaDevice.h - A rank on a GPU ---------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The host runs ahead of the GPU. A program calls NCCL itself, between a call
// to `Device::enqueue` and one to `check`. The first makes the communication
// stream wait for the compute stream, and the second records an event, for
// which the compute stream waits where the program needs the data.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_CUDA_CUDADEVICE_H
#define MESHWRIGHT_LIB_RUNTIME_CUDA_CUDADEVICE_H

#include "Runtime/Cuda/Allocator.h"
#include "Runtime/Cuda/Kernels.h"

namespace meshwright::runtime {

class CudaDevice final : public Device {
public:
  /// Creates the communicator of all ranks, so all must call it.
  CudaDevice(const Gpu &gpu, bool poisonMemory);
  ~CudaDevice() override;

  void failRun(const std::string &message) override {
    gpu.cluster.fail(message);
  }
  MwNcclStream getStream() override { return gpu.communication; }
  void check(int status) override;

  void *allocate(size_t size) override;
  void deallocate(void *pointer) override;
  void *adopt(HostTensor tensor) override;
  void copy(void *target, const void *source, size_t size) override;
  /// The GPU's copy of a program's constant, which is made once.
  void *getConstant(const void *data, size_t size);

  void post(int64_t target, Message message) override {
    gpu.cluster.post(target, std::move(message));
  }
  Result<Message> receive(int64_t source, const std::string &activity) override;

  /// For starting one kernel.
  Kernels &getKernels() {
    makeRoom();
    return kernels;
  }

  void startTimeline() override;

private:
  /// The calls of one group, until the GPU has completed them.
  struct Transfer {
    Step calls;
    /// The ticket that covers them.
    int64_t ticket;
    /// `end` is null until NCCL has them. Only a timeline needs `start`.
    Event start, end;
  };

  /// A span whose times the GPU has yet to tell.
  struct PendingSpan {
    Span span;
    Event start, end;
  };

  void split(const SplitRequest &request, Communicator &comm) override;
  MwNcclComm getHandle(Communicator &comm) override { return comm.native; }
  void submit(std::vector<Step> steps) override;
  void await(int64_t end) override;
  std::string describeUnawaited() const override {
    return unawaited.front().describe();
  }
  void begin() override;
  void finish() override;

  /// Memory that is not counted as the program's.
  void *reserve(size_t size);
  void addCommunicator(ncclComm_t comm);
  void endComputeSpan();

  /// Polls NCCL's asynchronous errors, drops the transfers that are complete,
  /// and gives the oldest other one the deadline.
  void watch();
  /// Waits on the host for an event of the compute stream.
  void waitFor(const Event &event);
  /// Comes before each piece of work, and keeps the GPU's queue from filling:
  /// the driver would then block, and nothing would poll.
  void makeRoom();
  /// Waits for the compute stream, and for all that it waits for.
  void synchronize();

  const Gpu &gpu;
  bool poisonMemory;
  Allocator allocator;
  Kernels kernels;
  /// In the order of creation. The first has all ranks.
  std::vector<ncclComm_t> communicators;
  std::map<const void *, void *> constants;

  std::deque<Transfer> transfers;
  /// The first call of each step that the program has not waited for.
  std::deque<Call> unawaited;
  /// The ticket of the transfer that has the deadline.
  std::optional<int64_t> watched;

  /// The end of the last full batch of work, and the size of the next so far.
  Event batchEnd;
  int batchSize = 0;

  Event timelineStart, computeStart;
  std::vector<PendingSpan> pendingSpans;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_CUDA_CUDADEVICE_H
