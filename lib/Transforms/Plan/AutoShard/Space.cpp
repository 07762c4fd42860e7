//===- Space.cpp - The variables of a search ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Space.h"
#include "Transforms/Common/Causes.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/AttentionOps.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;

static int64_t toWord(auto handle) {
  return reinterpret_cast<intptr_t>(handle.getAsOpaquePointer());
}

/// The argument whose variable `step` shares, or null.
static const Tensor *getTwin(const Step &step) {
  return step.isTransfer ? step.results.front()->twin : nullptr;
}

Space::Space(const Program &program, const meshwright::Machine &machine,
             ReshardTimes::Plans &plans, const Arrangements &base,
             AxisSpan free, bool isThorough)
    : program(program),
      times(MeshOp(program.mesh).getMesh(), machine, plans, isThorough),
      blocks(program, isThorough), zero(program.function, program.mesh) {
  for (auto [step, original] : program.originals) {
    if (getTwin(*step))
      continue;
    Variable variable =
        step == original
            ? addVariable(getChoices(*step, base.lookup(step), free), step)
            : getVariable(*original);
    variablesByStep[step] = variable;
  }
  addSources(base, free);
  addHubs();
}

Variable Space::addVariable(const Choices *choices, const void *subject) {
  variables.push_back(choices);
  subjects.push_back(subject);
  return variables.size() - 1;
}

const Space::Choices *Space::getChoices(const Tensor &tensor, bool mayBePending,
                                        const Arrangement &base,
                                        AxisSpan free) {
  bool isGoverned = zero.governs(tensor.value);
  // No step's description begins with a negative number.
  auto [entry, isNew] =
      kinds.try_emplace({{-1, toWord(tensor.type), toWord(tensor.annotation),
                          mayBePending, isGoverned},
                         base});
  Choices &choices = entry->second;
  if (!isNew)
    return &choices;
  Column column;
  for (LayoutCandidate &candidate :
       findLayouts(tensor, mayBePending, blocks, base, free)) {
    LayoutId layout =
        times.getId(isGoverned ? zero.adapt(tensor.value, candidate.layout)
                               : candidate.layout);
    Holding holding{layout, times.getReduced(layout)};
    if (isGoverned && llvm::is_contained(column, holding))
      continue;
    choices.arrangements.push_back(std::move(candidate.arrangement));
    column.push_back(holding);
  }
  choices.columns = {intern(std::move(column))};
  return &choices;
}

const Space::Choices *
Space::getChoices(const Step &step, const Arrangement &base, AxisSpan free) {
  const ShardingRule &rule = step.rule;
  if (step.isTransfer) {
    bool isLinear =
        !rule.factors.empty() && rule.factors.back().kind == FactorKind::Linear;
    const Tensor *target = step.results.front();
    return getChoices(*program.largestChunks.lookup_or(target, target),
                      isLinear, base, free);
  }
  auto words = propagation::describeStep(step, /*windows=*/{});
  for (const Tensor *result : step.results)
    words.push_back(toWord(program.wishes.lookup(result)));
  auto [entry, isNew] = kinds.try_emplace({std::move(words), base});
  Choices &choices = entry->second;
  if (!isNew)
    return &choices;

  std::vector<SplitCandidate> splits = findSplits(rule, blocks, base, free);
  auto defiesWish = [&](const SplitCandidate &split) {
    return llvm::any_of(llvm::zip(step.results, rule.results), [&](auto pair) {
      ShardingAttr wish = program.wishes.lookup(std::get<0>(pair));
      return wish && !honours(rule.getLayout(std::get<1>(pair), split.axes),
                              wish, program.mesh);
    });
  };
  if (!llvm::all_of(splits, defiesWish))
    llvm::erase_if(splits, defiesWish);
  for (SplitCandidate &split : splits) {
    choices.arrangements.push_back(std::move(split.arrangement));
    choices.splits.push_back(std::move(split.axes));
  }

  std::optional<ShardingRule> ringRule;
  if (auto attention = dyn_cast<AttentionOpInterface>(step.op);
      attention && !attention.getRing()) {
    ringRule = attention.getRule(/*isRing=*/true);
    ringRule->reservedAxes = rule.reservedAxes;
    choices.firstRing = choices.splits.size();
    for (size_t index : llvm::seq(choices.firstRing)) {
      if (choices.splits[index][QueryLoop].empty())
        continue;
      choices.arrangements.push_back(choices.arrangements[index]);
      choices.splits.push_back(choices.splits[index]);
    }
  }

  for (size_t slot : llvm::seq(rule.results.size() + rule.operands.size())) {
    Column column;
    for (auto [choice, axes] : llvm::enumerate(choices.splits)) {
      const ShardingRule &own = choice < choices.firstRing ? rule : *ringRule;
      const OperandRule *operand =
          slot < own.results.size() ? nullptr
                                    : &own.operands[slot - own.results.size()];
      Layout layout = operand ? own.getLayout(*operand, axes)
                              : own.getLayout(own.results[slot], axes);
      Layout gradient = layout;
      gradient.setUnreduced(operand ? own.getRemovedAxes(*operand, axes)
                                    : AxisList(),
                            Combiner::Sum);
      column.push_back({times.getId(layout), times.getId(gradient)});
    }
    choices.columns.push_back(intern(std::move(column)));
  }
  return &choices;
}

