//===- Linalg.h - Gradients of Linalg's structured ops ----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_GRADIENTS_LINALG_H
#define MESHWRIGHT_LIB_GRADIENTS_LINALG_H

#include "Gradients/Reductions.h"

namespace mlir::mw {

/// The loops of `op` whose iterations must be undone one at a time, because a
/// result is carried along them in a way that no combiner describes.
SmallVector<unsigned> getSequentialLoops(linalg::LinalgOp op);

/// Builds one op, or one nest of loops, for each active value that `op` reads.
class StructuredGradient {
public:
  StructuredGradient(linalg::LinalgOp op, ReverseSweep &sweep)
      : op(op), loc(op.getLoc()), sweep(sweep) {}

  LogicalResult run();

private:
  /// Seeds `iteration` from all results, and sweeps it back to `target`. The
  /// cotangent is null if it is zero.
  FailureOr<Value> sweepTo(Iteration &iteration, Value target);

  LogicalResult addTo(Value primal, Value target, AffineMap map);
  LogicalResult addToInit(OpResult result);

  // Tensors that the body takes from above.
  LogicalResult addToTable(Value table);
  LogicalResult scatterInto(Value table, bool isOnlyExtracted);

  linalg::LinalgOp op;
  Location loc;
  ReverseSweep &sweep;
  SmallVector<std::optional<ResultCotangent>, 1> results;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_GRADIENTS_LINALG_H
