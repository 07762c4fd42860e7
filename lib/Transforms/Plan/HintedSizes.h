//===- HintedSizes.h - Planning for dynamic shapes --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The planners price static shapes only. So a function with size hints is put
// aside, a specialized copy is planned in its place, and the decisions are
// carried back. Any sharding is correct for any op, since mw-insert-reshards
// makes up for what an op's dynamic form cannot do.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_HINTEDSIZES_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_HINTEDSIZES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::mw {

/// Calls `plan` while the functions that have size hints are static, and then
/// gives them back their dynamic shapes, with the shardings that they have got.
/// `plan` may change attributes and locations, and add or remove constraints
/// and reshards.
LogicalResult planAtHintedSizes(ModuleOp module,
                                function_ref<LogicalResult()> plan);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_HINTEDSIZES_H
