//===- Dialect.h - C API of the mw dialect ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In the conventions of mlir-c/: a function that takes an attribute or an op
// requires the kind that its name says, and a position that is in range.
// `GetChecked` emits an error at `loc` and returns null for invalid contents.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_C_DIALECT_H
#define MESHWRIGHT_C_DIALECT_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The dialect alone, which is enough to parse, verify and print.
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Meshwright, mw);

/// Adds the dialect and Meshwright's models for upstream ops, which passes
/// need.
MLIR_CAPI_EXPORTED void mwRegisterDialect(MlirDialectRegistry registry);

/// Adds stand-ins for StableHLO, Shardy and torch-mlir's dialects, so that the
/// input of `mw-import` parses. Not for a host that links the real ones.
MLIR_CAPI_EXPORTED void mwRegisterForeignDialects(MlirDialectRegistry registry);

/// Like `mlirModuleCreateParse`, but locations name the file `name`, and input
/// past Meshwright's limits is refused.
MLIR_CAPI_EXPORTED MlirModule mwModuleCreateParse(MlirContext context,
                                                  MlirStringRef source,
                                                  MlirStringRef name);

//===----------------------------------------------------------------------===//
// #mw.mesh
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED bool mwAttributeIsAMesh(MlirAttribute attr);

/// With no `deviceIds`, each device's id is its position.
MLIR_CAPI_EXPORTED MlirAttribute mwMeshAttrGetChecked(
    MlirLocation loc, intptr_t numAxes, const MlirStringRef *names,
    const int64_t *sizes, intptr_t numDeviceIds, const int64_t *deviceIds);

MLIR_CAPI_EXPORTED intptr_t mwMeshAttrGetNumAxes(MlirAttribute attr);
MLIR_CAPI_EXPORTED MlirStringRef mwMeshAttrGetAxisName(MlirAttribute attr,
                                                       intptr_t pos);
MLIR_CAPI_EXPORTED int64_t mwMeshAttrGetAxisSize(MlirAttribute attr,
                                                 intptr_t pos);
/// Zero if ids are positions.
MLIR_CAPI_EXPORTED intptr_t mwMeshAttrGetNumDeviceIds(MlirAttribute attr);
MLIR_CAPI_EXPORTED int64_t mwMeshAttrGetDeviceId(MlirAttribute attr,
                                                 intptr_t pos);

/// Returns `attr` with one more group, a name for a list of `#mw.axis`.
MLIR_CAPI_EXPORTED MlirAttribute mwMeshAttrAddGroupChecked(
    MlirLocation loc, MlirAttribute attr, MlirStringRef name, intptr_t numAxes,
    const MlirAttribute *axes);

MLIR_CAPI_EXPORTED intptr_t mwMeshAttrGetNumGroups(MlirAttribute attr);
MLIR_CAPI_EXPORTED MlirStringRef mwMeshAttrGetGroupName(MlirAttribute attr,
                                                        intptr_t group);
MLIR_CAPI_EXPORTED intptr_t mwMeshAttrGetGroupNumAxes(MlirAttribute attr,
                                                      intptr_t group);
MLIR_CAPI_EXPORTED MlirAttribute mwMeshAttrGetGroupAxis(MlirAttribute attr,
                                                        intptr_t group,
                                                        intptr_t pos);

/// The mesh `<topology dp=2, tp=4>`, for the names "dp" and "tp" and the sizes
/// 2 and 4.
MLIR_CAPI_EXPORTED MlirAttribute
mwMeshAttrGetTopologyChecked(MlirLocation loc, intptr_t numSizes,
                             const MlirStringRef *names, const int64_t *sizes);

//===----------------------------------------------------------------------===//
// #mw.axis
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED bool mwAttributeIsAAxisRef(MlirAttribute attr);

/// `"name":(preSize)size`. A whole axis has the pre-size 1 and the size 0.
MLIR_CAPI_EXPORTED MlirAttribute mwAxisRefAttrGetChecked(MlirLocation loc,
                                                         MlirStringRef name,
                                                         int64_t preSize,
                                                         int64_t size);

MLIR_CAPI_EXPORTED MlirStringRef mwAxisRefAttrGetName(MlirAttribute attr);
MLIR_CAPI_EXPORTED int64_t mwAxisRefAttrGetPreSize(MlirAttribute attr);
MLIR_CAPI_EXPORTED int64_t mwAxisRefAttrGetSize(MlirAttribute attr);

