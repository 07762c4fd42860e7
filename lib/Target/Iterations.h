//===- Iterations.h - Linalg ops on buffers as scalar code ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_ITERATIONS_H
#define MESHWRIGHT_LIB_TARGET_ITERATIONS_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::mw {

/// Whether each element of the outputs of `op` belongs to one point of the same
/// loops, so that it can stay in a register while the other loops run.
bool hasPlainOutputs(linalg::LinalgOp op);

/// How each output combines its terms, if all do so in any order.
std::optional<SmallVector<Combiner>> getCombiners(linalg::LinalgOp op);

/// The loops of `op` in the order in which its largest operand lies in memory.
SmallVector<unsigned> getMemoryOrder(linalg::LinalgOp op);

/// The extent of each loop of `op`.
SmallVector<Value> buildExtents(OpBuilder &builder, linalg::LinalgOp op);

/// Where `operand` has its element of the iteration at `position`.
SmallVector<Value> buildIndices(OpBuilder &builder, OpOperand &operand,
                                ValueRange position);

/// Runs the body of `op` at `position`, from the elements `old` of its outputs,
/// and returns the new ones. One that the body does not read may be null.
SmallVector<Value> buildIteration(OpBuilder &builder, linalg::LinalgOp op,
                                  ValueRange position, ArrayRef<Value> old);

/// The nearest op before or after `op` in its block that may access a buffer.
Operation *getPreviousAccess(Operation *op);
Operation *getNextAccess(Operation *op);

/// The fill of the output `init` that its owner follows at once and overwrites
/// whole, or null.
linalg::FillOp findStartFill(OpOperand &init);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_ITERATIONS_H
