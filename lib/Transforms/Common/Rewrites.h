//===- Rewrites.h - Rewrites that keep annotations --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_REWRITES_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_REWRITES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::mw {

/// Inlines the calls in global functions, except recursive ones, and removes
/// the private functions that this leaves unused.
void inlineCalls(ModuleOp module);

/// Replaces the annotations on the results of `op` with constraints after it,
/// so that they outlive a rewrite of the op.
void detachAnnotations(RewriterBase &rewriter, Operation *op);

/// A constraint with no uses still says how its input is sharded, so it stays.
void eraseDeadOps(Region &region);

/// Replaces `op` with the block of its first region, which takes its operands.
void inlineFirstRegion(Operation *op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_REWRITES_H
