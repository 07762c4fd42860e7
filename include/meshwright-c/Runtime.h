//===- Runtime.h - What lowered code needs beside NCCL ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Lowered code calls NCCL itself, and these functions for what NCCL does not
// know. Each acts for the device that the calling thread drives. An embedder
// that has its own communicators defines them instead of linking the runtime.
//
// No function returns an error. A failure ends the run on every device, and the
// failing call does not return.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_C_RUNTIME_H
#define MESHWRIGHT_C_RUNTIME_H

#include "meshwright-c/Nccl.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A mesh, whose *positions* number its grid in row-major order.
typedef struct MwrtMesh {
  int64_t numDevices;
  /// The device at each position, or null if ids are positions.
  const int64_t *deviceIds;
} MwrtMesh;

/// A mesh axis or a part of one. The coordinate of a position along it is
/// `position / stride % size`.
typedef struct MwrtAxis {
  int64_t stride;
  int64_t size;
} MwrtAxis;

/// Returns this device's position in `mesh`. Fails if the run has another
/// number of devices.
int64_t mwrtPosition(const MwrtMesh *mesh);

/// Returns the communicator of the devices that differ from this one only along
/// `axes`. Ranks count along the axes, major first.
///
/// The first request for given axes involves every device of the run, so all
/// must make their requests in one order, outside any NCCL group. Later
/// requests return the same communicator at once.
MwNcclComm mwrtCommunicator(const MwrtMesh *mesh, const MwrtAxis *axes,
                            int64_t numAxes);

/// Returns the stream to pass to NCCL.
MwNcclStream mwrtStream(void);

/// Names the origin of the calls that follow, for diagnostics: for example
/// "mw.all_reduce at model.mlir:12:8". The string must outlive the run.
void mwrtSetSite(const char *site);

/// Fails unless `status`, the result of an NCCL call, is success.
void mwrtCheck(int status);

/// Returns once everything enqueued on `stream` is complete. Until then its
/// buffers are in use. Fails if the work cannot complete before the deadline.
void mwrtWait(MwNcclStream stream);

/// Returns a ticket for what has been enqueued on `stream` so far, like an
/// event that is recorded there. Must be called outside any NCCL group.
int64_t mwrtRecord(MwNcclStream stream);

/// Like `mwrtWait`, but only for the work of `ticket`; later work stays in
/// flight. Lowered code waits for each ticket exactly once.
void mwrtWaitFor(MwNcclStream stream, int64_t ticket);

/// Gives every rank of `comm` the `size` bytes at `send` of each, in rank
/// order, and returns when they are there. Both buffers are host memory. It is
/// for small data, such as counts, and neither uses nor waits for any stream.
void mwrtHostAllGather(const void *send, void *recv, size_t size,
                       MwNcclComm comm);

/// Ends the run with `message`, which should name its own source location.
__attribute__((noreturn)) void mwrtFail(const char *message);

/// Returns `size` bytes aligned to 64, never null. They last until `mwrtFree`
/// or the end of the run. Only code from `mw-run` calls these two functions.
void *mwrtAllocate(size_t size);
/// Does nothing for null.
void mwrtFree(void *pointer);

#ifdef __cplusplus
}
#endif

#endif // MESHWRIGHT_C_RUNTIME_H
