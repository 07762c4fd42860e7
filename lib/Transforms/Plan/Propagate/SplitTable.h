//===- SplitTable.h - Splits and costs, each computed once ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A model repeats a few kinds of op many times. Steps of one kind share their
// possible splits, and layouts are compared and priced by number.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_SPLITTABLE_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_SPLITTABLE_H

#include "Transforms/Plan/Propagate/Pricing.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::mw::propagation {

struct Move;
struct StepKind;
using TypeId = unsigned;

/// One way to split a kind of step. A *slot* numbers the step's results, then
/// its operands. Dimension `rank` of a slot stands for its unreduced axes.
struct Split {
  StepKind *kind;
  const FactorAxes *axes;
  SmallVector<LayoutId, 4> layouts;
  /// For an operand, the layout in which the step yields its gradient.
  SmallVector<LayoutId, 4> gradientLayouts;
  /// What the step costs apart from resharding: its halos and its work.
  double ownCost;
  /// Those asked for so far, by slot, dimension and axes.
  mutable SmallVector<
      std::pair<std::tuple<unsigned, unsigned, AxesId>, const Move *>, 0>
      moves = {};
};

/// The split that gives some dimension other axes, and how the change spreads.
struct Move {
  struct Spread {
    unsigned slot, dim;
    AxesId axes;
  };
  /// Null if the step cannot or need not change.
  const Split *split = nullptr;
  bool leavesUnreduced = false;
  SmallVector<Spread, 4> spreads;
};

struct StepKind {
  const Step *example;
  SmallVector<PricedWindow, 0> windows;
  std::map<FactorAxes, Split> splits;
};

class SplitTable {
public:
  SplitTable(meshwright::CostModel &costs, bool withGradients)
      : costs(costs), withGradients(withGradients) {}

  /// The split that `step` has now.
  const Split *getSplit(const Step &step, ArrayRef<PricedWindow> windows);

  /// The reference is valid for as long as the table is.
  const Move &getMove(const Split *split, unsigned slot, unsigned dim,
                      AxesId axes);

  /// The bytes that a reshard sends, and a trace of its time to settle ties.
  double getCost(TypeId type, LayoutId source, LayoutId target) {
    return source == target ? 0 : findCost(type, source, target);
  }
  TypeId getTypeId(RankedTensorType type);

  LayoutId getReduced(LayoutId layout);

  static const AxisList &getAxes(const Layout &layout, unsigned dim) {
    return dim < layout.dims.size() ? layout.dims[dim] : layout.unreduced;
  }

  Numbering<Layout> layouts;
  Numbering<AxisList> axisLists;

private:
  const Split *getSplit(StepKind &kind, const FactorAxes &axes);
  Move findMove(const Split &split, unsigned slot, unsigned dim,
                const AxisList &axes);
  double findCost(TypeId type, LayoutId source, LayoutId target);

  struct TypeCosts {
    RankedTensorType type;
    /// By source and target, in one word.
    DenseMap<uint64_t, double> known;
  };

  meshwright::CostModel &costs;
  bool withGradients;
  llvm::StringMap<StepKind> kinds;
  std::deque<Move> moves;
  DenseMap<Type, TypeId> typeIds;
  std::vector<TypeCosts> reshardCosts;
  DenseMap<LayoutId, LayoutId> reducedLayouts;
};

} // namespace mlir::mw::propagation

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_SPLITTABLE_H
