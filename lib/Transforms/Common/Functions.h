//===- Functions.h - Which functions are sharded, and on what ---*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_FUNCTIONS_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_FUNCTIONS_H

#include "meshwright/Dialect/Ops.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// Visits the ops in `root` in program order, leaving out the scalar code in
/// the bodies of Linalg ops, which is most of a program.
void walkTensorOps(Operation *root, function_ref<void(Operation *)> visit);

/// Calls `update` on each sharding in `function` and its signature, and stores
/// what it returns. `visitOp` sees each op on the way.
void updateShardings(FunctionOpInterface function,
                     function_ref<ShardingAttr(ShardingAttr, Location)> update,
                     function_ref<void(Operation *)> visitOp = nullptr);

/// The global functions of `module` that have annotations, or that are public
/// and not called. The others run whole wherever they are called.
SmallVector<FunctionOpInterface> getFunctionsToShard(ModuleOp module);

/// Calls `transform` on each of those, with the one mesh that it uses.
LogicalResult forEachFunctionToShard(
    ModuleOp module,
    function_ref<LogicalResult(FunctionOpInterface, MeshOp)> transform);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_FUNCTIONS_H
