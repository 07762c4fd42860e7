//===- VerifySpmd.h - Checks across devices ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_VERIFYSPMD_H
#define MESHWRIGHT_TRANSFORMS_VERIFYSPMD_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::mw {

#define GEN_PASS_DECL_VERIFYSPMDPASS
#include "meshwright/Transforms/Partition/Passes.h.inc"

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_VERIFYSPMD_H
