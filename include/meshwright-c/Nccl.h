//===- Nccl.h - The NCCL calls that lowered code makes ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The part of NCCL's C API that lowered code uses, restated so that it is known
// without CUDA's headers. Every name differs from NCCL's own, so this header
// and nccl.h can be included together.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_C_NCCL_H
#define MESHWRIGHT_C_NCCL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// `ncclComm_t`.
typedef void *MwNcclComm;
/// `cudaStream_t`.
typedef void *MwNcclStream;

/// Values of `ncclResult_t`, which is returned as an int.
enum MwNcclResult {
  MwNcclSuccess = 0,
  MwNcclInvalidArgument = 4,
  MwNcclInvalidUsage = 5,
};

/// Values of `ncclDataType_t`, which is passed as an int. Other types are moved
/// as bytes.
enum MwNcclDataType {
  MwNcclInt8 = 0,
  MwNcclUint8 = 1,
  MwNcclInt32 = 2,
  MwNcclUint32 = 3,
  MwNcclInt64 = 4,
  MwNcclUint64 = 5,
  MwNcclFloat16 = 6,
  MwNcclFloat32 = 7,
  MwNcclFloat64 = 8,
  MwNcclBfloat16 = 9,
};

/// Values of `ncclRedOp_t`, which is passed as an int. On floats, max and min
/// drop NaN. `ncclAvg` is left out, as it rounds each input on its own.
enum MwNcclRedOp {
  MwNcclSum = 0,
  MwNcclProd = 1,
  MwNcclMax = 2,
  MwNcclMin = 3,
};

// The types of the entry points. Counts are in elements, a root or peer is a
// rank of `comm`, and n is the number of its ranks.

/// `ncclAllReduce`: both buffers hold `count` elements.
typedef int MwNcclAllReduceFn(const void *send, void *recv, size_t count,
                              int type, int op, MwNcclComm comm,
                              MwNcclStream stream);
/// `ncclAllGather`: `send` holds `count` elements, and `recv` n times as many.
typedef int MwNcclAllGatherFn(const void *send, void *recv, size_t count,
                              int type, MwNcclComm comm, MwNcclStream stream);
/// `ncclReduceScatter`: `recv` holds `count` elements, and `send` n times as
/// many.
typedef int MwNcclReduceScatterFn(const void *send, void *recv, size_t count,
                                  int type, int op, MwNcclComm comm,
                                  MwNcclStream stream);
/// `ncclBroadcast`: `send` is read on the root only.
typedef int MwNcclBroadcastFn(const void *send, void *recv, size_t count,
                              int type, int root, MwNcclComm comm,
                              MwNcclStream stream);
/// `ncclAlltoAll`: both buffers hold n blocks of `count` elements.
typedef int MwNcclAlltoAllFn(const void *send, void *recv, size_t count,
                             int type, MwNcclComm comm, MwNcclStream stream);
/// `ncclSend`.
typedef int MwNcclSendFn(const void *send, size_t count, int type, int peer,
                         MwNcclComm comm, MwNcclStream stream);
/// `ncclRecv`.
typedef int MwNcclRecvFn(void *recv, size_t count, int type, int peer,
                         MwNcclComm comm, MwNcclStream stream);
/// `ncclGroupStart` and `ncclGroupEnd`.
typedef int MwNcclGroupFn(void);

#ifdef __cplusplus
}
#endif

#endif // MESHWRIGHT_C_NCCL_H
