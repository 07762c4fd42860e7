//===- Propagate.cpp - Gives every tensor a sharding ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Take this program on the mesh <["dp"=2, "tp"=4]>, where %down is open:
//
//   %h = matmul(%x, %up)      // %x is [{"dp"}, {}], and %up is [{}, {"tp"}]
//   %a = tanh(%h)
//   %y = matmul(%a, %down)
//
// Each op is a *step*, and its *split* gives mesh axes to its rule's factors.
//
// 1. Annotations spread through the rules, both ways, as *hints*: layouts that
//    bind nothing, but let a step look ahead. %h and %a get [{"dp"}, {"tp"}].
// 2. In program order, each step takes its cheapest split, given the layouts
//    that its operands really have and the hints for its results. The second
//    matmul can read %a as it lies by giving "tp" to the factor that it sums
//    over, so %y is [{"dp"}, {}], unreduced={"tp"}.
// 3. An open argument takes what its users need: %down is [{"tp"}, {}].
// 4. Refine.cpp improves these local choices, a region at a time. Here it
//    changes none, and only the sum of %y is sent.
// 5. Constants, such as the zeros that a matmul adds to, come last, and are
//    made in the layouts that their users need.
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Plan/HintedSizes.h"
#include "Transforms/Plan/Propagate/Hints.h"
#include "Transforms/Plan/Propagate/Origins.h"
#include "Transforms/Plan/Propagate/Refine.h"
#include "Transforms/Plan/StateSplit.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/Provenance.h"
#include "meshwright/Transforms/Plan.h"

namespace mlir::mw {
#define GEN_PASS_DEF_PROPAGATE
#include "meshwright/Transforms/Plan/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;

namespace {

class Propagator {
public:
  Propagator(FunctionOpInterface function, MeshOp mesh,
             const meshwright::Machine &machine)
      : function(function), mesh(mesh), graph(function, mesh),
        costs(mesh.getMesh(), machine), chooser(costs) {}

  void run(bool withGradients);

private:
  void decide(Step &step);
  void setResultLayouts(const Step &step);
  void collectNeeds(Tensor::Origin origin);
  void alignTotals(const StateSplit &zero);
  void writeShardings();
  ShardingAttr getAttr(const Layout &layout);

