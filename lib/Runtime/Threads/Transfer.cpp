//===- Transfer.cpp - The data movement of matched calls ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Threads/World.h"
#include "TensorIO/Elements.h"

#include <algorithm>

using namespace meshwright;
using namespace meshwright::runtime;

using Calls = std::span<const Call *const>;

static void copyBlock(const Call &from, size_t fromBlock, const Call &to,
                      size_t toBlock) {
  const std::byte *source = from.getSource(fromBlock * from.getBlockBytes());
  std::byte *target = to.getTarget(toBlock * to.getBlockBytes());
  if (from.count != 0 && source != target)
    std::memcpy(target, source, from.getBlockBytes());
}

/// Reduces block `block` of all `calls` in rank order, and gives the one result
/// to each of `receivers`.
static void reduceBlock(Calls calls, size_t block, Calls receivers) {
  const Call &first = *calls.front();
  ElementType type = first.getElementType();
  // A piece is read from all ranks before any gets it, which makes calls in
  // place safe, and it stays in the cache meanwhile.
  std::byte piece[16384];
  size_t total = first.getBlockBytes();
  for (size_t offset = 0; offset < total; offset += sizeof(piece)) {
    size_t size = std::min(sizeof(piece), total - offset);
    std::memcpy(piece, first.getSource(block * total + offset), size);
    for (const Call *call : calls.subspan(1))
      combineElements(type, first.getCombiner(), piece,
                      call->getSource(block * total + offset),
                      size / getByteWidth(type));
    for (const Call *receiver : receivers)
      std::memcpy(receiver->getTarget(offset), piece, size);
  }
}

void runtime::transfer(Calls calls) {
  const Call &first = *calls.front();
  switch (first.kind) {
  case CallKind::AllReduce:
    return reduceBlock(calls, 0, calls);
  case CallKind::ReduceScatter:
    for (size_t rank = 0; rank < calls.size(); ++rank)
      reduceBlock(calls, rank, calls.subspan(rank, 1));
    return;
  case CallKind::AllGather:
  case CallKind::AllToAll:
    for (size_t to = 0; to < calls.size(); ++to)
      for (size_t from = 0; from < calls.size(); ++from)
        copyBlock(*calls[from], first.kind == CallKind::AllToAll ? to : 0,
                  *calls[to], from);
    return;
  case CallKind::Broadcast:
    for (const Call *call : calls)
      copyBlock(*calls[first.peer], 0, *call, 0);
    return;
  case CallKind::Send:
  case CallKind::Recv:
    return copyBlock(first, 0, *calls.back(), 0);
  }
}
