//===- Chunks.h - The pass that fuses chunks --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_CHUNKS_H
#define MESHWRIGHT_TRANSFORMS_CHUNKS_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::mw {

#define GEN_PASS_DECL_FUSECHUNKS
#include "meshwright/Transforms/Grad/Passes.h.inc"

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_CHUNKS_H