Port Space::getPort(const Use &use) {
  Variable variable = getVariable(*use.step);
  const Column *column =
      variables[variable]->columns[use.step->isTransfer ? 0 : use.getSlot()];
  if (use.hasGradient)
    return {variable, column};
  // A gradient that does not exist must not tell the choices of a hub apart.
  const Column *&plain = withoutGradients[column];
  if (!plain) {
    Column holdings = *column;
    for (Holding &holding : holdings)
      holding.gradient = times.getReduced(holding.layout);
    plain = intern(std::move(holdings));
  }
  return {variable, plain};
}

void Space::addSources(const Arrangements &base, AxisSpan free) {
  DenseMap<const Tensor *, const Use *> firstUses;
  for (const Flow &flow : program.flows)
    if (!getTwin(*flow.uses.front().step))
      firstUses.try_emplace(flow.tensor->twin ? flow.tensor->twin : flow.tensor,
                            &flow.uses.front());
  // The weights of tied layers are tied too.
  DenseMap<std::tuple<Variable, unsigned, Attribute>, Variable> byUse;
  DenseMap<const Tensor *, Variable> byTensor;
  auto getFreeVariable = [&](const Tensor *tensor) {
    auto [entry, isNew] = byTensor.try_emplace(tensor);
    if (!isNew)
      return entry->second;
    Variable *variable = &entry->second;
    if (const Use *use = firstUses.lookup(tensor)) {
      auto [tied, isFirst] = byUse.try_emplace(
          {getVariable(*use->step), use->getSlot(), tensor->annotation});
      variable = &tied->second;
      isNew = isFirst;
    }
    if (isNew)
      *variable = addVariable(getChoices(*tensor, /*mayBePending=*/false,
                                         base.lookup(tensor), free),
                              tensor);
    return entry->second = *variable;
  };

  for (const Step *step : program.originals.keys())
    if (const Tensor *twin = getTwin(*step))
      variablesByStep[step] =
          getFreeVariable(program.largestChunks.lookup_or(twin, twin));
  for (const Tensor &tensor : program.graph.tensors) {
    if (tensor.origin == Tensor::Origin::Constant)
      continue;
    auto [maker, result] = program.makers.lookup(&tensor);
    Variable variable = maker ? getVariable(*maker)
                              : getFreeVariable(program.largestChunks.lookup_or(
                                    &tensor, &tensor));
    sources[&tensor] = {variable, variables[variable]->columns[result]};
  }
}

void Space::addHubs() {
  std::map<SmallVector<std::pair<Variable, const Column *>>, Port> byPorts;
  for (const Flow &flow : program.flows) {
    if (flow.uses.size() == 1 ||
        flow.tensor->origin == Tensor::Origin::Constant)
      continue;
    Port source = getSource(*flow.tensor);
    SmallVector<std::pair<Variable, const Column *>> ports = {
        {source.variable, source.column}};
    for (const Use &use : flow.uses) {
      Port port = getPort(use);
      if (!llvm::is_contained(ports, std::pair(port.variable, port.column)))
        ports.emplace_back(port.variable, port.column);
    }
    auto [entry, isNew] = byPorts.try_emplace(ports);
    if (isNew) {
      Column holdings;
      for (const Column *column : llvm::make_second_range(ports))
        llvm::append_range(holdings, *column);
      llvm::sort(holdings);
      holdings.erase(llvm::unique(holdings), holdings.end());
      Choices &choices = hubChoices.emplace_back();
      choices.columns = {intern(std::move(holdings))};
      entry->second = {addVariable(&choices, nullptr), choices.columns.front()};
    }
    hubs[&flow] = entry->second;
  }
}

