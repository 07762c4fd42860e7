//===- Normalize.h - StableHLO that splits well -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_STABLEHLO_NORMALIZE_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_STABLEHLO_NORMALIZE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// Inlines composites, named computations and calls, and takes tuples apart.
LogicalResult flattenStableHlo(ModuleOp module);

/// Lets a reduction that picks one element, such as an argmax, first pick among
/// each of up to `numDevices` parts. Only the winners then cross devices.
void reduceInTwoRounds(Operation *op, int64_t numDevices);

/// Copies into the regions of `op` the constants that they take from above.
/// Reports an error if they take anything else.
LogicalResult isolateRegions(Operation *op);

/// Ties each result that may take a donated argument's place to that argument.
void tieDonations(FunctionOpInterface function);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_STABLEHLO_NORMALIZE_H
