//===- Update.h - The optimizer's function ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_JIT_UPDATE_H
#define MESHWRIGHT_LIB_JIT_UPDATE_H

#include "meshwright/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::mw {

constexpr StringLiteral updateFunctionName = "update";

/// The positions of the `mw.param` arguments of `main`.
std::vector<size_t> getParameterIndices(func::FuncOp main);

/// Checks `@update` against `@main`, and moves it into a program of its own, in
/// which it is `@main`. Returns null if `module` has no such function.
FailureOr<OwningOpRef<ModuleOp>> extractUpdate(ModuleOp module);

/// Shards that program so that it takes the gradients of the sharded `model`,
/// and returns parameters and state as the next step takes them.
LogicalResult shardUpdate(ModuleOp program, func::FuncOp model,
                          const PipelineOptions &options);

/// Lets each result of `update` overwrite the argument that it replaces.
void allowUpdateInPlace(func::FuncOp update);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_JIT_UPDATE_H
