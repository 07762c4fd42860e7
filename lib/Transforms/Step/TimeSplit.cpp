//===- TimeSplit.cpp - A dimension split over time ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Step/TimeSplit.h"
#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

TimeSplit::TimeSplit(FunctionOpInterface function, int64_t count,
                     Filter mayJoin)
    : function(function), block(getPassesBlock(function)), count(count),
      mayJoin(std::move(mayJoin)) {
  auto visit = [&](Operation &op) {
    forEachRead(&op, [&](OpOperand &use) {
      if (isLearned(use.get()))
        learned.insert(&op);
    });
  };
  llvm::for_each(function.front(), visit);
  if (block.getParentOp() != function)
    llvm::for_each(block, visit);
  addSites();
}

/// Null if `op` is not in `block`.
Operation *TimeSplit::getTopOp(Operation *op) const {
  return block.findAncestorOpInBlock(*op);
}

bool TimeSplit::isNested(Value value) const {
  return getTopOp(value.getParentBlock()->getParentOp());
}

bool TimeSplit::isLearned(Value value) const {
  if (isNested(value))
    return learned.contains(getTopOp(value.getParentBlock()->getParentOp()));
  return isParameter(value) || learned.contains(value.getDefiningOp());
}

void TimeSplit::addSites() {
  forEachSite(
      function,
      [&](Computation &&site) {
        Site &added = sites.emplace_back(
            Site{site.op, std::move(site.rule), {}, /*isTransfer=*/false});
        for (Value result : site.op->getResults())
          added.results.push_back({result});
      },
      [&](Transfer &&site) {
        if (site.isReturn())
          return;
        ShardingRule rule;
        DimRules dims = rule.addFactors(site.getType().getShape());
        rule.results.push_back({dims});
        for (OpOperand *source : site.edge.sources)
          rule.operands.push_back({source, dims, OperandRole::Linear});
        sites.push_back({site.op,
                         std::move(rule),
                         {site.edge.targets},
                         /*isTransfer=*/true});
      });
  for (Site &site : sites) {
    for (const OperandRule &operand : site.rule.operands)
      neighbours[operand.use->get()].emplace_back(&site, &operand.dims);
    for (auto [values, result] :
         llvm::zip_equal(site.results, site.rule.results))
      for (Value value : values)
        neighbours[value].emplace_back(&site, &result.dims);
  }
}

//===----------------------------------------------------------------------===//
// Pieces
//===----------------------------------------------------------------------===//

std::optional<Cut> TimeSplit::getCut(const Site &site, ArrayRef<DimRule> dims) {
  if (!site.cut)
    return std::nullopt;
  for (auto [index, dim] : llvm::enumerate(dims)) {
    int64_t stride = site.cut->stride;
    for (unsigned factor : llvm::reverse(dim.factors)) {
      if (factor == site.cut->dim)
        return Cut{static_cast<unsigned>(index), stride};
      stride *= site.rule.factors[factor].size;
    }
  }
  return std::nullopt;
}

/// The factor of `site` that must be split for `dims` to be cut as `cut`.
std::optional<Cut>
TimeSplit::findFactor(const Site &site, ArrayRef<DimRule> dims, Cut cut) const {
  int64_t stride = cut.stride;
  for (unsigned index : llvm::reverse(dims[cut.dim].factors)) {
    const Factor &factor = site.rule.factors[index];
    if (factor.size <= 0)
      break;
    if (stride % factor.size == 0) {
      stride /= factor.size;
      continue;
    }
    bool isSplittable = factor.kind == FactorKind::Parallel ||
                        factor.kind == FactorKind::Reduced;
    if (isSplittable && factor.size % (stride * count) == 0)
      return Cut{index, stride};
    break;
  }
  return std::nullopt;
}

/// Whether some operand of `site` is read at other positions of `factor` than
/// those that are computed.
static bool shifts(const TimeSplit::Site &site, unsigned factor) {
  return llvm::any_of(site.rule.operands, [&](const OperandRule &operand) {
    return (site.rule.makesAnyRange && !operand.dims.empty() &&
            !hasFactor(operand.dims, factor)) ||
           llvm::any_of(operand.dims, [&](const DimRule &dim) {
             return dim.window && llvm::is_contained(dim.factors, factor);
           });
  });
}

void TimeSplit::join(Site &site, ArrayRef<DimRule> dims, Cut cut) {
  Operation *top = getTopOp(site.op);
  std::optional<Cut> factor = findFactor(site, dims, cut);
  if (!top || site.cut || !factor || shifts(site, factor->dim) || !mayJoin(top))
    return;
  // What needs no parameter can run outside as well, and sums are done there.
  bool reduces = site.rule.factors[factor->dim].kind == FactorKind::Reduced;
  if (!learned.contains(top) &&
      (reduces || isa<ShardedControlFlowOpInterface>(top)))
    return;

  site.cut = factor;
  inside.insert(top);
  for (const OperandRule &operand : site.rule.operands)
    if (std::optional<Cut> needed = getCut(site, operand.dims))
      worklist.emplace_back(operand.use->get(), *needed);
  for (auto [values, result] :
       llvm::zip_equal(site.results, site.rule.results)) {
    std::optional<Cut> made = getCut(site, result.dims);
    for (Value value : values) {
      if (made) {
        pieces.try_emplace(value, *made);
        worklist.emplace_back(value, *made);
      } else if (reduces) {
        terms.try_emplace(value, result.combiner);
      }
    }
  }
}

