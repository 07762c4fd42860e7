//===- OptimizeComm.h - Cheaper communication -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_OPTIMIZECOMM_H
#define MESHWRIGHT_TRANSFORMS_OPTIMIZECOMM_H

#include "meshwright/Transforms/PipelineOptions.h"

namespace mlir::mw {

#define GEN_PASS_DECL_OPTIMIZECOMM
#define GEN_PASS_DECL_OVERLAPEXCHANGES
#define GEN_PASS_DECL_SCHEDULECOMM
#include "meshwright/Transforms/Comm/Passes.h.inc"

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_OPTIMIZECOMM_H
