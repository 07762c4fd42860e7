//===- VerifySpmd.h - Checks across devices ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_VERIFYSPMD_H
#define MESHWRIGHT_TRANSFORMS_VERIFYSPMD_H

#include "mlir/Pass/Pass.h"

namespace mlir::mw {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "meshwright/Transforms/VerifySpmd.h.inc"

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_VERIFYSPMD_H
