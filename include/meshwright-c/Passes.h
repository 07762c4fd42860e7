//===- Passes.h - C API of the passes and the report ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_C_PASSES_H
#define MESHWRIGHT_C_PASSES_H

#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Registers all passes and pipelines, so that `mlirOpPassManagerAddPipeline`
/// takes text such as "mw-nccl-pipeline{grad}". May be called more than once.
MLIR_CAPI_EXPORTED void mwRegisterPasses(void);

/// Adds "mw-pipeline" with `numOptions` options. Unlike in a pipeline's text, a
/// value is taken as it is, whatever quotes or braces it holds. `callback` gets
/// the reason of a failure.
MLIR_CAPI_EXPORTED MlirLogicalResult mwOpPassManagerAddShardingPipeline(
    MlirOpPassManager passManager, intptr_t numOptions,
    const MlirStringRef *names, const MlirStringRef *values,
    MlirStringCallback callback, void *userData);

/// Gets a pass's name, such as "mw-propagate", and the op that it ran on.
typedef void (*MwPassObserver)(MlirStringRef pass, MlirOperation op,
                               void *userData);

/// Calls `observer`, which must not change the IR, after each pass that
/// succeeds. Nested passes may call it from several threads.
MLIR_CAPI_EXPORTED void mwPassManagerAddObserver(MlirPassManager passManager,
                                                 MwPassObserver observer,
                                                 void *userData);

typedef enum MwReportFormat {
  MwReportTable,
  MwReportJson,
  MwReportHtml,
} MwReportFormat;

/// Prints what `mw-report` does, for the pipeline's machine. Emits an error if
/// `function` is not partitioned.
MLIR_CAPI_EXPORTED MlirLogicalResult
mwFunctionPrintReport(MlirOperation function, MwReportFormat format,
                      MlirStringCallback callback, void *userData);

#ifdef __cplusplus
}
#endif

#endif // MESHWRIGHT_C_PASSES_H
