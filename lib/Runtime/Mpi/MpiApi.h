//===- MpiApi.h - Open MPI, loaded on demand --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_MPI_MPIAPI_H
#define MESHWRIGHT_LIB_RUNTIME_MPI_MPIAPI_H

#include "Runtime/Library.h"

#define OMPI_SKIP_MPICXX
#include <mpi.h>

// clang-format off
#define MESHWRIGHT_MPI_FUNCTIONS(X)                                            \
  X(MPI_Allgather) X(MPI_Allreduce) X(MPI_Alltoall) X(MPI_Bcast)               \
  X(MPI_Comm_rank) X(MPI_Comm_set_errhandler) X(MPI_Comm_size)                 \
  X(MPI_Comm_split) X(MPI_Error_string) X(MPI_Finalize) X(MPI_Init_thread)     \
  X(MPI_Irecv) X(MPI_Isend) X(MPI_Issend) X(MPI_Op_create) X(MPI_Reduce)       \
  X(MPI_Reduce_scatter_block) X(MPI_Type_commit) X(MPI_Type_contiguous)        \
  X(MPI_Type_create_resized) X(MPI_Type_free) X(MPI_Waitall)
// clang-format on

namespace meshwright::runtime {

struct MpiApi {
  // NOLINTNEXTLINE(readability-identifier-naming)
  MESHWRIGHT_MPI_FUNCTIONS(MESHWRIGHT_DECLARE_IMPORT)

  // The header's constants are addresses of objects in the library.
  MPI_Comm world;
  MPI_Errhandler errorsReturn;
  MPI_Op sum, product, bitwiseOr;
  MPI_Datatype uint8, uint16, uint32, uint64, float32, float64;

  /// Loads the library on the first call.
  static const Result<MpiApi> &get();
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_MPI_MPIAPI_H
