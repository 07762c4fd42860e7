//===- EntryPoints.cpp - What compiled code calls -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each function forwards to the calling thread's device. Those of the C runtime
// then leave the program if the run has failed; NCCL's return a status instead.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Device.h"
#include "meshwright-c/Commands.h"
#include "meshwright/Runtime/HostNccl.h"

using namespace meshwright;
using namespace meshwright::runtime;

//===----------------------------------------------------------------------===//
// The C runtime
//===----------------------------------------------------------------------===//

static Device &getDevice() {
  Device *device = Device::getCurrent();
  assert(device && "the runtime is called outside a run");
  return *device;
}

/// Leaves the program if the run has failed, on this device or another.
static void unwindIfFailed() {
  if (getDevice().hasFailed())
    getDevice().unwind();
}

int64_t mwrtPosition(const MwrtMesh *mesh) {
  int64_t position = getDevice().getPosition(*mesh);
  unwindIfFailed();
  return position;
}

MwNcclComm mwrtCommunicator(const MwrtMesh *mesh, const MwrtAxis *axes,
                            int64_t numAxes) {
  MwNcclComm comm =
      getDevice().getCommunicator(*mesh, std::span(axes, numAxes));
  unwindIfFailed();
  return comm;
}

MwNcclStream mwrtStream() { return getDevice().getStream(); }

void mwrtSetSite(const char *site) { getDevice().setSite(site); }

void mwrtCheck(int status) {
  getDevice().check(status);
  unwindIfFailed();
}

void mwrtWait(MwNcclStream stream) {
  getDevice().wait(stream);
  unwindIfFailed();
}

int64_t mwrtRecord(MwNcclStream stream) {
  int64_t ticket = getDevice().record(stream);
  unwindIfFailed();
  return ticket;
}

void mwrtWaitFor(MwNcclStream stream, int64_t ticket) {
  getDevice().wait(stream, ticket);
  unwindIfFailed();
}

void mwrtHostAllGather(const void *send, void *recv, size_t size,
                       MwNcclComm comm) {
  getDevice().hostAllGather({static_cast<const std::byte *>(send), size},
                            static_cast<std::byte *>(recv), comm);
  unwindIfFailed();
}

void mwrtFail(const char *message) {
  getDevice().fail(message);
  getDevice().unwind();
}

void *mwrtAllocate(size_t size) {
  void *pointer = getDevice().allocate(size);
  unwindIfFailed();
  return pointer;
}

void mwrtFree(void *pointer) {
  getDevice().deallocate(pointer);
  unwindIfFailed();
}

//===----------------------------------------------------------------------===//
// NCCL
//===----------------------------------------------------------------------===//

static int enqueue(const Call &call, MwNcclComm comm, MwNcclStream stream) {
  Device *device = Device::getCurrent();
  return device ? device->enqueue(call, comm, stream) : MwNcclInvalidUsage;
}

int host::allReduce(const void *send, void *recv, size_t count, int type,
                    int op, MwNcclComm comm, MwNcclStream stream) {
  return enqueue({CallKind::AllReduce, send, recv, count, type, op}, comm,
                 stream);
}

int host::allGather(const void *send, void *recv, size_t count, int type,
                    MwNcclComm comm, MwNcclStream stream) {
  return enqueue({CallKind::AllGather, send, recv, count, type}, comm, stream);
}

int host::reduceScatter(const void *send, void *recv, size_t count, int type,
                        int op, MwNcclComm comm, MwNcclStream stream) {
  return enqueue({CallKind::ReduceScatter, send, recv, count, type, op}, comm,
                 stream);
}

int host::broadcast(const void *send, void *recv, size_t count, int type,
                    int root, MwNcclComm comm, MwNcclStream stream) {
  return enqueue({.kind = CallKind::Broadcast,
                  .send = send,
                  .recv = recv,
                  .count = count,
                  .type = type,
                  .peer = root},
                 comm, stream);
}

int host::allToAll(const void *send, void *recv, size_t count, int type,
                   MwNcclComm comm, MwNcclStream stream) {
  return enqueue({CallKind::AllToAll, send, recv, count, type}, comm, stream);
}

int host::send(const void *send, size_t count, int type, int peer,
               MwNcclComm comm, MwNcclStream stream) {
  return enqueue({.kind = CallKind::Send,
                  .send = send,
                  .count = count,
                  .type = type,
                  .peer = peer},
                 comm, stream);
}

int host::recv(void *recv, size_t count, int type, int peer, MwNcclComm comm,
               MwNcclStream stream) {
  return enqueue({.kind = CallKind::Recv,
                  .recv = recv,
                  .count = count,
                  .type = type,
                  .peer = peer},
                 comm, stream);
}

int host::groupStart() {
  Device *device = Device::getCurrent();
  return device ? device->startGroup() : MwNcclInvalidUsage;
}

int host::groupEnd() {
  Device *device = Device::getCurrent();
  return device ? device->endGroup() : MwNcclInvalidUsage;
}

//===----------------------------------------------------------------------===//
// Symbols
//===----------------------------------------------------------------------===//

template <typename Fn>
static Symbol makeSymbol(const char *name, Fn *function) {
  return {name, reinterpret_cast<void *>(function)};
}

std::span<const Symbol> runtime::getThreadsSymbols() {
  static const Symbol symbols[] = {
      makeSymbol("mwrtPosition", mwrtPosition),
      makeSymbol("mwrtCommunicator", mwrtCommunicator),
      makeSymbol("mwrtStream", mwrtStream),
      makeSymbol("mwrtSetSite", mwrtSetSite),
      makeSymbol("mwrtCheck", mwrtCheck),
      makeSymbol("mwrtWait", mwrtWait),
      makeSymbol("mwrtRecord", mwrtRecord),
      makeSymbol("mwrtWaitFor", mwrtWaitFor),
      makeSymbol("mwrtHostAllGather", mwrtHostAllGather),
      makeSymbol<void(const char *)>("mwrtFail", mwrtFail),
      makeSymbol("mwrtGetCommands", mwrtGetCommands),
      makeSymbol("mwrtAllocate", mwrtAllocate),
      makeSymbol("mwrtFree", mwrtFree),
      makeSymbol("_mlir_memref_to_llvm_alloc", mwrtAllocate),
      makeSymbol("_mlir_memref_to_llvm_free", mwrtFree),
      makeSymbol("ncclAllReduce", host::allReduce),
      makeSymbol("ncclAllGather", host::allGather),
      makeSymbol("ncclReduceScatter", host::reduceScatter),
      makeSymbol("ncclBroadcast", host::broadcast),
      makeSymbol("ncclAlltoAll", host::allToAll),
      makeSymbol("ncclSend", host::send),
      makeSymbol("ncclRecv", host::recv),
      makeSymbol("ncclGroupStart", host::groupStart),
      makeSymbol("ncclGroupEnd", host::groupEnd),
  };
  return symbols;
}
