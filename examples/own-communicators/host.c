//===- host.c - A host with its own communicators -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An MPI program that runs mlp.mlir on communicators that it has made itself.
// It links no library of Meshwright.
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Runtime.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { Dp = 2, Tp = 2, Batch = 4, Width = 6, Hidden = 8 };

static int rank;
static MPI_Comm dpGroup, tpGroup;
static const char *currentSite = "start-up";

//===----------------------------------------------------------------------===//
// In place of Meshwright's runtime
//===----------------------------------------------------------------------===//

void mwrtFail(const char *message) {
  fprintf(stderr, "rank %d: %s: %s\n", rank, currentSite, message);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  exit(EXIT_FAILURE);
}

int64_t mwrtPosition(const MwrtMesh *mesh) { return rank; }

MwNcclComm mwrtCommunicator(const MwrtMesh *mesh, const MwrtAxis *axes,
                            int64_t numAxes) {
  if (numAxes == 1 && axes->stride == Tp && axes->size == Dp)
    return &dpGroup;
  if (numAxes == 1 && axes->stride == 1 && axes->size == Tp)
    return &tpGroup;
  mwrtFail("this host has no communicator for these axes");
}

void mwrtSetSite(const char *site) { currentSite = site; }

void mwrtCheck(int status) {
  if (status != MwNcclSuccess)
    mwrtFail("a collective failed");
}

// A call below is complete when it returns, so there is nothing to wait for.
MwNcclStream mwrtStream(void) { return NULL; }
void mwrtWait(MwNcclStream stream) {}
int64_t mwrtRecord(MwNcclStream stream) { return 0; }
void mwrtWaitFor(MwNcclStream stream, int64_t ticket) {}

//===----------------------------------------------------------------------===//
// In place of libnccl, so that no GPU is needed
//===----------------------------------------------------------------------===//

int ncclAllReduce(const void *send, void *recv, size_t count, int type, int op,
                  MwNcclComm comm, MwNcclStream stream) {
  if (type != MwNcclFloat32 || op != MwNcclSum)
    return MwNcclInvalidArgument;
  int status = MPI_Allreduce(send == recv ? MPI_IN_PLACE : send, recv,
                             (int)count, MPI_FLOAT, MPI_SUM, *(MPI_Comm *)comm);
  return status == MPI_SUCCESS ? MwNcclSuccess : MwNcclInvalidUsage;
}

int ncclGroupStart(void) { return MwNcclSuccess; }
int ncclGroupEnd(void) { return MwNcclSuccess; }

//===----------------------------------------------------------------------===//
// The host's own work
//===----------------------------------------------------------------------===//

/// MLIR's memref descriptors.
typedef struct {
  float *allocated, *data;
  int64_t offset, size, stride;
} Vector;
typedef struct {
  float *allocated, *data;
  int64_t offset, sizes[2], strides[2];
} Matrix;
typedef struct {
  Matrix y;
  Vector total;
} Results;

/// One device's program, under the name that `mw-add-entry-point` gives it.
// NOLINTNEXTLINE(readability-identifier-naming)
void mw_entry(const Matrix arguments[3], Results *results);

enum Argument { X, Up, Down };

/// Small integers, so that sums in any order are exact.
static float getInput(enum Argument argument, int row, int column) {
  return (float)((3 * row + 5 * column + row * column + (int)argument) % 7 - 3);
}

static Matrix makeShard(enum Argument argument, int firstRow, int rows,
                        int firstColumn, int columns) {
  float *data = malloc(sizeof(float) * rows * columns);
  if (!data)
    mwrtFail("out of memory");
  for (int i = 0; i < rows * columns; ++i)
    data[i] =
        getInput(argument, firstRow + i / columns, firstColumn + i % columns);
  return (Matrix){data, data, 0, {rows, columns}, {columns, 1}};
}

static float computeUnsharded(int row, int column) {
  float y = 0;
  for (int h = 0; h < Hidden; ++h) {
    float hidden = 0;
    for (int k = 0; k < Width; ++k)
      hidden += getInput(X, row, k) * getInput(Up, k, h);
    y += hidden > 0 ? hidden * getInput(Down, h, column) : 0;
  }
  return y;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int numRanks;
  MPI_Comm_size(MPI_COMM_WORLD, &numRanks);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (numRanks != Dp * Tp)
    mwrtFail("the mesh needs 4 ranks");
  int dp = rank / Tp, tp = rank % Tp;
  MPI_Comm_split(MPI_COMM_WORLD, tp, dp, &dpGroup);
  MPI_Comm_split(MPI_COMM_WORLD, dp, tp, &tpGroup);

  int rows = Batch / Dp, units = Hidden / Tp;
  Matrix arguments[] = {makeShard(X, dp * rows, rows, 0, Width),
                        makeShard(Up, 0, Width, tp * units, units),
                        makeShard(Down, tp * units, units, 0, Width)};
  Results results;
  mw_entry(arguments, &results);

  for (int column = 0; column < Width; ++column) {
    float total = 0;
    for (int row = 0; row < Batch; ++row) {
      float expected = computeUnsharded(row, column);
      total += expected;
      if (row / rows == dp &&
          results.y.data[row % rows * Width + column] != expected)
        mwrtFail("y differs from the unsharded result");
    }
    if (results.total.data[column] != total)
      mwrtFail("the total differs from the unsharded result");
  }
  printf("rank %d matches the unsharded result; total[0] = %g\n", rank,
         results.total.data[0]);

  for (int i = X; i <= Down; ++i)
    free(arguments[i].allocated);
  free(results.y.allocated);
  free(results.total.allocated);
  return MPI_Finalize();
}
