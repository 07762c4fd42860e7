//===- LowerScatter.h - mw.scatter as loops ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CONVERSION_LOWERSCATTER_H
#define MESHWRIGHT_LIB_CONVERSION_LOWERSCATTER_H

#include "meshwright/Dialect/ScatterOps.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::mw {

/// Replaces `op` with loops over its updates.
LogicalResult lowerScatterToLoops(ScatterOp op, PatternRewriter &rewriter);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_CONVERSION_LOWERSCATTER_H
