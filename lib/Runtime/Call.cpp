//===- Call.cpp - One NCCL data call, and NCCL's rules for it -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Call.h"

#include <algorithm>
#include <array>
#include <map>

using namespace meshwright;
using namespace meshwright::runtime;

/// By `MwNcclDataType`.
static constexpr std::array elementTypes = {
    ElementType::I8,  ElementType::U8,  ElementType::I32, ElementType::U32,
    ElementType::I64, ElementType::U64, ElementType::F16, ElementType::F32,
    ElementType::F64, ElementType::BF16};
/// By `MwNcclRedOp`.
static constexpr std::array opNames = {"sum", "prod", "max", "min"};

static bool isKnownType(int type) {
  return type >= 0 && type < std::ssize(elementTypes);
}
static bool isKnownOp(int op) { return op >= 0 && op < std::ssize(opNames); }

std::string_view runtime::getName(CallKind kind) {
  static constexpr std::array names = {
      "ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclBroadcast",
      "ncclAlltoAll",  "ncclSend",      "ncclRecv"};
  return names[static_cast<size_t>(kind)];
}

ElementType Call::getElementType() const { return elementTypes[type]; }

Combiner Call::getCombiner() const {
  if (op == MwNcclSum || op == MwNcclProd)
    return op == MwNcclSum ? Combiner::Sum : Combiner::Product;
  bool isMax = op == MwNcclMax;
  if (isFloat(getElementType()))
    return isMax ? Combiner::MaxNum : Combiner::MinNum;
  if (type == MwNcclUint8 || type == MwNcclUint32 || type == MwNcclUint64)
    return isMax ? Combiner::UnsignedMax : Combiner::UnsignedMin;
  return isMax ? Combiner::Max : Combiner::Min;
}

double Call::getBytesSent() const {
  auto block = static_cast<double>(getBlockBytes());
  double others = comm->size - 1;
  switch (kind) {
  case CallKind::AllReduce:
    return 2 * block * others / comm->size;
  case CallKind::AllGather:
  case CallKind::ReduceScatter:
  case CallKind::AllToAll:
    return block * others;
  case CallKind::Broadcast:
    return comm->size == 1 ? 0 : block;
  case CallKind::Send:
    return peer == comm->rank ? 0 : block;
  case CallKind::Recv:
    return 0;
  }
  __builtin_unreachable();
}

bool Call::agreesWith(const Call &other) const {
  if (count != other.count || type != other.type)
    return false;
  return isPointToPoint() ||
         (kind == other.kind && op == other.op && peer == other.peer);
}

std::string runtime::describeSite(const char *site) {
  return site ? std::string(" from ") + site : "";
}