//===----------------------------------------------------------------------===//
// #mw.dim_sharding
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED bool mwAttributeIsADimSharding(MlirAttribute attr);

/// A negative priority is none.
MLIR_CAPI_EXPORTED MlirAttribute mwDimShardingAttrGet(MlirContext context,
                                                      intptr_t numAxes,
                                                      const MlirAttribute *axes,
                                                      bool isOpen,
                                                      int64_t priority);

MLIR_CAPI_EXPORTED intptr_t mwDimShardingAttrGetNumAxes(MlirAttribute attr);
MLIR_CAPI_EXPORTED MlirAttribute mwDimShardingAttrGetAxis(MlirAttribute attr,
                                                          intptr_t pos);
MLIR_CAPI_EXPORTED bool mwDimShardingAttrIsOpen(MlirAttribute attr);
MLIR_CAPI_EXPORTED int64_t mwDimShardingAttrGetPriority(MlirAttribute attr);

//===----------------------------------------------------------------------===//
// #mw.sharding
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED bool mwAttributeIsASharding(MlirAttribute attr);

/// `combiner` is a keyword such as "sum". The axes are checked against the mesh
/// when the op that holds the attribute is verified.
MLIR_CAPI_EXPORTED MlirAttribute mwShardingAttrGetChecked(
    MlirLocation loc, MlirStringRef meshName, intptr_t numDims,
    const MlirAttribute *dims, intptr_t numReplicated,
    const MlirAttribute *replicated, intptr_t numUnreduced,
    const MlirAttribute *unreduced, MlirStringRef combiner);

MLIR_CAPI_EXPORTED MlirStringRef mwShardingAttrGetMeshName(MlirAttribute attr);
MLIR_CAPI_EXPORTED intptr_t mwShardingAttrGetNumDims(MlirAttribute attr);
MLIR_CAPI_EXPORTED MlirAttribute mwShardingAttrGetDim(MlirAttribute attr,
                                                      intptr_t pos);
MLIR_CAPI_EXPORTED intptr_t mwShardingAttrGetNumReplicated(MlirAttribute attr);
MLIR_CAPI_EXPORTED MlirAttribute mwShardingAttrGetReplicated(MlirAttribute attr,
                                                             intptr_t pos);
MLIR_CAPI_EXPORTED intptr_t mwShardingAttrGetNumUnreduced(MlirAttribute attr);
MLIR_CAPI_EXPORTED MlirAttribute mwShardingAttrGetUnreduced(MlirAttribute attr,
                                                            intptr_t pos);
MLIR_CAPI_EXPORTED MlirStringRef mwShardingAttrGetCombiner(MlirAttribute attr);

//===----------------------------------------------------------------------===//
// mw.mesh
//===----------------------------------------------------------------------===//

MLIR_CAPI_EXPORTED bool mwOperationIsAMesh(MlirOperation op);

/// Returns a detached op, which the caller owns. `grid` is a `#mw.mesh`.
MLIR_CAPI_EXPORTED MlirOperation mwMeshOpCreate(MlirLocation loc,
                                                MlirStringRef name,
                                                MlirAttribute grid);

/// Writes the part of a tensor of `shape` that each device holds, without
/// padding: `rank` offsets and `rank` extents for each device, in order of ids.
/// Emits an error if `sharding` does not suit the mesh or the shape.
MLIR_CAPI_EXPORTED MlirLogicalResult
mwMeshOpGetTiles(MlirOperation mesh, MlirAttribute sharding, intptr_t rank,
                 const int64_t *shape, int64_t *offsets, int64_t *extents);

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

/// The mesh of which `function` is one device's program, or null.
MLIR_CAPI_EXPORTED MlirOperation
mwFunctionGetPartitionMesh(MlirOperation function);

/// An argument or result as the caller sees it.
typedef struct MwGlobalValue {
  /// That of the whole tensor.
  MlirType type;
  /// Has no open dimension. Null unless the function is partitioned.
  MlirAttribute sharding;
} MwGlobalValue;

MLIR_CAPI_EXPORTED MwGlobalValue
mwFunctionGetGlobalArgument(MlirOperation function, intptr_t pos);
MLIR_CAPI_EXPORTED MwGlobalValue
mwFunctionGetGlobalResult(MlirOperation function, intptr_t pos);

#ifdef __cplusplus
}
#endif

#endif // MESHWRIGHT_C_DIALECT_H