std::optional<Port> Space::getHub(const Flow &flow) const {
  auto hub = hubs.find(&flow);
  return hub == hubs.end() ? std::optional<Port>() : hub->second;
}

std::vector<meshwright::solver::Choice> Space::getSizes() const {
  std::vector<meshwright::solver::Choice> sizes;
  for (const Choices *choices : variables)
    sizes.push_back(
        choices->columns.empty() ? 1 : choices->columns.front()->size());
  return sizes;
}

Arrangements Space::getArrangements(const Assignment &choices) const {
  Arrangements arrangements;
  for (auto [subject, variable, choice] :
       llvm::zip_equal(subjects, variables, choices))
    if (subject)
      arrangements[subject] = variable->arrangements[choice];
  return arrangements;
}

void Space::annotate(const Assignment &choices, const IRMapping &copies) {
  MeshOp mesh = program.mesh;
  DenseMap<LayoutId, ShardingAttr> attrs;
  auto getAttr = [&](LayoutId layout) {
    ShardingAttr &attr = attrs[layout];
    if (!attr)
      attr = mesh.getShardingAttr(times.getLayout(layout));
    return attr;
  };
  program.graph.annotate(
      [&](const Tensor &tensor) {
        return tensor.origin == Tensor::Origin::Constant
                   ? nullptr
                   : getAttr(getSource(tensor).getLayout(choices));
      },
      copies);

  for (const Step *step : program.originals.keys())
    if (choices[getVariable(*step)] >= getFirstRing(*step))
      cast<AttentionOpInterface>(copies.lookupOrDefault(step->op))
          .setRing(true);

  auto getOperand = [&](const Use &use, unsigned index) -> OpOperand & {
    OpOperand *operand = use.step->rule.operands[index].use;
    return copies.lookupOrDefault(operand->getOwner())
        ->getOpOperand(operand->getOperandNumber());
  };
  // All are planned before any is inserted, which keeps asking for the order of
  // two ops cheap.
  struct Reshard {
    Operation *anchor;
    Location loc;
    LayoutId layout;
    SmallVector<OpOperand *> operands;
  };
  std::vector<Reshard> reshards;
  auto plan = [&](const Flow &flow, ArrayRef<Use> uses, LayoutId layout) {
    // In the value's own block, so that a loop does not repeat it.
    Block *block = copies.lookupOrDefault(flow.value).getParentBlock();
    Reshard &reshard = reshards.emplace_back(Reshard{
        block->getTerminator(),
        getReshardLoc(getOperand(uses.front(), uses.front().operands.front())),
        layout,
        {}});
    for (const Use &use : uses) {
      for (unsigned index : use.operands) {
        OpOperand *operand =
            reshard.operands.emplace_back(&getOperand(use, index));
        Operation *user = block->findAncestorOpInBlock(*operand->getOwner());
        if (user && user->isBeforeInBlock(reshard.anchor))
          reshard.anchor = user;
      }
    }
  };
  for (const Flow &flow : program.flows) {
    if (flow.tensor->origin == Tensor::Origin::Constant)
      continue;
    LayoutId layout = getSource(*flow.tensor).getLayout(choices);
    if (std::optional<Port> hub = getHub(flow);
        hub && hub->getLayout(choices) != layout)
      plan(flow, flow.uses, layout = hub->getLayout(choices));
    // A transfer's own sharding says all there is to say.
    for (const Use &use : flow.uses)
      if (LayoutId needed = getPort(use).getLayout(choices);
          needed != layout && !use.step->isTransfer)
        plan(flow, use, needed);
  }
  for (const auto &[anchor, loc, layout, operands] : reshards) {
    OpBuilder builder(anchor);
    Value result = ReshardOp::create(builder, loc, operands.front()->get(),
                                     getAttr(layout));
    for (OpOperand *operand : operands)
      operand->set(result);
  }
}
