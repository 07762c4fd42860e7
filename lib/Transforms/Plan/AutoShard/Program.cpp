//===- Program.cpp - A function as the search sees it ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Program.h"
#include "Analysis/OpCosts.h"
#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Solver/Repeats.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/OpaqueOps.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;

/// Shorter stretches are tied only in multiples, which leaves a chain of equal
/// matmuls room to alternate between columns and rows.
static constexpr size_t minLayerSteps = 12;

Program::Program(FunctionOpInterface function, MeshOp mesh,
                 const meshwright::Machine &machine,
                 const DenseMap<Value, ShardingAttr> &wishesByValue)
    : function(function), mesh(mesh), settings(StepSettings::get(function)),
      graph(function, mesh), backward(graph, mesh, machine),
      windows(propagation::findWindows(graph)) {
  for (const Step &step : graph.steps) {
    if (step.makesConstants())
      continue;
    originals[&step] = &step;
    for (auto [index, result] : llvm::enumerate(step.results)) {
      if (!result)
        continue;
      auto [maker, isFirst] = makers.try_emplace(result, &step, index);
      // Several returns share the function's result.
      if (!isFirst)
        originals[&step] = maker->second.first;
      if (ShardingAttr wish = wishesByValue.lookup(result->value))
        wishes[result] = wish;
    }
  }

  SmallVector<const Tensor *> arguments(function.getNumArguments());
  for (const Tensor &tensor : graph.tensors)
    if (tensor.origin == Tensor::Origin::Argument)
      arguments[cast<BlockArgument>(tensor.value).getArgNumber()] = &tensor;
  tieChunks(arguments, Boundary::getArguments(function));
  tieChunks(graph.functionResults, Boundary::getResults(function));
}

void Program::tieChunks(ArrayRef<const Tensor *> tensors,
                        const Boundary &boundary) {
  for (size_t index = 0, count; index < tensors.size(); index += count) {
    count = boundary.getNumChunks(index);
    ArrayRef<const Tensor *> chunks = tensors.slice(index, count);
    if (count == 1 || !chunks.front())
      continue;
    const Tensor *largest =
        *std::ranges::max_element(chunks, {}, &Tensor::getSize);
    for (const Tensor *chunk : chunks) {
      largestChunks[chunk] = largest;
      if (const Step *maker = makers.lookup(chunk).first)
        originals[maker] = makers.lookup(chunks.front()).first;
    }
  }
}

LogicalResult Program::analyze(std::unique_ptr<Pass> grad) {
  passes = &getPassesBlock(function);
  numMicrobatches = getRunCount(passes);
  forwardEnd = getEnd();
  if (grad) {
    forwardEnd = getEnd() / 2;
    if (failed(backward.analyze(graph, function, mesh, std::move(grad))))
      return failure();
  } else if (Operation *last = findForwardEnd(function)) {
    for (const Step &step : graph.steps)
      if (last->isAncestor(step.op))
        forwardEnd = getReshardTime(step) + 2;
    backward.analyzeHeld(graph, function, last);
  }
  runs = Runs(graph, function, backward);
  findFinalSteps();
  findFlows();
  findLifetimes();
  return success();
}

Time Program::getReshardTime(const Flow &flow, const Use &use) const {
  const Step *maker = makers.lookup(flow.tensor).first;
  return maker && flow.uses.size() == 1 &&
                 use.step->op->hasTrait<OpTrait::IsTerminator>()
             ? std::min(getReshardTime(*maker) + 2, getReshardTime(*use.step))
             : getReshardTime(*use.step);
}

bool Program::isParameter(const Tensor &tensor) const {
  return tensor.origin == Tensor::Origin::Argument &&
         FunctionOpInterface(function).getArgAttr(
             cast<BlockArgument>(tensor.value).getArgNumber(),
             MWDialect::paramAttrName);
}

bool Program::isView(const Step &step) {
  return isa<ShardingConstraintOp, ReshardOp>(step.op) ||
         step.op->hasTrait<OpTrait::IsTerminator>() ||
         (step.op->getNumResults() > 0 && getViewed(step.op->getOpResult(0)));
}

