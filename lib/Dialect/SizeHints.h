//===- SizeHints.h - Dynamic dimensions that can be split -------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A function whose arguments have size hints is planned, and reported on, as if
// it had those sizes. Its dynamic dimensions can then be split, though only
// evenly: a shard's extent is dynamic too, and is the whole one over the number
// of blocks.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_SIZEHINTS_H
#define MESHWRIGHT_LIB_DIALECT_SIZEHINTS_H

#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// On an argument: a typical extent for each dynamic dimension of the whole
/// tensor. If one argument has it, all that have a dynamic dimension do.
constexpr StringLiteral sizeHintAttrName = "mw.size_hint";

/// On a slice, an insertion or a `tensor.extract` at a loop's index: the
/// dynamic dimensions of which it covers all at the hinted sizes. Planning sets
/// it. Where such a dimension is split, partitioning adds a check that this
/// holds at run time too. On an op that broadcasts implicitly, it lists those
/// that no dynamic operand is broadcast along; an extent of one would not
/// divide.
constexpr StringLiteral coversAttrName = "mw.covers";

/// Empty if the argument has no hint.
ArrayRef<int64_t> getSizeHint(FunctionOpInterface function, unsigned argument);

/// Whether `op` is a function with hints, or lies in one.
bool hasSizeHints(Operation *op);

bool coversDim(Operation *op, unsigned dim);

LogicalResult verifySizeHint(FunctionOpInterface function, unsigned argument,
                             function_ref<InFlightDiagnostic()> emitError);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_SIZEHINTS_H
