//===- TiedSums.cpp - Gradients of weights in several stages --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tied embedding's gradient has a term from the last stage and one from the
// first. As the program stands, the former would cross every stage in every
// micro-batch. But the ops between the terms and the total are linear:
//
//   total += reduce(cast(head + lookup))
//
// So each stage can run them on its own term, and the totals meet once a step.
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Accumulation.h"
#include "Transforms/Stages/Cut/Rearrange.h"
#include "meshwright/Dialect/ShardingInterfaces.h"
#include "mlir/IR/TypeUtilities.h"

#include <map>

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

/// Whether `op` only adds two tensors of its result's type.
static bool isPlainSum(Operation *op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return isa<arith::AddFOp>(op);
  Block &body = *structured.getBlock();
  return llvm::hasNItems(body, 2) && isa<arith::AddFOp>(body.front()) &&
         body.back().getOperand(0) == body.front().getResult(0) &&
         !llvm::all_equal(body.front().getOperands()) &&
         llvm::all_of(
             body.front().getOperands(),
             [&](Value term) { return term.getParentBlock() == &body; }) &&
         llvm::all_of(structured.getIndexingMapsArray(),
                      std::mem_fn(&AffineMap::isIdentity));
}

namespace {
/// A value as a sum, with a term for each stage.
using Terms = std::map<int64_t, Value>;

class SumSplitter {
public:
  explicit SumSplitter(Homes &homes) : homes(homes) {}

  /// The stages that make the terms of `value`.
  void findStages(Value value, llvm::SmallSetVector<int64_t, 2> &found) const;
  /// Builds the terms, and leaves the ops that they replace in `replaced`.
  Terms split(Value value, int64_t readerStage);

  /// Users come first.
  SmallVector<Operation *> replaced;

private:
  struct Addends {
    SmallVector<OpOperand *, 2> uses;
    /// The op adds something of its own to its one addend.
    bool accumulates = false;
  };

  Addends getAddends(Value value) const;
  Value buildTerm(Operation *op, int64_t stage, ArrayRef<OpOperand *> uses,
                  ArrayRef<Terms> terms);

  Homes &homes;
};
} // namespace

/// The operands in which the op of `value` is linear, if nothing else reads it.
SumSplitter::Addends SumSplitter::getAddends(Value value) const {
  Operation *op = value.getDefiningOp();
  auto home = homes.find(op);
  if (home == homes.end() || !home->second.isBackward ||
      op->getNumResults() != 1 || !value.hasOneUse())
    return {};
  Addends addends;
  auto described = dyn_cast<ShardingRuleOpInterface>(op);
  if (op->getNumOperands() > 0 && commutesWithSum(op))
    addends.uses = {&op->getOpOperand(0)};
  else if (FailureOr<ShardingRule> rule = described
                                              ? described.getShardingRule()
                                              : FailureOr<ShardingRule>();
           succeeded(rule))
    for (const OperandRule &operand : rule->operands) {
      bool isStart = operand.role == OperandRole::Accumulator &&
                     operand.combiner == Combiner::Sum;
      if (isStart)
        addends = {{operand.use}, /*accumulates=*/true};
      else if (operand.role == OperandRole::Linear && !addends.accumulates)
        addends.uses.push_back(operand.use);
    }

  bool isSeparable = true;
  forEachRead(op, [&](OpOperand &use) {
    auto type = dyn_cast<RankedTensorType>(use.get().getType());
    if (llvm::is_contained(addends.uses, &use))
      isSeparable &= use.getOwner() == op && type && type.hasStaticShape();
    else if (!addends.accumulates)
      isSeparable &= !homes.contains(use.get().getDefiningOp());
  });
  return isSeparable ? addends : Addends();
}

void SumSplitter::findStages(Value value,
                             llvm::SmallSetVector<int64_t, 2> &found) const {
  Addends addends = getAddends(value);
  if (auto home = homes.find(value.getDefiningOp());
      home != homes.end() && (addends.uses.empty() || addends.accumulates))
    found.insert(home->second.stage);
  for (OpOperand *use : addends.uses)
    findStages(use->get(), found);
}

