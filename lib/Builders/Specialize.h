//===- Specialize.h - A function at its hinted sizes ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_SPECIALIZE_H
#define MESHWRIGHT_LIB_BUILDERS_SPECIALIZE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// Gives the arguments of `function` the extents of their size hints, which it
/// removes, and makes every extent static that follows from those. It works on
/// whole tensors and on one device's program. Ops that make tensors stay in
/// place, and keep their tensor operands' positions.
///
/// The result does not verify if the hints contradict the program.
void specialize(FunctionOpInterface function);

/// A copy of `module` in which all is specialized, to be measured. Null if no
/// function has hints.
OwningOpRef<ModuleOp> copyAtHintedSizes(ModuleOp module);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_SPECIALIZE_H
