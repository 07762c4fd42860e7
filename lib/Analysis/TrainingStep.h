//===- TrainingStep.h - The parts of a training step ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_TRAININGSTEP_H
#define MESHWRIGHT_LIB_ANALYSIS_TRAININGSTEP_H

#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// Whether argument `index` is a parameter that an optimizer updates.
bool isTrained(FunctionOpInterface function, unsigned index);

/// The loop over the micro-batches of `function`, or null.
scf::ForOp findMicrobatchLoop(FunctionOpInterface function);

/// If `op` takes a value that such a loop carries to the one for the next trip,
/// the operand that has it. The op overwrites that.
OpOperand *getRunningTotal(Operation *op);

/// The block that holds the two passes: the body of that loop, if there is one.
Block &getPassesBlock(FunctionOpInterface function);

/// The ops of that block that give the loss, but for arithmetic on scalars: a
/// barrier through which it is returned, or else those that read larger
/// tensors. The loss is the first result that is one float.
SmallVector<Operation *> findLossReductions(FunctionOpInterface function);

/// The last of those, if a backward pass follows it. Otherwise null. For a
/// rank of a pipeline, it is the end of its last stage's forward pass.
Operation *findForwardEnd(FunctionOpInterface function);

/// Whether `op` only moves, maps or makes up elements, as a view, a cast, a
/// constant or a gather does.
bool onlyPreparesOperand(Operation *op);

/// The parameters of `function`, what such ops make of them, and the same
/// behind the barriers by which they enter a micro-batch.
DenseSet<Value> findWeights(FunctionOpInterface function);

/// Whether running `op` again gives the same results and changes no buffer.
bool isRepeatable(Operation *op);

/// Calls `visit` on each operand of `op` and each value that it captures.
void forEachRead(Operation *op, function_ref<void(OpOperand &)> visit);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_TRAININGSTEP_H
