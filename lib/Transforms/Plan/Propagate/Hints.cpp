//===- Hints.cpp - Spreading annotations both ways ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Hints only gain axes, so the first to reach a tensor stays. The order
// therefore goes from the safest inference to the boldest: for each priority,
// first between tensors of equal or falling size, then through broadcasts and
// contractions, and last through the ops whose tensors disagree.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/Propagate/Hints.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;

namespace {

enum class Stage : uint8_t { FromLargest, FromAll };

struct Consensus {
  /// What no tensor of the step contradicts.
  FactorAxes axes;
  bool hasConflict = false;
  /// Some tensor was too small to be heard at this stage.
  bool isPartial = false;
};

class HintSpreader {
public:
  HintSpreader(Graph &graph, Chooser &chooser, int64_t round)
      : graph(graph), chooser(chooser), round(round),
        isQueued(graph.steps.size()), isUnheard(graph.steps.size(), true),
        hasConflict(graph.steps.size()) {}

  void run();

private:
  Consensus findConsensus(const Step &step, Stage stage) const;
  void apply(const Step &step, FactorAxes axes);
  void enqueue(const Step *step);
  void drain(Stage stage);

  Graph &graph;
  Chooser &chooser;
  int64_t round;
  std::deque<const Step *> queue;
  /// By step: whether it is in the queue, has yet to hear from all its tensors,
  /// and found them in conflict when it last did.
  llvm::BitVector isQueued, isUnheard, hasConflict;
};

} // namespace

/// Whether the hints of all tensors follow from those of one, so that there is
/// nothing to spread. That holds at most visits, and is cheap to see.
static bool isSettled(const Step &step) {
  SmallVector<const AxisList *, 8> lists(step.rule.factors.size());
  bool agree = true;
  int64_t mostSplit = 0;
  step.forEachTensor([&](Tensor &tensor, ArrayRef<DimRule> dims) {
    if (!agree || tensor.origin == Tensor::Origin::Constant)
      return;
    int64_t numSplit = 0;
    for (auto [dim, axes] : llvm::zip_equal(dims, tensor.hint.dims)) {
      agree &= dim.factors.size() == 1 || axes.empty();
      numSplit += !axes.empty();
      for (unsigned factor : dim.factors) {
        agree &= !lists[factor] || *lists[factor] == axes;
        lists[factor] = &axes;
      }
    }
    mostSplit = std::max(mostSplit, numSplit);
  });
  return agree && mostSplit == llvm::count_if(lists, [](const AxisList *list) {
                    return list && !list->empty();
                  });
}

static bool hasRivals(ArrayRef<AxisList> lists) {
  for (auto [index, list] : llvm::enumerate(lists))
    for (const AxisList &earlier : lists.take_front(index))
      for (const AxisRef &axis : list)
        if (conflictsWithAny(axis, earlier))
          return true;
  return false;
}

Consensus HintSpreader::findConsensus(const Step &step, Stage stage) const {
  double smallest = 0;
  if (stage == Stage::FromLargest)
    step.forEachTensor([&](Tensor &tensor, ArrayRef<DimRule>) {
      smallest = std::max(smallest, tensor.getSize());
    });

  Consensus consensus{FactorAxes(step.rule.factors.size())};
  llvm::SmallBitVector hasDiverged(step.rule.factors.size());
  step.forEachTensor([&](Tensor &tensor, ArrayRef<DimRule> dims) {
    if (tensor.origin == Tensor::Origin::Constant)
      return;
    if (tensor.getSize() < smallest) {
      consensus.isPartial = true;
      return;
    }
    FactorAxes own = tensor.annotation
                         ? step.rule.project(dims, tensor.getHint(round))
                         : step.rule.project(dims, tensor.hint);
    for (auto [factor, agreed, wanted] : llvm::enumerate(consensus.axes, own)) {
      if (isPrefixOf(wanted, agreed))
        continue;
      if (!hasDiverged.test(factor) && isPrefixOf(agreed, wanted)) {
        agreed = std::move(wanted);
        continue;
      }
      agreed = getCommonPrefix(agreed, wanted);
      hasDiverged.set(factor);
    }
  });
  consensus.hasConflict = hasDiverged.any();

  // An axis that two factors claim goes to neither.
  if (!hasRivals(consensus.axes))
    return consensus;
  FactorAxes claimed = consensus.axes;
  for (auto [agreed, own] : llvm::zip_equal(consensus.axes, claimed)) {
    if (own.empty())
      continue;
    own.clear();
    AxisList kept = getFreePrefix(agreed, meshwright::flattenAxes(claimed));
    consensus.hasConflict |= kept != agreed;
    own = std::exchange(agreed, std::move(kept));
  }
  return consensus;
}

void HintSpreader::apply(const Step &step, FactorAxes axes) {
  if (llvm::all_of(axes, [](const AxisList &list) { return list.empty(); }))
    return;
  step.rule.legalize(axes);
  auto extend = [&](Tensor *tensor, const auto &part) {
    if (!tensor || tensor->origin == Tensor::Origin::Constant)
      return;
    // Most tensors agree already, which is much cheaper to see than to compute.
    if (llvm::all_of_zip(part.dims, tensor->hint.dims,
                         [&](const DimRule &dim, const AxisList &own) {
                           return dim.factors.empty() ||
                                  (dim.factors.size() == 1 &&
                                   own == axes[dim.factors.front()]);
                         }))
      return;
    Layout extended = step.rule.getLayout(part, axes);
    // A tensor of which nothing is known yet can take any layout.
    if (!tensor->annotation && tensor->hint.getSplitAxes().empty())
      extended.setUnreduced({}, Combiner::Sum);
    else
      extended = tensor->extend(tensor->hint, extended, round);
    if (extended == tensor->hint)
      return;
    tensor->hint = std::move(extended);
    for (const Step *neighbour : tensor->steps)
      if (neighbour != &step)
        enqueue(neighbour);
  };
  for (auto [tensor, result] : llvm::zip_equal(step.results, step.rule.results))
    extend(tensor, result);
  for (auto [tensor, operand] :
       llvm::zip_equal(step.operands, step.rule.operands))
    extend(tensor, operand);
}

void HintSpreader::enqueue(const Step *step) {
  if (step->isBarrier() || step->makesConstants() || isQueued.test(step->index))
    return;
  isQueued.set(step->index);
  queue.push_back(step);
}

void HintSpreader::drain(Stage stage) {
  while (!queue.empty()) {
    const Step *step = queue.front();
    queue.pop_front();
    isQueued.reset(step->index);
    if (stage == Stage::FromLargest && step->rule.isContraction)
      continue;
    Consensus consensus =
        isSettled(*step) ? Consensus() : findConsensus(*step, stage);
    isUnheard[step->index] = consensus.isPartial;
    hasConflict[step->index] = consensus.hasConflict;
    apply(*step, std::move(consensus.axes));
  }
}

void HintSpreader::run() {
  for (Stage stage : {Stage::FromLargest, Stage::FromAll}) {
    for (const Step &step : graph.steps)
      if (isUnheard.test(step.index))
        enqueue(&step);
    drain(stage);
  }
  // What one decision implies is spread before the next one is made.
  for (const Step &step : graph.steps) {
    if (!hasConflict.test(step.index))
      continue;
    apply(step, chooser.chooseSplit(step, round));
    drain(Stage::FromAll);
  }
}

void propagation::spreadHints(Graph &graph, Chooser &chooser) {
  for (int64_t round : graph.getPriorities())
    HintSpreader(graph, chooser, round).run();
}
