//===- Chooser.cpp - The cheapest way to split one op ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/Propagate/Chooser.h"
#include "Transforms/Common/FactorAxes.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;
using meshwright::CommCost;

double propagation::getSpeedup(const ShardingRule &rule,
                               const FactorAxes &axes) {
  auto devices =
      static_cast<double>(getGroupSize(meshwright::flattenAxes(axes)));
  double speedup =
      getLocalWork(rule, FactorAxes(axes.size())) / getLocalWork(rule, axes);
  return speedup > 0.98 * devices ? devices : speedup;
}

CommCost Chooser::getCostToRead(const Tensor &tensor, const Layout &need) {
  if (tensor.origin == Tensor::Origin::Constant)
    return {};
  if (tensor.layout)
    return getReshardCost(costs, tensor.type, *tensor.layout, need);
  bool isArgument = tensor.origin == Tensor::Origin::Argument;
  return getReshardCost(
      costs, tensor.type,
      tensor.extend(isArgument ? tensor.annotated : tensor.hint, need), need);
}

CommCost Chooser::getCostToDeliver(const Tensor &tensor, const Layout &made) {
  return getReshardCost(costs, tensor.type, made,
                        tensor.extend(tensor.hint, made));
}

Chooser::Score Chooser::score(const Step &step, const FactorAxes &axes) {
  Score score;
  CommCost cost;
  for (auto [tensor, operand] :
       llvm::zip_equal(step.operands, step.rule.operands))
    if (tensor)
      cost += getCostToRead(*tensor, step.rule.getLayout(operand, axes));

  for (auto [tensor, result] :
       llvm::zip_equal(step.results, step.rule.results)) {
    if (!tensor)
      continue;
    Layout made = step.rule.getLayout(result, axes);
    cost += getCostToDeliver(*tensor, made);
    cost.bytes += getGrowthCost(step, *tensor, made);
    // An annotation with no unreduced axes may describe the completed result.
    bool isCompletedLater =
        !made.unreduced.empty() && tensor->annotated.unreduced.empty();
    if (tensor->annotation && !step.isTransfer && !isCompletedLater)
      score.defiesAnnotation |= made != tensor->extend(tensor->annotated, made);
  }

  score.bytes = cost.bytes;
  score.seconds = cost.seconds;
  AxisList used = meshwright::flattenAxes(axes);
  score.minusDevices = -getGroupSize(used);
  score.minusAxes = -std::ssize(used);
  if (step.rule.isContraction)
    score.minusContractionSpeedup = -getSpeedup(step.rule, axes);
  return score;
}

/// The distinct splits that single tensors of `step` ask for, largest first.
static SmallVector<FactorAxes> getSuggestions(const Step &step, int64_t round) {
  SmallVector<std::pair<Tensor *, ArrayRef<DimRule>>> tensors;
  step.forEachTensor([&](Tensor &tensor, ArrayRef<DimRule> dims) {
    auto *smaller = llvm::find_if(tensors, [&](const auto &other) {
      return other.first->getSize() < tensor.getSize();
    });
    tensors.insert(smaller, {&tensor, dims});
  });

  SmallVector<FactorAxes> suggestions;
  auto suggest = [&](FactorAxes axes) {
    if (!meshwright::flattenAxes(axes).empty() &&
        !llvm::is_contained(suggestions, axes))
      suggestions.push_back(std::move(axes));
  };
  for (auto [tensor, dims] : tensors) {
    Layout layout = tensor->layout ? *tensor->layout : tensor->getHint(round);
    suggest(step.rule.project(dims, layout));
    // The hint may have outgrown what an annotated result can be made in.
    if (tensor->annotation && llvm::is_contained(step.results, tensor) &&
        round == Tensor::lastRound)
      suggest(step.rule.project(dims, tensor->annotated));
  }

  // Last, so that they go where an operand has the axes, if one does.
  for (Tensor *result : step.results) {
    if (!result || result->annotated.unreduced.empty())
      continue;
    FactorAxes axes(step.rule.factors.size());
    assignUnreducedAxes(step.rule, axes, result->annotated.unreduced);
    suggest(axes);
  }
  return suggestions;
}

