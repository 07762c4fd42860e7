//===- Verification.h - Checks that need the mesh ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_VERIFICATION_H
#define MESHWRIGHT_LIB_DIALECT_VERIFICATION_H

#include "meshwright/Dialect/Ops.h"

namespace mlir::mw {

using EmitErrorFn = function_ref<InFlightDiagnostic()>;

/// Finds the mesh that `user` names, or reports that there is none.
FailureOr<MeshOp> verifyMeshExists(Operation *user, FlatSymbolRefAttr name,
                                   EmitErrorFn emitError);

/// Checks that `mesh` has `axes` and that they can be used together.
LogicalResult verifyAxes(MeshOp mesh, ArrayRef<AxisRefAttr> axes,
                         EmitErrorFn emitError);

/// Both of these checks, for an op that works along `axes`.
FailureOr<MeshOp> verifyGroup(Operation *op, FlatSymbolRefAttr meshName,
                              ArrayRef<AxisRefAttr> axes);

LogicalResult verifyCombiner(Combiner combiner, Type elementType,
                             EmitErrorFn emitError);

/// Checks `sharding` against its mesh and a tensor's shape.
LogicalResult verifySharding(Operation *user, ShardingAttr sharding,
                             ArrayRef<int64_t> shape, EmitErrorFn emitError);

/// Checks `sharding` against its mesh and the type of a value.
LogicalResult verifySharding(Operation *user, ShardingAttr sharding, Type type,
                             EmitErrorFn emitError);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_VERIFICATION_H
