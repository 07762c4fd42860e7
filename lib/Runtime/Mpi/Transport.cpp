//===- Transport.cpp - NCCL's calls as MPI's ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Mpi/Transport.h"
#include "TensorIO/Elements.h"

#include <algorithm>
#include <cstdlib>

using namespace meshwright;
using namespace meshwright::runtime;

/// The call that `ownReduction` works for; MPI passes it no context.
static const Call *currentReduction = nullptr;

static void combine(void *operand, void *accumulator, int *count,
                    MPI_Datatype *) {
  combineElements(currentReduction->getElementType(),
                  currentReduction->getCombiner(),
                  static_cast<std::byte *>(accumulator),
                  static_cast<const std::byte *>(operand), *count);
}

static MPI_Comm getComm(const Call &call) {
  return static_cast<MPI_Comm>(call.comm->native);
}

MpiTransport::MpiTransport(const MpiApi &mpi) : mpi(mpi), maxCount(1 << 30) {
  if (const char *limit = std::getenv("MESHWRIGHT_MPI_MAX_COUNT"))
    maxCount =
        std::clamp<size_t>(std::strtoull(limit, nullptr, 10), 1, maxCount);
  mpi.MPI_Op_create(combine, /*commute=*/1, &ownReduction);
}

Status MpiTransport::check(const char *function, int code) const {
  if (code == MPI_SUCCESS)
    return ok();
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  mpi.MPI_Error_string(code, text, &length);
  return Error{std::string(function) + " failed: " + text};
}

template <typename Fn>
Status MpiTransport::forEachPiece(const char *name, size_t total, int numRanks,
                                  Fn function) const {
  size_t piece = std::max<size_t>(maxCount / numRanks, 1);
  int code = MPI_SUCCESS;
  for (size_t offset = 0; offset < total && code == MPI_SUCCESS;
       offset += piece)
    code = function(offset, static_cast<int>(std::min(piece, total - offset)));
  return check(name, code);
}

/// MPI has no half precision, and does not say what max does with NaN. Open MPI
/// 4.1 also saturates sums of bytes where NCCL wraps.
std::pair<MPI_Datatype, MPI_Op>
MpiTransport::selectReduction(const Call &call) const {
  ElementType type = call.getElementType();
  size_t width = getByteWidth(type);
  MPI_Datatype bits = width == 1   ? mpi.uint8
                      : width == 2 ? mpi.uint16
                      : width == 4 ? mpi.uint32
                                   : mpi.uint64;
  currentReduction = &call;
  if (width < 4 || (call.op != MwNcclSum && call.op != MwNcclProd))
    return {bits, ownReduction};
  MPI_Datatype real = width == 4 ? mpi.float32 : mpi.float64;
  return {isFloat(type) ? real : bits,
          call.op == MwNcclSum ? mpi.sum : mpi.product};
}

/// What must be equal on the ranks that take part in `call`.
static std::array<uint64_t, 2> getSummary(const Call &call) {
  uint64_t rest = call.type;
  if (!call.isPointToPoint())
    rest |= static_cast<uint64_t>(call.kind) << 8 | call.op << 16 |
            static_cast<uint64_t>(call.peer) << 32;
  return {call.count, rest};
}

Status MpiTransport::checkAgreement(const Call &call) const {
  // The ranks agree if no bit is both set on one and clear on another.
  auto [count, rest] = getSummary(call);
  std::array bits = {count, rest, ~count, ~rest};
  Status status =
      check("MPI_Allreduce",
            mpi.MPI_Allreduce(MPI_IN_PLACE, bits.data(), bits.size(),
                              mpi.uint64, mpi.bitwiseOr, getComm(call)));
  if (status && ((bits[0] & bits[2]) != 0 || (bits[1] & bits[3]) != 0))
    return Error{"the ranks make calls that do not match"};
  return status;
}

Status MpiTransport::allReduce(const Call &call) const {
  auto [type, op] = selectReduction(call);
  size_t width = getByteWidth(call.getElementType());
  return forEachPiece(
      "MPI_Allreduce", call.count, 1, [&](size_t first, int count) {
        const void *source = call.getSource(first * width);
        return mpi.MPI_Allreduce(call.send == call.recv ? MPI_IN_PLACE : source,
                                 call.getTarget(first * width), count, type, op,
                                 getComm(call));
      });
}

Status MpiTransport::reduceScatter(const Call &call) const {
  auto [type, op] = selectReduction(call);
  int own = call.comm->rank, size = call.comm->size;
  bool isInPlace = call.recv == call.getSource(own * call.getBlockBytes());
  // MPI's collective has no strides, and in place it overwrites other blocks.
  // Every rank must take the same way, so one that is in place uses a copy.
  if (call.count * size <= maxCount) {
    Message scratch(isInPlace ? call.getBlockBytes() : 0);
    int code = mpi.MPI_Reduce_scatter_block(
        call.send, isInPlace ? scratch.data() : call.recv,
        static_cast<int>(call.count), type, op, getComm(call));
    std::ranges::copy(scratch, call.getTarget(0));
    return check("MPI_Reduce_scatter_block", code);
  }

  size_t width = getByteWidth(call.getElementType());
  Status status = ok();
  for (int root = 0; root < size && status; ++root)
    status =
        forEachPiece("MPI_Reduce", call.count, 1, [&](size_t first, int count) {
          const void *source =
              call.getSource((root * call.count + first) * width);
          return mpi.MPI_Reduce(
              isInPlace && root == own ? MPI_IN_PLACE : source,
              root == own ? call.getTarget(first * width) : nullptr, count,
              type, op, root, getComm(call));
        });
  return status;
}