/// A copy of `op` on the terms that `stage` has of its addends.
Value SumSplitter::buildTerm(Operation *op, int64_t stage,
                             ArrayRef<OpOperand *> uses,
                             ArrayRef<Terms> terms) {
  auto hasTerm = [&](const Terms &list) { return list.contains(stage); };
  if (uses.size() == 2 && llvm::count_if(terms, hasTerm) == 1 && isPlainSum(op))
    return llvm::find_if(terms, hasTerm)->at(stage);

  OpBuilder builder(op);
  SmallVector<Value> operands(op->getOperands());
  for (auto [use, list] : llvm::zip_equal(uses, terms)) {
    Type type = use->get().getType();
    operands[use->getOperandNumber()] =
        hasTerm(list) ? list.at(stage)
                      : buildNeutralLike(builder, op->getLoc(), type,
                                         getElementTypeOrSelf(type));
  }
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  homes[copy] = {stage, /*isBackward=*/true};
  return copy->getResult(0);
}

Terms SumSplitter::split(Value value, int64_t readerStage) {
  Operation *op = value.getDefiningOp();
  int64_t own = homes.lookup_or(op, Home{readerStage, true}).stage;
  Addends addends = getAddends(value);
  if (addends.uses.empty())
    return {{own, value}};

  replaced.push_back(op);
  auto parts = llvm::map_to_vector(
      addends.uses, [&](OpOperand *use) { return split(use->get(), own); });
  Terms terms;
  if (addends.accumulates) {
    terms = parts.front();
    terms[own] = buildTerm(op, own, addends.uses, parts);
    return terms;
  }
  for (const Terms &part : parts)
    for (int64_t stage : llvm::make_first_range(part))
      if (!terms.contains(stage))
        terms[stage] = buildTerm(op, stage, addends.uses, parts);
  return terms;
}

scf::ForOp stages::separateTiedSums(scf::ForOp loop, Homes &homes) {
  Block &body = *loop.getBody();
  Operation *yield = body.getTerminator();
  SmallVector<Value> inits;
  // For each new total, the old one that it is a part of.
  SmallVector<unsigned> wholes;
  for (unsigned index : llvm::seq(loop.getNumResults())) {
    Operation *addition = yield->getOperand(index).getDefiningOp();
    Value total = loop.getRegionIterArg(index);
    Value term = getAccumulatedTerm(addition);
    if (!term || !homes.contains(addition) || !getRunningTotal(addition) ||
        addition->getOperands().back() != total || !total.hasOneUse())
      continue;
    SumSplitter splitter(homes);
    llvm::SmallSetVector<int64_t, 2> found;
    splitter.findStages(term, found);
    if (found.size() < 2)
      continue;

    OpBuilder outside(loop), builder(addition);
    Location loc = addition->getLoc();
    splitter.replaced.push_back(addition);
    for (auto [stage, part] : splitter.split(term, homes.at(addition).stage)) {
      // The first takes the place of the old total.
      bool isFirst = yield->getOperand(index) == addition->getResult(0);
      Value next = buildAccumulation(
          builder, loc,
          isFirst ? total : body.addArgument(total.getType(), loc), part);
      homes[next.getDefiningOp()] = {stage, /*isBackward=*/true};
      if (isFirst) {
        yield->setOperand(index, next);
        continue;
      }
      yield->insertOperands(yield->getNumOperands(), next);
      inits.push_back(buildNeutralLike(outside, loc, total.getType(),
                                       getElementTypeOrSelf(total)));
      wholes.push_back(index);
    }
    for (Operation *op : splitter.replaced) {
      homes.erase(op);
      op->erase();
    }
  }
  if (inits.empty())
    return loop;

  loop = addInits(loop, inits);
  for (auto [part, index] :
       llvm::zip_equal(loop.getResults().take_back(inits.size()), wholes)) {
    // Just before its first use, so that each part can be reduced first.
    Value whole = loop.getResult(index);
    Operation *first = &loop->getBlock()->back();
    for (Operation *user : whole.getUsers())
      if (user = loop->getBlock()->findAncestorOpInBlock(*user);
          user->isBeforeInBlock(first))
        first = user;
    OpBuilder builder(first);
    Value sum = buildAccumulation(builder, whole.getLoc(), whole, part);
    whole.replaceAllUsesExcept(sum, sum.getDefiningOp());
  }
  return loop;
}
