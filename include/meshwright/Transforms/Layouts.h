//===- Layouts.h - Passes for parallel layouts ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_LAYOUTS_H
#define MESHWRIGHT_TRANSFORMS_LAYOUTS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::mw {

#define GEN_PASS_DECL_EMULATEMANUAL
#define GEN_PASS_DECL_LOWEREXPERTS
#define GEN_PASS_DECL_SEQUENCEPARALLEL
#include "meshwright/Transforms/Import/Passes.h.inc"

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_LAYOUTS_H
