//===- Nccl.cpp - A mock of NCCL ------------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Ranks exchange files, and a call returns once the peers' have arrived. So
// ranks that make their calls in different orders wait for each other for ever.
//
//===----------------------------------------------------------------------===//

#include "Gpu.h"
#include "Runtime/Call.h"
#include "TensorIO/Elements.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <nccl.h>
#include <sstream>
#include <unistd.h>

using namespace mock;
using meshwright::runtime::Call;
using meshwright::runtime::CallKind;

struct ncclComm {
  std::string path;
  int rank, size;
  /// By peer.
  std::map<int, int> numSent = {}, numReceived = {};
  int numSplits = 0;
  std::atomic<bool> isAborted = false;

  std::string getFile(int source, int target, int number) const {
    return path + "." + std::to_string(source) + "." + std::to_string(target) +
           "." + std::to_string(number);
  }

  void send(int target, const std::string &data) {
    std::string file = getFile(rank, target, numSent[target]++);
    if (!(std::ofstream(file + ".part") << data << std::flush))
      die("cannot write in MOCK_GPU_FOLDER");
    std::filesystem::rename(file + ".part", file);
  }

  std::string receive(int source) {
    std::string file = getFile(source, rank, numReceived[source]++);
    while (!std::filesystem::exists(file))
      usleep(500);
    std::ostringstream data;
    data << std::ifstream(file).rdbuf();
    std::filesystem::remove(file);
    return data.str();
  }

  std::vector<std::string> gather(const std::string &own) {
    std::vector<std::string> all(size);
    for (int peer = 0; peer < size; ++peer)
      send(peer, own);
    for (int peer = 0; peer < size; ++peer)
      all[peer] = receive(peer);
    return all;
  }
};

//===----------------------------------------------------------------------===//
// Communicators
//===----------------------------------------------------------------------===//

const char *ncclGetErrorString(ncclResult_t status) {
  return status == ncclRemoteError ? "remote error" : "invalid usage";
}

const char *ncclGetLastError(ncclComm_t) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  *id = {};
  std::to_string(getpid()).copy(id->internal, sizeof(id->internal));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id,
                              int rank) {
  log("ncclCommInitRank on " + getVariable("NCCL_SOCKET_IFNAME", "any"));
  *comm = new ncclComm{getVariable("MOCK_GPU_FOLDER") + "/" + id.internal, rank,
                       size};
  // NCCL 2.28 refuses two ranks with one host and one GPU.
  std::string place =
      getVariable("NCCL_HOSTID") + "/" + std::to_string(getCurrentGpu());
  bool isAlone = std::ranges::count((*comm)->gather(place), place) == 1;
  return getCurrentGpu() >= 0 && isAlone ? ncclSuccess : ncclInvalidUsage;
}

/// The end of the last call.
static Clock lastCall;

ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key,
                           ncclComm_t *comm, ncclConfig_t *) {
  if (!getHostClock().covers(lastCall))
    die("splits a communicator with work outstanding");
  std::string path = parent->path + "-" + std::to_string(parent->numSplits++) +
                     "-" + std::to_string(color);
  *comm = new ncclComm{path, 0, 0};
  for (const std::string &text :
       parent->gather(std::to_string(color) + " " + std::to_string(key))) {
    int otherColor = 0, otherKey = 0;
    std::istringstream(text) >> otherColor >> otherKey;
    (*comm)->size += otherColor == color;
    (*comm)->rank += otherColor == color && otherKey < key;
  }
  log("ncclCommSplit of " + std::to_string((*comm)->size));
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *fault) {
  if (comm->isAborted)
    die("polls a communicator that ncclCommAbort has freed");
  *fault =
      lastCall.isStuck && hasFault("network") ? ncclRemoteError : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  log("ncclCommDestroy");
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  log("ncclCommAbort");
  comm->isAborted = true;
  // Long enough for another thread to use it.
  usleep(20000);
  return ncclSuccess;
}

//===----------------------------------------------------------------------===//
// Moving data
//===----------------------------------------------------------------------===//

namespace {
struct Request {
  Call call;
  ncclComm_t comm;
  cudaStream_t stream;
};
} // namespace

static std::vector<Request> group;
static int groupDepth = 0;

