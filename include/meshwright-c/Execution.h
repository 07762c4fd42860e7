//===- Execution.h - C API for running programs -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Runs a program on the CPU, with a thread for each device. Executables and
// arrays belong to their creator, need no context, and never change. A function
// that takes `onError` gives it the reason before it fails or returns null.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_C_EXECUTION_H
#define MESHWRIGHT_C_EXECUTION_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The compiled `@main` of a module.
typedef struct MwExecutable {
  void *ptr;
} MwExecutable;

/// A tensor whose shards lie on the devices. A scalar has rank 0. Elements are
/// in row-major order; an `i1` takes one byte, and an `index` eight.
typedef struct MwArray {
  void *ptr;
} MwArray;

static inline bool mwExecutableIsNull(MwExecutable executable) {
  return !executable.ptr;
}
static inline bool mwArrayIsNull(MwArray array) { return !array.ptr; }

//===----------------------------------------------------------------------===//
// Executables
//===----------------------------------------------------------------------===//

/// Makes `module` the program for one device that a plan is checked against. It
/// runs no sharding pass. With `grad` it also differentiates what a framework
/// has lowered, as the plan must have. Emits an error if it fails.
MLIR_CAPI_EXPORTED MlirLogicalResult mwModuleUnshard(MlirModule module,
                                                     bool grad);

/// Compiles the output of `mw-pipeline` or `mwModuleUnshard`, and leaves it
/// unchanged. Emits an error and returns null if it fails.
MLIR_CAPI_EXPORTED MwExecutable mwExecutableCreate(MlirModule module);
MLIR_CAPI_EXPORTED void mwExecutableDestroy(MwExecutable executable);

MLIR_CAPI_EXPORTED intptr_t
mwExecutableGetNumArguments(MwExecutable executable);
MLIR_CAPI_EXPORTED intptr_t mwExecutableGetNumResults(MwExecutable executable);

/// The relative difference that another order of summation may cause, which the
/// program's narrowest float decides.
MLIR_CAPI_EXPORTED double mwExecutableGetTolerance(MwExecutable executable);

/// Splits a whole tensor of `size` bytes as the argument at `pos` requires.
MLIR_CAPI_EXPORTED MwArray mwExecutableSplitArgument(
    MwExecutable executable, intptr_t pos, intptr_t rank, const int64_t *shape,
    size_t size, const void *data, MlirStringCallback onError, void *userData);

/// The same for the random tensor that `mw-run --seed` would use.
MLIR_CAPI_EXPORTED MwArray mwExecutableCreateRandomArgument(
    MwExecutable executable, intptr_t pos, uint64_t seed,
    MlirStringCallback onError, void *userData);

/// All zeros are the defaults.
typedef struct MwRunOptions {
  /// How long a device waits for the others in one collective.
  double timeoutSeconds;
  /// Fills fresh buffers with NaN, so that reading one by mistake shows.
  bool poisonMemory;
  /// Gets what `mw-run --traffic` writes.
  MlirStringCallback onTraffic;
  /// Gets the failure of a run that cannot end, because a device is computing
  /// and never communicates. Only the end of the process stops such a device.
  MlirStringCallback onUnresponsive;
} MwRunOptions;

/// Runs every device once. Each of `arguments` must have the type, mesh and
/// sharding that the program takes. On success, fills `results` with new
/// arrays.
MLIR_CAPI_EXPORTED MlirLogicalResult mwExecutableRun(
    MwExecutable executable, const MwArray *arguments, MwArray *results,
    const MwRunOptions *options, MlirStringCallback onError, void *userData);

/// The differences that a check allows, as the flags of `mw-run` set them.
typedef struct MwTolerance {
  double relative;
  double absolute;
  bool allowNonFinite;
  /// Whether the inputs are the user's own, as with `--inputs`.
  bool hasOwnInputs;
} MwTolerance;

/// Runs `reference`, a program for one device, on its `arguments`, and judges
/// another program's `results` by it as `mw-run --check` does. For each result
/// in turn, sets an element of `passes` and gives `onVerdict` one line. Fails
/// only if it cannot come to a verdict.
MLIR_CAPI_EXPORTED MlirLogicalResult mwExecutableCheckResults(
    MwExecutable reference, const MwArray *arguments, const MwArray *results,
    const MwRunOptions *options, const MwTolerance *tolerance, bool *passes,
    MlirStringCallback onVerdict, MlirStringCallback onError, void *userData);

//===----------------------------------------------------------------------===//
// Arrays
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED void mwArrayDestroy(MwArray array);

MLIR_CAPI_EXPORTED intptr_t mwArrayGetRank(MwArray array);
MLIR_CAPI_EXPORTED int64_t mwArrayGetDimSize(MwArray array, intptr_t dim);

/// The extent of every device's shard, padding included.
MLIR_CAPI_EXPORTED int64_t mwArrayGetShardDimSize(MwArray array, intptr_t dim);
/// The shard of the device with that id, valid as long as the array.
MLIR_CAPI_EXPORTED const void *mwArrayGetShardData(MwArray array,
                                                   int64_t device);

/// Writes the whole tensor, which must take `size` bytes, to `data`. With
/// `checkReplicas`, fails if devices that hold the same part differ.
MLIR_CAPI_EXPORTED MlirLogicalResult mwArrayJoin(MwArray array,
                                                 bool checkReplicas,
                                                 size_t size, void *data,
                                                 MlirStringCallback onError,
                                                 void *userData);

/// Compares two arrays by the tolerances alone, and prints the verdict either
/// way. Arrays without a finite element do not pass.
MLIR_CAPI_EXPORTED MlirLogicalResult mwArrayCompare(
    MwArray actual, MwArray expected, double relativeTolerance,
    double absoluteTolerance, MlirStringCallback callback, void *userData);

#ifdef __cplusplus
}
#endif

#endif // MESHWRIGHT_C_EXECUTION_H
