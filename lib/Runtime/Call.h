//===- Call.h - One NCCL data call, and NCCL's rules for it -----*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Nothing here depends on how data moves, so every back end shares it.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_CALL_H
#define MESHWRIGHT_LIB_RUNTIME_CALL_H

#include "meshwright-c/Nccl.h"
#include "meshwright/Runtime/HostTensor.h"

namespace meshwright::runtime {

enum class CallKind : uint8_t {
  AllReduce,
  AllGather,
  ReduceScatter,
  Broadcast,
  AllToAll,
  Send,
  Recv
};

constexpr size_t numCallKinds = static_cast<size_t>(CallKind::Recv) + 1;

/// NCCL's name for the entry point.
std::string_view getName(CallKind kind);

/// One rank's view of a communicator.
struct Communicator {
  int rank = 0;
  int size = 1;
  /// Device ids by rank.
  std::vector<int64_t> members;
  /// The back end's own object.
  void *native = nullptr;
};

/// The arguments of a call. Those that its kind lacks keep their defaults.
struct Call {
  CallKind kind;
  const void *send = nullptr;
  void *recv = nullptr;
  size_t count = 0;
  int type = MwNcclInt8;
  int op = MwNcclSum;
  /// The root of a broadcast, or the peer of a send or receive.
  int peer = 0;
  const Communicator *comm = nullptr;
  const char *site = nullptr;

  const std::byte *getSource(size_t offset) const {
    return static_cast<const std::byte *>(send) + offset;
  }
  std::byte *getTarget(size_t offset) const {
    return static_cast<std::byte *>(recv) + offset;
  }

  bool isPointToPoint() const {
    return kind == CallKind::Send || kind == CallKind::Recv;
  }

  /// Checks the arguments and how the two buffers alias. Only `describe` may be
  /// used on a call that fails this.
  Status verify() const;

  ElementType getElementType() const;
  Combiner getCombiner() const;
  /// The size of `count` elements.
  size_t getBlockBytes() const {
    return count * getByteWidth(getElementType());
  }

  /// This rank's share of the traffic, as `RunStatistics` defines it.
  double getBytesSent() const;

  /// Whether the call reads or writes any of `memory`.
  bool touches(std::span<const std::byte> memory) const;

  /// Whether `other` is the same collective, or the other end of this message.
  bool agreesWith(const Call &other) const;

  /// For example `ncclAllReduce(count=4, type=f32, op=sum) from SITE`. It is
  /// equal for calls that agree and have one kind and site.
  std::string describe() const;
};

/// ` from SITE`, or nothing for null.
std::string describeSite(const char *site);

/// Checks calls that run concurrently: none may write what another uses, and
/// each message to self needs both its ends.
Status verifyGroup(std::span<const Call> calls);

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_CALL_H