/// An all-gather or all-to-all.
Status MpiTransport::exchangeBlocks(const Call &call) const {
  bool gathers = call.kind == CallKind::AllGather;
  size_t block = call.getBlockBytes();
  bool isInPlace =
      gathers && call.send == call.getTarget(call.comm->rank * block);
  auto exchange = [&](size_t offset, int length) {
    // A piece of each block is one element of a type as long as a block.
    MPI_Datatype type = mpi.uint8;
    int count = length;
    bool isStrided = static_cast<size_t>(length) != block;
    if (isStrided) {
      MPI_Datatype dense{};
      mpi.MPI_Type_contiguous(length, mpi.uint8, &dense);
      mpi.MPI_Type_create_resized(dense, 0, static_cast<MPI_Aint>(block),
                                  &type);
      mpi.MPI_Type_commit(&type);
      mpi.MPI_Type_free(&dense);
      count = 1;
    }
    const void *source = call.getSource(offset);
    int code = (gathers ? mpi.MPI_Allgather : mpi.MPI_Alltoall)(
        isInPlace ? MPI_IN_PLACE : source, count, type, call.getTarget(offset),
        count, type, getComm(call));
    if (isStrided)
      mpi.MPI_Type_free(&type);
    return code;
  };
  return forEachPiece(gathers ? "MPI_Allgather" : "MPI_Alltoall", block,
                      call.comm->size, exchange);
}

Status MpiTransport::broadcast(const Call &call) const {
  if (call.peer == call.comm->rank && call.send != call.recv)
    std::memcpy(call.recv, call.send, call.getBlockBytes());
  return forEachPiece(
      "MPI_Bcast", call.getBlockBytes(), 1, [&](size_t offset, int length) {
        return mpi.MPI_Bcast(call.getTarget(offset), length, mpi.uint8,
                             call.peer, getComm(call));
      });
}

Status MpiTransport::exchangeMessages(const Step &calls) const {
  std::vector<MPI_Request> requests;
  auto start = [&](const Call &call, void *data, int length, int tag) {
    MPI_Request *request = &requests.emplace_back();
    if (call.kind == CallKind::Recv)
      return mpi.MPI_Irecv(data, length, mpi.uint8, call.peer, tag,
                           getComm(call), request);
    // As in NCCL, a send lasts until its receive.
    return (tag == 0 ? mpi.MPI_Issend : mpi.MPI_Isend)(
        data, length, mpi.uint8, call.peer, tag, getComm(call), request);
  };
  auto complete = [&] {
    int code = mpi.MPI_Waitall(static_cast<int>(requests.size()),
                               requests.data(), MPI_STATUSES_IGNORE);
    requests.clear();
    return check("MPI_Waitall", code);
  };

  // The sizes go ahead, so that the data always fits; they also are what an
  // empty message consists of.
  std::vector<std::array<uint64_t, 2>> summaries;
  summaries.reserve(calls.size());
  for (const Call &call : calls) {
    auto &summary = summaries.emplace_back(getSummary(call));
    if (Status status =
            check("MPI_Issend", start(call, &summary, sizeof(summary), 0));
        !status)
      return status;
  }
  if (Status status = complete(); !status)
    return status;
  for (size_t i = 0; i < calls.size(); ++i)
    if (summaries[i] != getSummary(calls[i]))
      return Error{"rank " +
                   std::to_string(calls[i].comm->members[calls[i].peer]) +
                   " sends another count or type"};

  for (const Call &call : calls) {
    // `verifyGroup` allows one buffer at both ends only for a message to self,
    // which MPI then copies onto itself.
    auto *data = call.kind == CallKind::Recv
                     ? call.getTarget(0)
                     : const_cast<std::byte *>(call.getSource(0));
    if (Status status = forEachPiece("MPI_Isend", call.getBlockBytes(), 1,
                                     [&](size_t offset, int length) {
                                       return start(call, data + offset, length,
                                                    1);
                                     });
        !status)
      return status;
  }
  return complete();
}

Status MpiTransport::execute(const Step &step) {
  const Call &call = step.front();
  if (call.isPointToPoint())
    return exchangeMessages(step);
  if (Status status = checkAgreement(call); !status)
    return status;
  switch (call.kind) {
  case CallKind::AllReduce:
    return allReduce(call);
  case CallKind::ReduceScatter:
    return reduceScatter(call);
  case CallKind::Broadcast:
    return broadcast(call);
  default:
    return exchangeBlocks(call);
  }
}
