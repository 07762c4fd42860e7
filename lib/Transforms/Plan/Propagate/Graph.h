//===- Graph.h - A function as propagation sees it --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_GRAPH_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_GRAPH_H

#include "Analysis/Sites.h"
#include "mlir/IR/IRMapping.h"

#include <deque>
#include <set>

namespace mlir::mw::propagation {

struct Step;

/// A value, or several that control flow ties together.
struct Tensor {
  enum class Origin : uint8_t {
    Computed,
    /// Takes whatever its users need, as far as its annotation allows.
    Argument,
    /// Depends on no tensor argument, so it too can be made in any layout. It
    /// passes no hints on, or it would tie unrelated users together.
    Constant,
  };

  RankedTensorType type;
  double size = 1;
  Origin origin = Origin::Computed;
  /// Null for a function's result.
  Value value;
  /// The steps that read or make it.
  SmallVector<Step *, 2> steps;

  /// What the user wrote, or null; and the same as plain values.
  ShardingAttr annotation;
  Layout annotated;
  AxisList neverSplitBy;

  /// The argument whose layout it must have, or null.
  Tensor *twin = nullptr;

  /// What the annotations round about suggest. It only ever gains axes.
  Layout hint;
  /// What its users get, once that is decided.
  std::optional<Layout> layout;
  /// For an argument or a constant, what each user needs.
  SmallVector<Layout, 0> needs;

  int64_t getPriority(unsigned dim) const {
    return annotation ? annotation.getDims()[dim].getPriority().value_or(0) : 0;
  }

  /// The hint without the dimensions whose priority comes after `round`.
  Layout getHint(int64_t round) const;

  /// `base` with its open dimensions continued as `wanted` has them, where the
  /// axes are free.
  Layout extend(Layout base, const Layout &wanted,
                int64_t round = lastRound) const;

  /// Counts a dynamic extent as one.
  double getSize() const { return size; }

  static constexpr int64_t lastRound = std::numeric_limits<int64_t>::max();
};

/// A computation, or a transfer with the rule of an identity.
struct Step {
  Operation *op;
  ShardingRule rule;
  bool isTransfer;
  /// Its place in program order.
  unsigned index;
  /// As the rule lists them; null for what is no tensor.
  SmallVector<Tensor *, 3> operands = {};
  SmallVector<Tensor *, 1> results = {};
  /// How it is split, once that is decided.
  FactorAxes split = {};

  /// Nothing propagates through a reshard, though it has a cost.
  bool isBarrier() const { return isa<ReshardOp>(op); }
  bool makesConstants() const {
    return !results.empty() && results.front() &&
           results.front()->origin == Tensor::Origin::Constant;
  }

  /// Visits each tensor with its dimensions' factors, results first.
  void
  forEachTensor(function_ref<void(Tensor &, ArrayRef<DimRule>)> visit) const;
};

/// Deques keep addresses stable while they grow.
class Graph {
public:
  Graph(FunctionOpInterface function, MeshOp mesh);

  /// The priorities in use, in order. Zero is always one.
  std::set<int64_t> getPriorities() const;

  /// Records each sharding that is not null in the function, or in its copy if
  /// `copies` has one.
  void annotate(function_ref<ShardingAttr(const Tensor &)> getSharding,
                const IRMapping &copies) const;

  std::deque<Tensor> tensors;
  /// In program order.
  std::deque<Step> steps;
  /// One for each of the function's results; null for what is no tensor.
  SmallVector<Tensor *> functionResults;

private:
  Tensor &addTensor(RankedTensorType type, ShardingAttr annotation);
  Tensor *getTensor(Value value);
  Tensor *findTwin(const Transfer &site);
  Tensor *getTarget(const Transfer &site);
  void addComputation(Computation &&site);
  void addSources(Step &step, const Transfer &site);
  void connect(Step &step);

  FunctionOpInterface function;
  MeshOp mesh;
  DenseMap<Value, Tensor *> byValue;
};

} // namespace mlir::mw::propagation

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_GRAPH_H
