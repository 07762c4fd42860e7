//===- Residuals.h - What a backward pass need not keep ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A *residual* is a tensor of the forward pass that the backward pass reads.
// Take these layers, where * marks one:
//
//   x* -> norm* -> matmul* -> gelu* -> matmul -> add -> x'* -> norm* -> ...
//
// The forward pass is first cut into *segments*, where little is live: here at
// x and x'. What crosses a cut is always kept. Within a segment, a minimum cut
// then finds the fewest bytes from which the residuals can be made again. If
// only cheap ops may run twice, that is x and the first matmul's result. If all
// may, it is x alone.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_RESIDUALS_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_RESIDUALS_H

#include "Dialect/StepSettings.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

class Residuals {
public:
  /// `function` may be global or one device's. `forwardEnd` is what
  /// `findForwardEnd` gives for it.
  Residuals(FunctionOpInterface function, Operation *forwardEnd);

  /// One way for a segment to get its residuals to the backward pass.
  struct Choice {
    /// The ops that run a second time.
    SmallVector<Operation *, 0> remade;
    double keptBytes = 0;
  };

  /// Without the last, whose backward pass follows at once.
  size_t getNumSegments() const { return cuts.size() - 1; }
  /// What keeps the fewest bytes, with the ops that `level` may repeat.
  Choice choose(size_t segment, Recomputation level) const;

  /// The gathers of one weight, and the cheap ops before and after them.
  struct Gathering {
    SmallVector<Operation *, 4> ops;
    /// What the backward pass keeps of it, unless they run again.
    double keptBytes = 0;
  };
  ArrayRef<Gathering> getGatherings() const { return gatherings; }

private:
  struct Life {
    /// Positions in `forward`.
    size_t made, lastRead;
    bool isResidual = false;
    /// It comes from a contraction, unlike weights, data and masks.
    bool isActivation = false;
  };

  void findLives(Operation *forwardEnd);
  void findGatheringOps(FunctionOpInterface function);
  void groupGatheringOps();
  void findCuts();
  bool mayRemake(Operation *op, Recomputation level) const;

  std::vector<Operation *> forward;
  /// Of the tensors that the forward pass makes.
  DenseMap<Value, Life> lives;
  std::vector<Gathering> gatherings;
  /// The ops of all of those.
  SetVector<Operation *> gathering;
  /// Where each segment begins.
  SmallVector<size_t> cuts = {0};
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_RESIDUALS_H
