//===- Backward.h - What the backward pass will need ------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_BACKWARD_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_BACKWARD_H

#include "Analysis/KernelTimes.h"
#include "Analysis/OpCosts.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Plan/Propagate/Graph.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::mw::search {

using propagation::Graph;
using propagation::Step;
using propagation::Tensor;

/// The backward pass of a graph, before it exists.
struct Backward {
  struct OfStep {
    /// The work of one run of the step on whole tensors, its forward pass
    /// included. The collectives are those of a manual region.
    SmallVector<meshwright::KernelWork, 0> kernels = {};
    SmallVector<Traffic, 0> traffic = {};
    /// How many of those kernels are the forward pass's.
    size_t numForwardKernels = 0;
    /// The results, then the operands, that it reads from the forward pass.
    llvm::SmallBitVector savedSlots;
    /// The slots that it makes again instead, with their reshards.
    llvm::SmallBitVector remadeSlots;
    /// The slots that its kernels make again from their sources, unless a
    /// reshard comes between.
    llvm::SmallBitVector fusedSlots;
    /// How many copies of the step it holds. Each loop or branch around the
    /// step may add one.
    unsigned numCopies = 0;
    /// Whether its results stay inside a kernel, unless they are saved.
    bool isFused = false;
  };

  /// No backward pass at all.
  Backward(const Graph &graph, MeshOp mesh, const meshwright::Machine &machine);

  /// Runs `grad` on a copy of `function`, so that the gradient rules themselves
  /// tell what they save and multiply. Reports ops that have no gradient.
  LogicalResult analyze(const Graph &graph, FunctionOpInterface function,
                        MeshOp mesh, std::unique_ptr<Pass> grad);

  /// For a function that holds its backward pass, after `forwardEnd`.
  void analyzeHeld(const Graph &graph, FunctionOpInterface function,
                   Operation *forwardEnd);

  /// The steps that recomputing at `level` repeats, if the function may.
  const DenseSet<const Step *> &getRemade(Recomputation level) const {
    return remade[llvm::to_underlying(level)];
  }

  /// Whether a gradient reaches any result of `step`.
  bool hasGradient(const Step &step) const {
    return llvm::any_of(step.results, [&](const Tensor *result) {
      return withGradient.contains(result);
    });
  }

  std::vector<OfStep> steps;
  DenseSet<const Tensor *> withGradient;
  /// The values that have a gradient, scalars among them.
  DenseSet<Value> active;
  /// What each byte costs that full recomputation saves over the selective one.
  double secondsPerSavedByte = 0;

private:
  using StepFinder = function_ref<void(Operation *, DenseSet<const Step *> &)>;
  void findRemade(FunctionOpInterface function, Operation *forwardEnd,
                  StepFinder addSteps);

  const meshwright::Machine &machine;
  std::array<DenseSet<const Step *>, 3> remade;
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_BACKWARD_H