static std::string read(Operation &work, const Call &call, size_t numBlocks) {
  size_t size = call.getBlockBytes() * numBlocks;
  const std::byte *data =
      work.read(reinterpret_cast<uint64_t>(call.send), size);
  return size == 0 ? ""
                   : std::string(reinterpret_cast<const char *>(data), size);
}

static void write(Operation &work, const Call &call, const std::string &data) {
  std::ranges::copy(
      std::as_bytes(std::span(data)),
      work.write(reinterpret_cast<uint64_t>(call.recv), data.size()));
}

static void runCollective(Operation &work, const Call &call, ncclComm &comm) {
  size_t block = call.getBlockBytes();
  bool splits =
      call.kind == CallKind::ReduceScatter || call.kind == CallKind::AllToAll;
  bool gives = call.kind != CallKind::Broadcast || call.peer == comm.rank;
  std::string header = call.describe(), result;
  for (const std::string &message : comm.gather(
           header + read(work, call, splits ? comm.size : size_t{gives}))) {
    if (!message.starts_with(header))
      die("the ranks do not agree on " + header);
    std::string part =
        message.substr(header.size() + (splits ? comm.rank * block : 0), block);
    if (!result.empty() && (call.kind == CallKind::AllReduce ||
                            call.kind == CallKind::ReduceScatter))
      combineElements(call.getElementType(), call.getCombiner(),
                      reinterpret_cast<std::byte *>(result.data()),
                      reinterpret_cast<std::byte *>(part.data()), call.count);
    else
      result += part;
  }
  write(work, call, result);
}

static void runGroup() {
  std::vector<Request> requests = std::exchange(group, {});
  // Collectives go first, and then all sends, since the messages of a group
  // progress together.
  for (int phase : {0, 1, 2}) {
    for (const auto &[call, comm, handle] : requests) {
      if (call.isPointToPoint() + (call.kind == CallKind::Recv) != phase)
        continue;
      std::string name(getName(call.kind));
      log(name);
      Operation work(handle, name);
      Clock &clock = reinterpret_cast<Stream *>(handle)->clock;
      if (!clock.covers(lastCall))
        die("calls to NCCL are in no fixed order");
      clock.isStuck |= hasFault("stall") || hasFault("network");
      lastCall = clock;
      if (clock.isStuck)
        continue;
      if (call.kind == CallKind::Send)
        comm->send(call.peer, read(work, call, 1));
      else if (call.kind == CallKind::Recv)
        write(work, call, comm->receive(call.peer));
      else
        runCollective(work, call, *comm);
    }
  }
}

static ncclResult_t enqueue(const Call &call, ncclComm_t comm,
                            cudaStream_t stream) {
  if (call.count != 0 || call.isPointToPoint())
    group.push_back({call, comm, stream});
  if (groupDepth == 0)
    runGroup();
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++groupDepth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (groupDepth == 0)
    return ncclInvalidUsage;
  if (--groupDepth == 0)
    runGroup();
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count,
                           ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return enqueue({CallKind::AllReduce, send, recv, count, type, op}, comm,
                 stream);
}

ncclResult_t ncclReduceScatter(const void *send, void *recv, size_t count,
                               ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return enqueue({CallKind::ReduceScatter, send, recv, count, type, op}, comm,
                 stream);
}

ncclResult_t ncclAllGather(const void *send, void *recv, size_t count,
                           ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return enqueue({CallKind::AllGather, send, recv, count, type}, comm, stream);
}

ncclResult_t ncclAlltoAll(const void *send, void *recv, size_t count,
                          ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream) {
  return enqueue({CallKind::AllToAll, send, recv, count, type}, comm, stream);
}

ncclResult_t ncclBroadcast(const void *send, void *recv, size_t count,
                           ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  return enqueue({CallKind::Broadcast, send, recv, count, type, ncclSum, root},
                 comm, stream);
}

ncclResult_t ncclSend(const void *send, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t comm, cudaStream_t stream) {
  return enqueue({CallKind::Send, send, nullptr, count, type, ncclSum, peer},
                 comm, stream);
}

ncclResult_t ncclRecv(void *recv, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return enqueue({CallKind::Recv, nullptr, recv, count, type, ncclSum, peer},
                 comm, stream);
}