bool TimeSplit::spreadFrom(Value seed, Cut seedCut) {
  worklist.emplace_back(seed, seedCut);
  // Nearest first, so that a conflict shows where two ways meet.
  for (size_t next = 0; next < worklist.size(); ++next) {
    auto [value, cut] = worklist[next];
    if (!visited.insert(value).second)
      continue;
    for (auto [site, dims] : neighbours.lookup(value))
      join(*site, *dims, cut);
  }
  spreadTerms();
  return llvm::any_of(inside,
                      [&](Operation *op) { return learned.contains(op); });
}

//===----------------------------------------------------------------------===//
// Terms
//===----------------------------------------------------------------------===//

static bool isLinearIn(const TimeSplit::Site &site,
                       const OperandRule &operand) {
  if (operand.role == OperandRole::Linear ||
      (operand.role == OperandRole::Accumulator &&
       operand.combiner == Combiner::Sum))
    return true;
  // Rounding a term instead of the sum changes no more than the order does.
  return getMovement(site.op).passesElementsOn() &&
         operand.use->getOperandNumber() == 0 &&
         getElementTypeOrSelf(site.op->getOperand(0)).isFloat() &&
         getElementTypeOrSelf(site.op->getResult(0)).isFloat();
}

/// A term that is made inside control flow has to get out of it.
void TimeSplit::spreadTerms() {
  SmallVector<Value> pending;
  for (auto [value, combiner] : terms)
    if (combiner == Combiner::Sum)
      pending.push_back(value);
  while (!pending.empty()) {
    Value term = pending.pop_back_val();
    if (!isNested(term))
      continue;
    for (Site *site : llvm::make_first_range(neighbours.at(term))) {
      if (site->cut || site->takesTerms ||
          llvm::none_of(site->rule.operands, [&](const OperandRule &operand) {
            return operand.use->get() == term && isLinearIn(*site, operand);
          }))
        continue;
      site->takesTerms = true;
      for (ArrayRef<Value> values : site->results)
        for (Value value : values)
          if (terms.try_emplace(value, Combiner::Sum).second)
            pending.push_back(value);
    }
  }
}

//===----------------------------------------------------------------------===//
// Obstacles
//===----------------------------------------------------------------------===//

static constexpr StringLiteral mixes = "combines elements of different parts";
static constexpr StringLiteral needsTotal =
    "needs a sum over all parts before each part can go on";

static bool isZeroOrUnset(Value value) {
  auto splat = dyn_cast_or_null<FloatAttr>(getSplatValue(value));
  return (splat && splat.getValue().isZero()) ||
         value.getDefiningOp<tensor::EmptyOp>();
}

/// For a site in the loop.
std::optional<Obstacle> TimeSplit::checkOperands(const Site &site) const {
  bool reduces =
      site.cut && site.rule.factors[site.cut->dim].kind == FactorKind::Reduced;
  for (const OperandRule &operand : site.rule.operands) {
    Value value = operand.use->get();
    bool startsSum = reduces && operand.role == OperandRole::Accumulator;
    // The loop adds such a start value afterwards.
    if (startsSum && site.op->getBlock() == &block)
      continue;
    bool isSummand =
        startsSum || (site.takesTerms && isLinearIn(site, operand));
    if (terms.contains(value) ? !isSummand : isSummand && !isZeroOrUnset(value))
      return Obstacle{site.op, needsTotal};
    if (auto piece = pieces.find(value);
        piece != pieces.end() && (isNested(value) || isLearned(value)) &&
        piece->second != getCut(site, operand.dims))
      return Obstacle{site.op, mixes};
  }
  return std::nullopt;
}

std::optional<Obstacle>
TimeSplit::findObstacle(function_ref<bool(Operation *)> mayReadWhole) {
  DenseSet<OpOperand *> startValues;
  for (const Site &site : sites) {
    if (!inside.contains(getTopOp(site.op)))
      continue;
    if (std::optional<Obstacle> obstacle = checkOperands(site))
      return obstacle;
    for (Value result : site.op->getResults())
      if (terms.contains(result) && !isa<RankedTensorType>(result.getType()))
        return Obstacle{site.op, needsTotal};
    for (const OperandRule &operand : site.rule.operands)
      if (operand.role == OperandRole::Accumulator &&
          site.op == getTopOp(site.op) && terms.contains(site.op->getResult(0)))
        startValues.insert(operand.use);
  }

  // What can be had only after the loop.
  DenseSet<Operation *> after;
  std::optional<Obstacle> obstacle;
  for (Operation &op : block) {
    bool isInside = inside.contains(&op);
    if (isInside && isa<OpaqueOp>(op))
      return Obstacle{&op,
                      "is another engine's op, which only that can resize"};
    if (isInside && !isRepeatable(&op))
      return Obstacle{&op, "may have side effects"};
    forEachRead(&op, [&](OpOperand &use) {
      Operation *source = use.get().getDefiningOp();
      bool isFromLoop = inside.contains(source) && learned.contains(source);
      if (obstacle || startValues.contains(&use))
        return;
      if (isInside) {
        if (after.contains(source) || terms.contains(use.get()))
          obstacle = {&op, needsTotal};
        return;
      }
      if (isFromLoop || after.contains(source))
        after.insert(&op);
      auto type = dyn_cast<ShapedType>(use.get().getType());
      if (isFromLoop && pieces.contains(use.get()) && !mayReadWhole(&op))
        obstacle = {&op, mixes};
      else if (isFromLoop &&
               !(type ? type.hasStaticShape()
                      : use.get().getType().isIntOrIndexOrFloat()))
        obstacle = {source, "gives a result whose size is not known"};
    });
    if (obstacle)
      return obstacle;
  }
  return std::nullopt;
}
