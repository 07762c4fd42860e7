//===- HostNccl.h - NCCL's entry points over host memory --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These stand in for NCCL under `launchThreads`. They have names of their own,
// so that they never shadow a real libnccl in the same process.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_RUNTIME_HOSTNCCL_H
#define MESHWRIGHT_RUNTIME_HOSTNCCL_H

#include "meshwright-c/Nccl.h"

namespace meshwright::runtime::host {

MwNcclAllReduceFn allReduce;
MwNcclAllGatherFn allGather;
MwNcclReduceScatterFn reduceScatter;
MwNcclBroadcastFn broadcast;
MwNcclAlltoAllFn allToAll;
MwNcclSendFn send;
MwNcclRecvFn recv;
MwNcclGroupFn groupStart;
MwNcclGroupFn groupEnd;

} // namespace meshwright::runtime::host

#endif // MESHWRIGHT_RUNTIME_HOSTNCCL_H
