//===- RankPlacement.cpp - Which ranks run what, once a step --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Stages/RankPlacement.h"
#include "Analysis/TrainingStep.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/CostInterface.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

RankPlacement::RankPlacement(FunctionOpInterface function,
                             ArrayRef<MarkedPass> passes,
                             const StageSettings &settings,
                             const Stacks &stacks)
    : function(function), body(function.front()), stacks(stacks),
      none(settings.numRanks), loopInputs(settings.numRanks) {
  if (!passes.empty())
    visitLoop(passes, settings);
  findHomesOfArguments();
  findHomesOfOps();

  // Every rank gets the loss. A large result stays where it is made.
  for (OpOperand &result : body.back().getOpOperands()) {
    std::optional<unsigned> tied =
        settings.getTiedArgument(result.getOperandNumber());
    Ranks made = homes.lookup_or(result.get(), none);
    if (isSplit(getGlobalResult(function, result.getOperandNumber()).layout))
      results.push_back(~none);
    else if (tied && *tied < body.getNumArguments())
      results.push_back(homes.lookup_or(body.getArgument(*tied), made));
    else if (!isLarge(result.get()))
      results.push_back(~none);
    else
      results.push_back(made.any() ? made : only(0));
  }
  do
    findRunners();
  while (followTies(settings));
}

void RankPlacement::visitLoop(ArrayRef<MarkedPass> passes,
                              const StageSettings &settings) {
  auto marked = cast<scf::ForOp>(passes.front().begin->getParentOp());
  loop = marked;
  std::shared_ptr<const pipeline::Schedule> schedule = settings.getSchedule();
  DenseMap<Operation *, int64_t> owners;
  for (const MarkedPass &pass : passes) {
    int64_t rank = schedule->getRankOf(pass.getStage());
    for (Operation &op : pass.getOps()) {
      owners[&op] = rank;
      forEachRead(&op, [&](OpOperand &use) {
        if (use.get().getParentBlock() == &body)
          loopInputs[rank].insert(use.get());
      });
    }
  }
  for (auto [init, next, total] :
       llvm::zip_equal(marked.getInitArgs(), marked.getYieldedValues(),
                       marked.getResults())) {
    int64_t rank = owners.at(next.getDefiningOp());
    loopInputs[rank].insert(init);
    homes[total] = only(rank);
  }
  for (auto [rank, inputs] : llvm::enumerate(loopInputs))
    for (Value input : inputs)
      needs.try_emplace(input, none).first->second.set(rank);
}

void RankPlacement::findHomesOfArguments() {
  // With no homes yet, each rank would make all that its stages read.
  DenseMap<Value, Ranks> ofLoop = needs;
  findRunners();
  for (BlockArgument argument : body.getArguments()) {
    Ranks ranks = none;
    for (int64_t rank : getArgumentRanks(function, argument.getArgNumber()))
      ranks.set(rank);
    if (ranks.none() && isParameter(argument))
      ranks = needs.lookup_or(argument, none);
    if (isSplit(getGlobalArgument(function, argument.getArgNumber()).layout)) {
      varying.insert(argument);
      ranks = ~none;
    }
    if (ranks.any())
      homes[argument] = ranks;
  }
  needs = std::move(ofLoop);
  runners.clear();
}

bool RankPlacement::isSplit(const Layout &layout) const {
  std::optional<AxisRef> axis = findStageAxis(getPartitionMesh(function));
  return axis && conflictsWithAny(*axis, layout.getVaryingAxes());
}

static bool involvesAllRanks(Operation *op) {
  return op
      ->walk([](Operation *nested) {
        return WalkResult(failure(usesStageAxis(nested)));
      })
      .wasInterrupted();
}

void RankPlacement::findHomesOfOps() {
  for (Operation &op : body.without_terminator()) {
    if (&op == loop)
      continue;
    bool varies = involvesAllRanks(&op);
    forEachRead(&op,
                [&](OpOperand &use) { varies |= varying.contains(use.get()); });
    auto fixed = stacks.homes.find(&op);
    if (varies && fixed == stacks.homes.end()) {
      varying.insert_range(op.getResults());
      continue;
    }
    Ranks ranks =
        fixed != stacks.homes.end() ? only(fixed->second) : findHomes(&op);
    for (Value result : op.getResults())
      if (ranks.any())
        homes[result] = ranks;
  }
}

Value RankPlacement::getResult(unsigned index, int64_t rank) const {
  auto stack = stacks.results.find(index);
  return stack == stacks.results.end() ? body.back().getOperand(index)
                                       : stack->second[rank];
}

Ranks RankPlacement::findHomes(Operation *op) const {
  Ranks ranks = none;
  double largest = -1;
  bool isBound = false, spreads = llvm::any_of(op->getResults(), isLarge);
  forEachRead(op, [&](OpOperand &use) {
    spreads |= isLarge(use.get());
    auto home = homes.find(use.get());
    if (home == homes.end())
      return;
    isBound |= isLarge(use.get());
    double bytes = getTensorBytes(use.get().getType());
    if (bytes > largest)
      std::tie(ranks, largest) = std::pair(home->second, bytes);
    else if (bytes == largest && ranks.anyCommon(home->second))
      ranks &= home->second;
  });
  // A scalar is better sent than what it scales.
  return isBound || !spreads ? ranks : none;
}

/// Adds to what is known, so each call only widens it.
void RankPlacement::findRunners() {
  auto need = [&](Value value, const Ranks &ranks) {
    needs.try_emplace(value, none).first->second |= ranks;
  };
  for (auto [index, ranks] : llvm::enumerate(results))
    for (int64_t rank : ranks.set_bits())
      need(getResult(index, rank), only(rank));
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    if (&op == loop)
      continue;
    Ranks ranks = none;
    for (Value result : op.getResults())
      ranks |= needs.lookup_or(result, none);
    bool isForEffect =
        !results.empty() && ranks.none() && !wouldOpBeTriviallyDead(&op);
    if (ranks.none() && !isForEffect)
      continue;
    Ranks home = op.getNumResults() > 0 ? homes.lookup_or(op.getResult(0), none)
                                        : findHomes(&op);
    if (involvesAllRanks(&op))
      ranks = ~none;
    else if (home.any())
      ranks = ranks.anyCommon(home) ? ranks & home : only(home.find_first());
    else if (ranks.none())
      ranks.set(0);
    runners[&op] = ranks;
    forEachRead(&op, [&](OpOperand &use) { need(use.get(), ranks); });
  }
}

/// Gives state that has no home back to all who read it. Returns whether that
/// is more than before.
bool RankPlacement::followTies(const StageSettings &settings) {
  auto widen = [&](bool givesUnused) {
    bool hasGrown = false;
    for (auto [index, ranks] : llvm::enumerate(results)) {
      std::optional<unsigned> tied = settings.getTiedArgument(index);
      if (!tied || *tied >= body.getNumArguments() ||
          homes.contains(body.getArgument(*tied)))
        continue;
      Ranks &holders =
          needs.try_emplace(body.getArgument(*tied), none).first->second;
      holders |= ranks;
      if (givesUnused && holders.none())
        holders.set(0);
      hasGrown |= std::exchange(ranks, holders) != holders;
    }
    return hasGrown;
  };
  return widen(/*givesUnused=*/false) || widen(/*givesUnused=*/true);
}

Ranks RankPlacement::getMakers(Value value) const {
  Operation *op = value.getDefiningOp();
  if (op && op != loop)
    return getRunners(op);
  Ranks ranks = homes.lookup_or(value, needs.lookup_or(value, none));
  // Somebody has to load and save it.
  return ranks.any() ? ranks : only(0);
}