  FunctionOpInterface function;
  MeshOp mesh;
  Graph graph;
  meshwright::CostModel costs;
  Chooser chooser;
  /// Annotated results that their op makes in another layout.
  DenseMap<const Tensor *, Layout> madeOtherwise;
  std::map<Layout, ShardingAttr> attrs;
};

} // namespace

/// The finest layout from which every user of `tensor` can slice its own.
static std::optional<Layout> getCommonNeed(const Tensor &tensor) {
  if (tensor.needs.empty())
    return std::nullopt;
  Layout common = tensor.needs.front();
  for (const Layout &need : tensor.needs)
    for (auto [axes, needed] : llvm::zip_equal(common.dims, need.dims))
      axes = getCommonPrefix(axes, needed);
  return common;
}

static FactorAxes splitForUsers(const Step &step) {
  std::optional<FactorAxes> common;
  for (auto [tensor, result] :
       llvm::zip_equal(step.results, step.rule.results)) {
    std::optional<Layout> need = getCommonNeed(*tensor);
    if (!need)
      continue;
    FactorAxes wanted = step.rule.project(result.dims, *need);
    if (!common)
      common = wanted;
    for (auto [axes, needed] : llvm::zip_equal(*common, wanted))
      axes = getCommonPrefix(axes, needed);
  }
  FactorAxes axes = common.value_or(FactorAxes(step.rule.factors.size()));
  step.rule.legalize(axes);
  return axes;
}

void Propagator::decide(Step &step) {
  if (!step.isTransfer) {
    step.split = chooser.chooseSplit(step);
    return setResultLayouts(step);
  }
  // Several returns share a function's result; the first decides.
  Tensor &target = *step.results.front();
  if (!target.layout)
    target.layout = chooser.chooseTarget(step);
  step.split =
      step.operands.empty()
          ? step.rule.project(step.rule.results.front().dims, *target.layout)
          : step.rule.project(step.rule.operands.front(), *target.layout);
}

void Propagator::setResultLayouts(const Step &step) {
  for (auto [tensor, result] :
       llvm::zip_equal(step.results, step.rule.results)) {
    if (!tensor)
      continue;
    Layout made = step.rule.getLayout(result, step.split);
    tensor->layout = made;
    if (!tensor->annotation || made == tensor->extend(tensor->annotated, made))
      continue;
    tensor->layout = tensor->extend(tensor->hint, made);
    madeOtherwise[tensor] = std::move(made);
  }
}

static void addNeeds(const Step &step, Tensor::Origin origin) {
  if (step.isBarrier())
    return;
  for (auto [tensor, operand] :
       llvm::zip_equal(step.operands, step.rule.operands))
    if (tensor && tensor->origin == origin)
      tensor->needs.push_back(step.rule.getLayout(operand, step.split));
}

void Propagator::collectNeeds(Tensor::Origin origin) {
  for (const Step &step : graph.steps)
    if (!step.makesConstants())
      addNeeds(step, origin);
}

ShardingAttr Propagator::getAttr(const Layout &layout) {
  ShardingAttr &attr = attrs[layout];
  if (!attr)
    attr = mesh.getShardingAttr(layout);
  return attr;
}

void Propagator::writeShardings() {
  graph.annotate(
      [&](const Tensor &tensor) {
        auto made = madeOtherwise.find(&tensor);
        return getAttr(made == madeOtherwise.end() ? *tensor.layout
                                                   : made->second);
      },
      IRMapping());
  for (const Tensor &tensor : graph.tensors) {
    if (!madeOtherwise.contains(&tensor))
      continue;
    Value value = tensor.value;
    OpBuilder builder(function.getContext());
    builder.setInsertionPointAfterValue(value);
    auto reshard = ReshardOp::create(builder, value.getLoc(), value,
                                     getAttr(*tensor.layout));
    value.replaceAllUsesExcept(reshard, reshard);
  }
}

/// No hint has told the sums of gradients over micro-batches how ZeRO splits
/// their parameters, and whole they would take most of what it saves.
void Propagator::alignTotals(const StateSplit &zero) {
  DenseSet<const Tensor *> totals;
  for (Step &step : graph.steps) {
    Tensor *twin = step.isTransfer ? step.results.front()->twin : nullptr;
    Tensor *total = twin ? step.operands.front() : nullptr;
    if (!total || !total->value || total->annotation ||
        !zero.governs(twin->value))
      continue;
    Operation *loop = total->value.getParentRegion()->getParentOp();
    if (Operation *maker = total->value.getDefiningOp())
      loop = maker;
    if (!loop->hasAttr(microbatchesAttrName))
      continue;
    total->layout = twin->layout;
    totals.insert(total);
  }
  for (Step &step : graph.steps) {
    if (step.isTransfer) {
      if (totals.contains(step.results.front()))
        decide(step);
      continue;
    }
    if (getRunningTotal(step.op) && totals.contains(step.operands.back())) {
      step.split = step.rule.project(step.rule.results.front().dims,
                                     *step.operands.back()->layout);
      setResultLayouts(step);
    }
  }
}

void Propagator::run(bool withGradients) {
  spreadHints(graph, chooser);

  for (Step &step : graph.steps)
    if (!step.makesConstants())
      decide(step);

  // The signature is settled before the refinement, which counts only traffic
  // and would replicate open weights to save a little of it.
  collectNeeds(Tensor::Origin::Argument);
  StateSplit zero(function, mesh);
  for (Tensor &tensor : graph.tensors) {
    if (tensor.origin != Tensor::Origin::Argument)
      continue;
    tensor.layout = tensor.extend(
        tensor.annotated, getCommonNeed(tensor).value_or(tensor.annotated));
    if (zero.governs(tensor.value))
      tensor.layout = zero.adapt(tensor.value, *tensor.layout);
  }
  for (Step &step : graph.steps) {
    if (step.isTransfer && step.results.front()->twin) {
      step.results.front()->layout = step.results.front()->twin->layout;
      decide(step);
    }
  }
  alignTotals(zero);
  if (graph.getPriorities().size() == 1)
    refineSplits(graph, costs, withGradients);

  collectNeeds(Tensor::Origin::Constant);
  for (Step &step : llvm::reverse(graph.steps)) {
    if (!step.makesConstants())
      continue;
    step.split = splitForUsers(step);
    setResultLayouts(step);
    addNeeds(step, Tensor::Origin::Constant);
  }
  recordDecisions(graph, function, mesh);
  writeShardings();
}

namespace {
struct PropagatePass : mw::impl::PropagateBase<PropagatePass> {
  using Base::Base;

  void runOnOperation() override {
    meshwright::Result<meshwright::Machine> loaded =
        meshwright::Machine::load(machine);
    if (!loaded) {
      emitError(UnknownLoc::get(&getContext()), loaded.getError().message);
      return signalPassFailure();
    }
    setMachineName(getOperation(), machine);
    auto propagate = [&](FunctionOpInterface function, MeshOp mesh) {
      Propagator(function, mesh, *loaded).run(grad);
      return success();
    };
    if (failed(planAtHintedSizes(getOperation(), [&] {
          return forEachFunctionToShard(getOperation(), propagate);
        })))
      signalPassFailure();
  }
};
} // namespace
