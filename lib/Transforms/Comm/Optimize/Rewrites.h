//===- Rewrites.h - Rewrites of collectives ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every pattern is rooted at a collective, so the driver never has to look at
// the rest of a program. None looks through a comm action, and so the result
// can be differentiated whenever the input could.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMM_OPTIMIZE_REWRITES_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMM_OPTIMIZE_REWRITES_H

#include "meshwright/Dialect/Ops.h"
#include "meshwright/Sharding/Machine.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::mw {

/// For two collectives in a row. `machine` must outlive the patterns.
void populateChainPatterns(RewritePatternSet &patterns,
                           const meshwright::Machine &machine);

/// For collectives whose results are added, at once or over a loop.
void populateSumPatterns(RewritePatternSet &patterns);

/// For all-reduces that linear ops follow.
void populateSinkPatterns(RewritePatternSet &patterns);

/// For all-reduces to which only one device adds anything.
void populateOwnerPatterns(RewritePatternSet &patterns);

/// Whether the two do the same to their operands, whatever layouts they record.
bool isSameCollective(Operation *lhs, Operation *rhs);

/// Makes `kept` stand for `other` too, in its location and its layouts.
void absorbCollective(Operation *kept, Operation *other);

/// Sets or, for null, removes the layouts that the collective `op` records.
void setTransition(Operation *op, TransitionAttr transition);

/// Whether `op` adds its first two operands, element by element.
bool isAddition(Operation *op);

/// The only user of `value`, if it has one use, in its own block. A rewrite
/// that crossed into a region could run a collective more often.
inline Operation *getOnlyUser(Value value) {
  if (!value.hasOneUse())
    return nullptr;
  Operation *user = *value.user_begin();
  return user->getBlock() == value.getParentBlock() ? user : nullptr;
}

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMM_OPTIMIZE_REWRITES_H