void Program::findFinalSteps() {
  for (const Step &step : llvm::reverse(graph.steps)) {
    auto isOnlyHandedOn = [&](const Tensor *result) {
      return result && llvm::all_of(result->steps, [&](const Step *other) {
               return other == &step || finalSteps.contains(other);
             });
    };
    bool passesOn = isView(step) || getMovement(step.op).passesElementsOn();
    if (getReshardTime(step) >= forwardEnd &&
        (step.op->hasTrait<OpTrait::IsTerminator>() ||
         getRunningTotal(step.op) ||
         (passesOn && llvm::all_of(step.results, isOnlyHandedOn))))
      finalSteps.insert(&step);
  }
}

static bool needSameLayout(const OperandRule &lhs, const OperandRule &rhs) {
  return lhs.role == rhs.role &&
         llvm::equal(lhs.dims, rhs.dims,
                     [](const DimRule &left, const DimRule &right) {
                       return left.factors == right.factors;
                     });
}

void Program::findFlows() {
  for (const Tensor &tensor : graph.tensors)
    if (isParameter(tensor))
      weights.insert(&tensor);
  auto isWeight = [&](const Tensor *tensor) {
    return weights.contains(tensor);
  };

  DenseMap<Value, size_t> flowNumbers;
  for (const Step *step : originals.keys()) {
    bool readsData = false;
    for (auto [index, tensor, operand] :
         llvm::enumerate(step->operands, step->rule.operands)) {
      if (!tensor)
        continue;
      readsData |=
          !isWeight(tensor) && tensor->origin != Tensor::Origin::Constant;
      Value value = operand.use->get();
      auto [number, isNew] = flowNumbers.try_emplace(value, flows.size());
      if (isNew)
        flows.push_back({tensor, value});
      SmallVector<Use, 1> &uses = flows[number->second].uses;
      if (!uses.empty() && uses.back().step == step &&
          needSameLayout(step->rule.operands[uses.back().operands.front()],
                         operand)) {
        uses.back().operands.push_back(index);
        continue;
      }
      uses.push_back(
          {step,
           {static_cast<unsigned>(index)},
           backward.withGradient.contains(tensor) &&
               backward.hasGradient(*step) &&
               operand.role != OperandRole::Ignored &&
               !operand.use->getOwner()->getParentOfType<CustomGradientOp>()});
    }
    if (!readsData && !step->rule.isContraction)
      weights.insert_range(step->results);
  }
  weights.erase(nullptr);
}

void Program::findLifetimes() {
  SmallVector<std::pair<const Tensor *, Use *>> uses;
  for (Flow &flow : flows)
    for (Use &use : flow.uses)
      uses.emplace_back(flow.tensor, &use);
  // Backwards, since a view keeps its source alive.
  llvm::sort(uses, [](const auto &lhs, const auto &rhs) {
    return lhs.second->step->index > rhs.second->step->index;
  });

  DenseMap<const Tensor *, Time> ends;
  for (const Tensor *result : graph.functionResults)
    ends[result] = getEnd();
  for (auto [tensor, use] : uses) {
    const Step &step = *use->step;
    bool isSaved = llvm::any_of(use->operands, [&](unsigned operand) {
      return backward.steps[step.index]
          .savedSlots[step.results.size() + operand];
    });
    use->end = isSaved ? getBackwardTime(step) + 1 : getReshardTime(step) + 2;
    if (backward.steps[step.index].fusedSlots[use->getSlot()])
      use->copyEnd = getBackwardTime(step) + 1;
    if (isView(step))
      for (const Tensor *result : step.results)
        use->end = std::max(use->end, ends.lookup(result));
    ends[tensor] = std::max(ends.lookup(tensor), use->end);
  }
}

bool Program::tieLayers() {
  propagation::Numbering<SmallVector<int64_t, 64>> kinds;
  std::vector<uint32_t> sequence;
  for (const Step *step : originals.keys()) {
    auto words = propagation::describeStep(*step, windows.lookup(step));
    auto add = [&](auto handle) {
      words.push_back(reinterpret_cast<intptr_t>(handle.getAsOpaquePointer()));
    };
    add(getDisplayName(step->op));
    for (const Tensor *result : step->results) {
      if (!result)
        continue;
      add(wishes.lookup_or(result, result->annotation));
      words.push_back(result->twin != nullptr);
    }
    sequence.push_back(kinds.get(words));
  }

  bool hasRepeats = false;
  auto *steps = originals.begin();
  for (auto [index, original] : llvm::enumerate(
           meshwright::solver::findRepeats(sequence, minLayerSteps))) {
    if (original == index || steps[index].second != steps[index].first)
      continue;
    steps[index].second = steps[original].second;
    hasRepeats = true;
  }
  return hasRepeats;
}
