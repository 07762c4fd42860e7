//===- Passes.h - The passes in a loop over micro-batches -------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_STAGES_PASSES_H
#define MESHWRIGHT_LIB_TRANSFORMS_STAGES_PASSES_H

#include "Dialect/StageSettings.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::mw::stages {

/// The ops from a `mw.begin_pass` to its `mw.end_pass`.
struct MarkedPass {
  BeginPassOp begin;
  EndPassOp end;

  int32_t getStage() const {
    return static_cast<int32_t>(BeginPassOp(begin).getStage());
  }
  /// With the two markers.
  auto getOps() const {
    return llvm::make_range(begin->getIterator(), ++end->getIterator());
  }
};

/// Those of the loop over the micro-batches of `function`, if it is cut.
SmallVector<MarkedPass> findMarkedPasses(FunctionOpInterface function);

/// Checks that all of the loop is in `passes`, and that they share nothing but
/// what a stage keeps for its backward pass. The passes that follow the cut
/// rely on it.
LogicalResult verifyMarkedPasses(ArrayRef<MarkedPass> passes);

/// Fails, with an error, unless `value` can pass between two ranks.
LogicalResult verifySendable(Value value);

/// Scalars travel as tensors.
Type getMessageType(Type type);
Value buildPacking(OpBuilder &builder, Value value);
Value buildUnpacking(OpBuilder &builder, Value message, Type type);

/// Whether `value` is a tensor of more than one element.
bool isLarge(Value value);

/// Whether `op`, or an op in its regions, is a contraction or a convolution.
bool multiplies(Operation *op);

/// What `mw-outline-passes` will make the peak of `function`, a rank's, after
/// `finish`. That is applied to a copy.
double estimateOutlinedPeak(FunctionOpInterface function,
                            function_ref<void(FunctionOpInterface)> finish);

} // namespace mlir::mw::stages

#endif // MESHWRIGHT_LIB_TRANSFORMS_STAGES_PASSES_H
