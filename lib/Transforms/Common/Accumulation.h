//===- Accumulation.h - Sums over the trips of a loop -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_ACCUMULATION_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_ACCUMULATION_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::mw {

/// What `combiner` ignores, in the shape of `like` and with elements of
/// `elementType`. It does not read `like`, which must be static.
Value buildNeutralLike(OpBuilder &builder, Location loc, Type like,
                       Type elementType, Combiner combiner = Combiner::Sum);

/// Combines `term`, which may be narrower, into `total`, in place.
Value buildAccumulation(OpBuilder &builder, Location loc, Value total,
                        Value term, Combiner combiner = Combiner::Sum);

/// The term, if `op` is such a sum of tensors. Otherwise null.
Value getAccumulatedTerm(Operation *op);

/// Whether a sum may as well be taken before `op` as after it.
bool commutesWithSum(Operation *op);

/// Replaces `loop` with one that also starts from `inits`. Its body must take
/// and yield those already.
scf::ForOp addInits(scf::ForOp loop, ValueRange inits);

/// Moves each op of `block` that precedes what it reads to just after that.
/// Unlike upstream's sort, this takes linear time and moves nothing else.
void sortOps(Block &block);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_ACCUMULATION_H