std::string Call::describe() const {
  std::string text(getName(kind));
  text += "(count=" + std::to_string(count) + ", type=";
  text += isKnownType(type) ? std::string(getName(getElementType()))
                            : std::to_string(type);
  if (kind == CallKind::AllReduce || kind == CallKind::ReduceScatter)
    text += ", op=" + (isKnownOp(op) ? opNames[op] : std::to_string(op));
  if (kind == CallKind::Broadcast)
    text += ", root=" + std::to_string(peer);
  return text + ")" + describeSite(site);
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

namespace {
/// Addresses as integers, since they may belong to different objects.
struct Range {
  Range(const void *data, size_t size)
      : begin(reinterpret_cast<uintptr_t>(data)), end(begin + size) {}

  bool empty() const { return begin == end; }
  bool overlaps(Range other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }

  uintptr_t begin, end;
};

struct Access {
  Range range;
  bool isWrite;
  const Call *call;
};
} // namespace

static Range getReadRange(const Call &call) {
  if (call.kind == CallKind::Recv ||
      (call.kind == CallKind::Broadcast && call.peer != call.comm->rank))
    return {nullptr, 0};
  bool perRank =
      call.kind == CallKind::ReduceScatter || call.kind == CallKind::AllToAll;
  return {call.send, call.getBlockBytes() * (perRank ? call.comm->size : 1)};
}

static Range getWriteRange(const Call &call) {
  if (call.kind == CallKind::Send)
    return {nullptr, 0};
  bool perRank =
      call.kind == CallKind::AllGather || call.kind == CallKind::AllToAll;
  return {call.recv, call.getBlockBytes() * (perRank ? call.comm->size : 1)};
}

/// Whether the buffers alias in the one way that NCCL defines for the call.
static bool isInPlace(const Call &call) {
  uintptr_t send = getReadRange(call).begin, recv = getWriteRange(call).begin;
  size_t ownOffset = call.comm->rank * call.getBlockBytes();
  switch (call.kind) {
  case CallKind::AllReduce:
  case CallKind::Broadcast:
    return send == recv;
  case CallKind::AllGather:
    return send == recv + ownOffset;
  case CallKind::ReduceScatter:
    return recv == send + ownOffset;
  default:
    return false;
  }
}

bool Call::touches(std::span<const std::byte> memory) const {
  Range range(memory.data(), memory.size());
  return getReadRange(*this).overlaps(range) ||
         getWriteRange(*this).overlaps(range);
}

Status Call::verify() const {
  if (!isKnownType(type))
    return Error{"the data type is not supported"};
  if (!isKnownOp(op))
    return Error{"the reduction is not supported"};
  if (peer < 0 || peer >= comm->size)
    return Error{"there is no rank " + std::to_string(peer) +
                 " in a communicator of " + std::to_string(comm->size)};
  if (count > PTRDIFF_MAX / getByteWidth(getElementType()) / comm->size)
    return Error{"the size of the buffers overflows"};
  Range read = getReadRange(*this), write = getWriteRange(*this);
  if ((!read.empty() && !send) || (!write.empty() && !recv))
    return Error{"a buffer is null"};
  if (read.overlaps(write) && !isInPlace(*this))
    return Error{"the buffers overlap in a way that NCCL does not define"};
  return ok();
}

/// Pairs the messages to self in issue order. Returns the sends whose receive
/// has the same buffer, which NCCL skips.
static Result<std::vector<const Call *>>
pairSelfMessages(std::span<const Call> calls) {
  struct Ends {
    std::vector<const Call *> sends, recvs;
  };
  std::map<const Communicator *, Ends> byCommunicator;
  for (const Call &call : calls) {
    if (!call.isPointToPoint() || call.peer != call.comm->rank)
      continue;
    Ends &ends = byCommunicator[call.comm];
    (call.kind == CallKind::Send ? ends.sends : ends.recvs).push_back(&call);
  }
  std::vector<const Call *> skipped;
  for (const auto &[comm, ends] : byCommunicator) {
    const auto &[sends, recvs] = ends;
    if (sends.size() != recvs.size())
      return Error{
          (sends.size() > recvs.size() ? sends : recvs).back()->describe() +
          " has itself as peer, but no partner in the same group"};
    for (size_t i = 0; i < sends.size(); ++i)
      if (sends[i]->send == recvs[i]->recv)
        skipped.push_back(sends[i]);
  }
  return skipped;
}

Status runtime::verifyGroup(std::span<const Call> calls) {
  Result<std::vector<const Call *>> skipped = pairSelfMessages(calls);
  if (!skipped)
    return skipped.getError();

  std::vector<Access> accesses;
  for (const Call &call : calls) {
    Range read = getReadRange(call), write = getWriteRange(call);
    // A call in place counts as one write, so that it does not meet itself.
    if (read.overlaps(write)) {
      write.begin = std::min(read.begin, write.begin);
      write.end = std::max(read.end, write.end);
    } else if (!read.empty() && std::ranges::count(*skipped, &call) == 0) {
      accesses.push_back({read, /*isWrite=*/false, &call});
    }
    if (!write.empty())
      accesses.push_back({write, /*isWrite=*/true, &call});
  }

  // In address order, an access can meet an earlier one only if it meets the
  // read that reaches furthest or the latest write.
  std::ranges::sort(accesses, {},
                    [](const Access &access) { return access.range.begin; });
  const Access *furthestRead = nullptr, *latestWrite = nullptr;
  for (const Access &access : accesses) {
    for (const Access *other :
         {latestWrite, access.isWrite ? furthestRead : nullptr})
      if (other && other->range.overlaps(access.range))
        return Error{
            other->call->describe() + " and " + access.call->describe() +
            " are in one group, but one writes memory that the other uses"};
    if (access.isWrite)
      latestWrite = &access;
    else if (!furthestRead || access.range.end > furthestRead->range.end)
      furthestRead = &access;
  }
  return ok();
}
