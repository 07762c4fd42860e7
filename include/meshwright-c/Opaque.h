//===- Opaque.h - C API for other engines' ops --------------------*- C -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A host states how its ops split as `#mw.rule` attributes on `mw.opaque` ops,
// and reads from one device's program how they were. The conventions are those
// of Dialect.h.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_C_OPAQUE_H
#define MESHWRIGHT_C_OPAQUE_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_CAPI_EXPORTED bool mwAttributeIsARule(MlirAttribute attr);

/// Reads a rule such as "([i, k], [k]) -> ([i]) {i = 4, k = 8 reduced}". Emits
/// an error and returns null if it is not valid.
MLIR_CAPI_EXPORTED MlirAttribute mwRuleAttrParse(MlirContext context,
                                                 MlirStringRef rule);

MLIR_CAPI_EXPORTED bool mwOperationIsAOpaque(MlirOperation op);

/// Returns a detached op, which the caller owns. Without a `rule` it runs
/// whole. Its payload and its cost are attributes, to be set by name.
MLIR_CAPI_EXPORTED MlirOperation
mwOpaqueOpCreate(MlirLocation loc, MlirStringRef target, MlirAttribute rule,
                 intptr_t numOperands, const MlirValue *operands,
                 intptr_t numResults, const MlirType *resultTypes);

/// A `#mw.axes_per_dim`, such as the `split` of a `mw.opaque` or the `axes` of
/// a `mw.all_gather`, is a list of `#mw.axes`.
MLIR_CAPI_EXPORTED bool mwAttributeIsAAxesPerDim(MlirAttribute attr);
MLIR_CAPI_EXPORTED intptr_t mwAxesPerDimAttrGetNumDims(MlirAttribute attr);
MLIR_CAPI_EXPORTED MlirAttribute mwAxesPerDimAttrGetDim(MlirAttribute attr,
                                                        intptr_t pos);

/// A `#mw.axes`, such as the `axes` of a `mw.all_reduce`, is a list of
/// `#mw.axis`.
MLIR_CAPI_EXPORTED bool mwAttributeIsAAxisList(MlirAttribute attr);
MLIR_CAPI_EXPORTED intptr_t mwAxisListAttrGetNumAxes(MlirAttribute attr);
MLIR_CAPI_EXPORTED MlirAttribute mwAxisListAttrGetAxis(MlirAttribute attr,
                                                       intptr_t pos);

/// The keyword of a `#mw.combiner`, such as "sum".
MLIR_CAPI_EXPORTED MlirStringRef mwCombinerAttrGetName(MlirAttribute attr);

#ifdef __cplusplus
}
#endif

#endif // MESHWRIGHT_C_OPAQUE_H
