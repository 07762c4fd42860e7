//===- Program.h - A function as the search sees it -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_PROGRAM_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_PROGRAM_H

#include "Transforms/Plan/AutoShard/Backward.h"
#include "Transforms/Plan/AutoShard/Runs.h"
#include "Transforms/Plan/Propagate/Pricing.h"
#include "meshwright/Dialect/Ops.h"

namespace mlir::mw {
struct Boundary;
} // namespace mlir::mw

namespace mlir::mw::search {

/// Each step has two moments, for its reshards and for itself. The backward
/// pass follows with two more for each, in reverse.
using Time = uint32_t;

/// A step's need for a tensor in one layout.
struct Use {
  const Step *step;
  /// The operands that it stands for; more than one in `x * x`.
  SmallVector<unsigned, 1> operands;
  bool hasGradient = false;
  /// The tensor, or its resharded copy, lives until just before this.
  Time end = 0;
  /// A copy lives until then too, since no kernel can make it again.
  Time copyEnd = 0;

  unsigned getSlot() const { return step->results.size() + operands.front(); }
};

/// A value and its uses, in program order.
struct Flow {
  const Tensor *tensor;
  Value value;
  SmallVector<Use, 1> uses = {};
};

/// All about a function that does not depend on the shardings.
class Program {
public:
  /// Ops in `function` must have no annotations but those in `wishes`.
  Program(FunctionOpInterface function, MeshOp mesh,
          const meshwright::Machine &machine,
          const DenseMap<Value, ShardingAttr> &wishes);

  /// `grad` differentiates the function, and may fail. It is null for a step
  /// that has no backward pass.
  LogicalResult analyze(std::unique_ptr<Pass> grad);

  /// Makes repeated layers share their choices. Returns whether there are any.
  bool tieLayers();

  static Time getReshardTime(const Step &step) { return 2 * step.index; }
  /// When `flow` is resharded for `use`. A result does not wait for the return.
  Time getReshardTime(const Flow &flow, const Use &use) const;
  Time getBackwardTime(const Step &step) const {
    return getEnd() - 2 - getReshardTime(step);
  }
  Time getEnd() const { return 4 * graph.steps.size(); }

  bool isParameter(const Tensor &tensor) const;
  /// Whether the results of `step` share its operand's memory.
  static bool isView(const Step &step);

  FunctionOpInterface function;
  MeshOp mesh;
  StepSettings settings;
  Graph graph;
  Backward backward;
  Runs runs;
  propagation::WindowsByStep windows;
  /// The steps that do not make constants, each with the first that is to be
  /// split as it is.
  llvm::MapVector<const Step *, const Step *> originals;
  /// The first step that makes each tensor, and which of its results that is.
  DenseMap<const Tensor *, std::pair<const Step *, unsigned>> makers;
  /// What the user asks of the results of computations.
  DenseMap<const Tensor *, ShardingAttr> wishes;
  /// The chunks of a fused argument or result must share a layout. For each,
  /// the largest of them.
  DenseMap<const Tensor *, const Tensor *> largestChunks;
  /// Constants have flows too, since they take memory.
  std::vector<Flow> flows;
  /// Parameters, and what is computed from them alone.
  DenseSet<const Tensor *> weights;
  /// The steps of a backward pass in the function that only hand gradients on
  /// to its results, so that no product waits for them.
  DenseSet<const Step *> finalSteps;
  /// When the backward pass begins, whoever built it, or else the end.
  Time forwardEnd = 0;
  /// The block that holds the two passes, and how often it runs.
  Block *passes = nullptr;
  double numMicrobatches = 1;

private:
  void tieChunks(ArrayRef<const Tensor *> tensors, const Boundary &boundary);
  void findFinalSteps();
  void findFlows();
  void findLifetimes();
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_PROGRAM_H
