//===- Linalg.h - Rules for Linalg's structured ops -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The first factors of such a rule are the op's loops, in order. Indexed
// factors follow if the body looks something up in a table.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RULES_LINALG_H
#define MESHWRIGHT_LIB_RULES_LINALG_H

#include "meshwright/Dialect/ShardingInterfaces.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::mw {

void localizeStructuredOp(RewriterBase &rewriter, linalg::LinalgOp op,
                          const OpPartition &partition);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_RULES_LINALG_H
