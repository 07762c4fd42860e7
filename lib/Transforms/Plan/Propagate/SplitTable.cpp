//===- SplitTable.cpp - Splits and costs, each computed once --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/Propagate/SplitTable.h"
#include "Transforms/Common/FactorAxes.h"
#include "Transforms/Plan/Propagate/Chooser.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;

/// Costs add seconds to bytes, so time decides only between plans that send the
/// same. For that, a rough speed of an elementwise op on a GPU will do.
static constexpr double secondsPerIteration = 4e-12;

const Split *SplitTable::getSplit(const Step &step,
                                  ArrayRef<PricedWindow> windows) {
  auto [entry, isNew] = kinds.try_emplace(getKey(describeStep(step, windows)));
  if (isNew)
    entry->second = {&step, llvm::to_vector<0>(windows), {}};
  return getSplit(entry->second, step.split);
}

const Split *SplitTable::getSplit(StepKind &kind, const FactorAxes &axes) {
  auto [entry, isNew] = kind.splits.try_emplace(axes);
  Split &split = entry->second;
  if (!isNew)
    return &split;

  const ShardingRule &rule = kind.example->rule;
  split = {&kind,
           &entry->first,
           {},
           {},
           secondsPerIteration * getLocalWork(rule, axes)};
  for (const ResultRule &result : rule.results)
    split.layouts.push_back(layouts.get(rule.getLayout(result, axes)));
  split.gradientLayouts = split.layouts;
  for (const OperandRule &operand : rule.operands) {
    Layout layout = rule.getLayout(operand, axes);
    split.layouts.push_back(layouts.get(layout));
    layout.setUnreduced(rule.getRemovedAxes(operand, axes), Combiner::Sum);
    split.gradientLayouts.push_back(layouts.get(layout));
  }
  for (const PricedWindow &window : kind.windows)
    split.ownCost += getHaloCost(costs, *kind.example, window, axes).bytes *
                     (withGradients ? 2 : 1);
  return &split;
}

static ArrayRef<DimRule> getDims(const ShardingRule &rule, unsigned slot) {
  return slot < rule.results.size()
             ? rule.results[slot].dims
             : rule.operands[slot - rule.results.size()].dims;
}

/// The factors that decide dimension `dim` of `slot`, with the axes that they
/// need for it to have `axes`.
static SmallVector<std::pair<unsigned, AxisList>>
findWantedAxes(const ShardingRule &rule, const FactorAxes &current,
               unsigned slot, unsigned dim, const AxisList &axes) {
  ArrayRef<DimRule> dims = getDims(rule, slot);
  SmallVector<std::pair<unsigned, AxisList>> wanted;
  if (dim < dims.size()) {
    Layout layout = Layout::getReplicated(dims.size());
    layout.dims[dim] = axes;
    FactorAxes projected = rule.project(dims, layout);
    for (unsigned factor : dims[dim].factors)
      wanted.emplace_back(factor, std::move(projected[factor]));
    return wanted;
  }

  if (rule.isContraction && slot < rule.results.size()) {
    // It can join a sum that is pending for the sake of its other terms.
    AxisList pending = axes;
    for (auto [factor, own] : llvm::zip_equal(rule.factors, current))
      if (factor.leavesUnreduced())
        pending = subtractAxes(pending, own);
    for (auto [index, factor, own] : llvm::enumerate(rule.factors, current))
      if (wanted.empty() && !pending.empty() && own.empty() &&
          factor.kind == FactorKind::Reduced &&
          factor.size >= getGroupSize(pending))
        wanted.emplace_back(index, pending);
    return wanted;
  }
  if (rule.factors.empty() || rule.factors.back().kind != FactorKind::Linear)
    return wanted;
  AxisList pending = axes;
  if (slot < rule.results.size()) {
    // The op's own reductions already leave the result unreduced along some.
    for (auto [factor, own] :
         llvm::zip(ArrayRef(rule.factors).drop_back(), current))
      if (factor.leavesUnreduced())
        pending = subtractAxes(pending, own);
  } else if (rule.operands[slot - rule.results.size()].role !=
             OperandRole::Linear) {
    return wanted;
  }
  wanted.emplace_back(rule.factors.size() - 1, std::move(pending));
  return wanted;
}

Move SplitTable::findMove(const Split &split, unsigned slot, unsigned dim,
                          const AxisList &axes) {
  const ShardingRule &rule = split.kind->example->rule;
  auto wanted = findWantedAxes(rule, *split.axes, slot, dim, axes);
  FactorAxes next = *split.axes;
  for (const auto &[factor, list] : wanted)
    for (AxisList &other : next)
      other = subtractAxes(other, list);
  for (const auto &[factor, list] : wanted)
    next[factor] = list;
  rule.legalize(next);
  if (next == *split.axes ||
      (rule.isContraction &&
       getSpeedup(rule, next) < getSpeedup(rule, *split.axes)))
    return {};

  Move move;
  move.split = getSplit(*split.kind, next);
  auto isWanted = [&](unsigned factor) {
    return llvm::is_contained(llvm::make_first_range(wanted), factor);
  };
  move.leavesUnreduced = rule.factors[wanted.front().first].leavesUnreduced();
  for (auto [index, before, after] :
       llvm::enumerate(split.layouts, move.split->layouts)) {
    ArrayRef<DimRule> dims = getDims(rule, index);
    for (unsigned spread = 0; spread <= dims.size(); ++spread) {
      const AxisList &list = getAxes(layouts[after], spread);
      // A dimension that merely gave its axes up is where the region ends.
      bool isMoved = spread < dims.size()
                         ? llvm::any_of(dims[spread].factors, isWanted)
                         : layouts[after].combiner == Combiner::Sum;
      if (isMoved && list != getAxes(layouts[before], spread))
        move.spreads.push_back(
            {static_cast<unsigned>(index), spread, axisLists.get(list)});
    }
  }
  return move;
}

const Move &SplitTable::getMove(const Split *split, unsigned slot, unsigned dim,
                                AxesId axes) {
  std::tuple key(slot, dim, axes);
  for (const auto &[known, move] : split->moves)
    if (known == key)
      return *move;
  moves.push_back(findMove(*split, slot, dim, axisLists[axes]));
  split->moves.emplace_back(key, &moves.back());
  return moves.back();
}

TypeId SplitTable::getTypeId(RankedTensorType type) {
  auto [entry, isNew] = typeIds.try_emplace(type, reshardCosts.size());
  if (isNew)
    reshardCosts.emplace_back().type = type;
  return entry->second;
}

double SplitTable::findCost(TypeId type, LayoutId source, LayoutId target) {
  TypeCosts &own = reshardCosts[type];
  auto [entry, isNew] = own.known.try_emplace(uint64_t{source} << 32 | target);
  if (isNew) {
    meshwright::CommCost cost =
        getReshardCost(costs, own.type, layouts[source], layouts[target]);
    entry->second = cost.bytes + cost.seconds;
  }
  return entry->second;
}

LayoutId SplitTable::getReduced(LayoutId layout) {
  if (layouts[layout].unreduced.empty())
    return layout;
  auto [entry, isNew] = reducedLayouts.try_emplace(layout);
  if (isNew)
    entry->second = layouts.get(layouts[layout].getReduced());
  return entry->second;
}
