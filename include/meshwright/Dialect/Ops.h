//===- Ops.h - Ops of the mw dialect ----------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_OPS_H
#define MESHWRIGHT_DIALECT_OPS_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "meshwright/Dialect/CollectiveInterface.h.inc"

#define GET_OP_CLASSES
#include "meshwright/Dialect/Ops.h.inc"

namespace mlir::mw {

/// Whether a buffer of `type` has its elements in row-major order, without
/// gaps, as the `mw.nccl` ops require.
bool isContiguous(MemRefType type);

} // namespace mlir::mw

#endif // MESHWRIGHT_DIALECT_OPS_H
