//===- LegalizeComm.h - Collectives for NCCL --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_LEGALIZECOMM_H
#define MESHWRIGHT_TRANSFORMS_LEGALIZECOMM_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::mw {

#define GEN_PASS_DECL_LEGALIZECOMM
#include "meshwright/Transforms/Comm/Passes.h.inc"

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_LEGALIZECOMM_H
