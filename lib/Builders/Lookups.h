//===- Lookups.h - Table lookups as Linalg ops ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_LOOKUPS_H
#define MESHWRIGHT_LIB_BUILDERS_LOOKUPS_H

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::mw {

/// Replaces `op` with a `linalg.generic` that reads the source element by
/// element.
void lowerGather(RewriterBase &rewriter, tensor::GatherOp op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_LOOKUPS_H