/// The split that all tensors of `step` already have, if they do. Most do, and
/// this is much cheaper than scoring.
static std::optional<FactorAxes> findAgreedSplit(const Step &step) {
  SmallVector<const AxisList *, 8> lists(step.rule.factors.size());
  bool agree = true;
  step.forEachTensor([&](Tensor &tensor, ArrayRef<DimRule> dims) {
    if (tensor.origin == Tensor::Origin::Constant)
      return;
    const Layout &layout = tensor.layout ? *tensor.layout : tensor.hint;
    agree &= layout.unreduced.empty() && (tensor.layout || !tensor.annotation ||
                                          tensor.annotation.isClosed());
    for (auto [dim, axes] : llvm::zip_equal(dims, layout.dims)) {
      if (dim.factors.size() != 1) {
        agree &= dim.factors.empty() && axes.empty();
        continue;
      }
      const AxisList *&list = lists[dim.factors.front()];
      const Factor &factor = step.rule.factors[dim.factors.front()];
      agree &= (!list || *list == axes) &&
               (axes.empty() ||
                (factor.kind == FactorKind::Parallel && !factor.evenOnly));
      list = &axes;
    }
  });
  if (!agree)
    return std::nullopt;
  return llvm::map_to_vector<4>(
      lists, [](const AxisList *list) { return list ? *list : AxisList(); });
}

FactorAxes Chooser::chooseSplit(const Step &step, int64_t round) {
  if (std::optional<FactorAxes> agreed = findAgreedSplit(step))
    return std::move(*agreed);
  SmallVector<int64_t, 64> words = describeStep(step, {});
  words.append({round, step.isTransfer});
  step.forEachTensor([&](Tensor &tensor, ArrayRef<DimRule>) {
    words.append(
        {reinterpret_cast<intptr_t>(tensor.annotation.getAsOpaquePointer()),
         llvm::to_underlying(tensor.origin), tensor.layout.has_value(),
         llvm::is_contained(step.results, &tensor)});
    describeLayout(tensor.hint, words);
    if (tensor.layout)
      describeLayout(*tensor.layout, words);
  });
  auto [choice, isNew] = choices.try_emplace(getKey(words));
  if (isNew)
    choice->second = compareSplits(step, round);
  return choice->second;
}

FactorAxes Chooser::compareSplits(const Step &step, int64_t round) {
  FactorAxes best(step.rule.factors.size());
  SmallVector<FactorAxes> suggestions = getSuggestions(step, round);
  if (suggestions.empty())
    return best;

  std::optional<Score> bestScore;
  SmallVector<FactorAxes> tried;
  auto consider = [&](FactorAxes axes) {
    step.rule.legalize(axes);
    if (llvm::is_contained(tried, axes))
      return;
    tried.push_back(axes);
    if (Score candidate = score(step, axes);
        !bestScore || candidate < *bestScore) {
      bestScore = candidate;
      best = std::move(axes);
    }
  };

  // Earlier suggestions win conflicts, so each pair gets to go first.
  for (const FactorAxes &first : suggestions) {
    consider(first);
    for (const FactorAxes &second : suggestions) {
      if (&second == &first)
        continue;
      FactorAxes axes = first;
      extendFactorAxes(axes, second);
      consider(axes);
      for (const FactorAxes &other : suggestions)
        extendFactorAxes(axes, other);
      consider(std::move(axes));
    }
  }
  if (bestScore->bytes > 0 || bestScore->defiesAnnotation)
    consider(FactorAxes(step.rule.factors.size()));
  return best;
}

Layout Chooser::chooseTarget(const Step &step) {
  const Tensor &target = *step.results.front();
  std::optional<std::pair<CommCost, Layout>> best;
  auto consider = [&](Layout layout) {
    CommCost cost;
    for (Tensor *source : step.operands)
      cost += getCostToRead(*source, layout);
    // A function's result has no users whose wishes the hint could stand for.
    if (target.value)
      cost += getCostToDeliver(target, layout);
    if (!best || cost < best->first)
      best = {cost, std::move(layout)};
  };
  for (Tensor *source : step.operands)
    if (source->layout)
      consider(target.extend(target.hint, *source->layout));
  consider(target.hint);
  for (Tensor *source : step.operands)
    if (source->layout)
      consider(target.extend(target.annotated, *source->layout));
  return best->second;
}
