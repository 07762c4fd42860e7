//===- Economy.cpp - Ways for a step to hold less -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Economy.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;

StepSettings Economy::getSettings(StepSettings given,
                                  double memoryLimit) const {
  if (isFlexible) {
    given.memoryLimit = memoryLimit;
    return given;
  }
  given.gathersOnce = gathersOnce;
  given.reducesOnce = reducesOnce;
  given.regather = regathers;
  given.recompute = recompute;
  return given;
}

SmallVector<Economy> search::listEconomies(const Program &program) {
  const StepSettings &given = program.settings;
  bool hasMicrobatches = program.numMicrobatches > 1;
  bool isAuto = given.recompute == Recomputation::Auto;
  Economy economy;
  economy.regathers = given.regather.value_or(false);
  economy.gathersOnce =
      hasMicrobatches && !economy.regathers && given.gathersOnce.value_or(true);
  economy.reducesOnce = hasMicrobatches && given.reducesOnce.value_or(true);
  economy.recompute = isAuto ? Recomputation::None : given.recompute;
  SmallVector<Economy> economies = {economy};
  economy.isFlexible = true;

  if ((economy.gathersOnce && !given.gathersOnce) ||
      (economy.reducesOnce && !given.reducesOnce)) {
    economy.gathersOnce &= given.gathersOnce.has_value();
    economy.reducesOnce &= given.reducesOnce.has_value();
    economies.push_back(economy);
  }
  if (program.forwardEnd == program.getEnd())
    return economies;
  auto addLevel = [&](Recomputation level) {
    if (!isAuto || program.backward.getRemade(level).empty())
      return;
    economy.recompute = level;
    economies.push_back(economy);
  };
  addLevel(Recomputation::Selective);
  auto isKeptWeight = [&](const Flow &flow) {
    return program.weights.contains(flow.tensor) &&
           Program::getReshardTime(*flow.uses.front().step) <
               program.forwardEnd &&
           llvm::any_of(
               flow.uses,
               [&](const Use &use) { return use.end > program.forwardEnd; });
  };
  if (!given.regather && !economy.gathersOnce &&
      llvm::any_of(program.flows, isKeptWeight)) {
    economy.regathers = true;
    economies.push_back(economy);
  }
  addLevel(Recomputation::Full);
  return economies;
}

Remakes::Remakes(const Program &program, const Economy &economy) {
  if (!economy.regathers && economy.recompute == Recomputation::None)
    return;
  // The end of each tensor's last use by the forward pass, and the start of its
  // first by the backward pass.
  DenseMap<const Tensor *, Time> early, late;
  auto addLate = [&](const Tensor *tensor, Time time) {
    late[tensor] = std::min(late.lookup_or(tensor, time), time);
  };
  auto isWeight = [&](const Tensor *tensor) {
    return economy.regathers && program.weights.contains(tensor);
  };

  for (const Step *step : llvm::reverse(program.originals.keys())) {
    Time time = Program::getReshardTime(*step);
    if (time >= program.forwardEnd) {
      for (const Tensor *operand : step->operands)
        addLate(operand, time);
      continue;
    }
    const llvm::SmallBitVector &saved =
        program.backward.steps[step->index].savedSlots;
    for (auto [slot, tensor] : llvm::enumerate(
             llvm::concat<Tensor *const>(step->results, step->operands)))
      if (saved[slot])
        addLate(tensor, program.getBackwardTime(*step));

    Time needed = program.getEnd(), viewed = time + 2;
    for (const Tensor *result : step->results) {
      needed = std::min(needed, late.lookup_or(result, needed));
      if (Program::isView(*step))
        viewed = std::max(viewed, early.lookup(result));
    }
    for (const Tensor *operand : step->operands)
      early[operand] = std::max(early.lookup(operand), viewed);
    bool isRemade =
        program.backward.getRemade(economy.recompute).contains(step) ||
        (!step->results.empty() && isWeight(step->results.front()));
    if (needed == program.getEnd() || !(isRemade || Program::isView(*step)))
      continue;
    for (const Tensor *operand : step->operands)
      addLate(operand, needed);
    if (!isRemade)
      continue;
    times[step] = needed;
    for (const Tensor *result : step->results)
      gaps[result] = {std::max(early.lookup(result), time + 2), needed};
  }
  for (const Tensor &tensor : program.graph.tensors)
    if (program.isParameter(tensor) && isWeight(&tensor) &&
        late.contains(&tensor))
      gaps[&tensor] = {early.lookup(&tensor), late.at(&tensor)};
}

Time Remakes::getEnd(const Use &use) const {
  auto time = times.find(use.step);
  return time == times.end() ? use.end : std::max(use.end, time->second + 1);
}
