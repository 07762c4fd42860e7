//===- Graph.cpp - A function as propagation sees it ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/Propagate/Graph.h"
#include "Dialect/StepSettings.h"
#include "Dialect/Ties.h"
#include "Transforms/Common/Functions.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/CostInterface.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;

Layout Tensor::getHint(int64_t round) const {
  Layout visible = hint;
  for (auto [dim, axes] : llvm::enumerate(visible.dims))
    if (getPriority(dim) > round)
      axes.clear();
  return visible;
}

Layout Tensor::extend(Layout base, const Layout &wanted, int64_t round) const {
  for (auto [dim, axes, wantedAxes] : llvm::enumerate(base.dims, wanted.dims)) {
    bool isOpen = !annotation || annotation.getDims()[dim].getOpen();
    if (!isOpen || getPriority(dim) > round || axes == wantedAxes ||
        !isPrefixOf(axes, wantedAxes))
      continue;
    AxisList previous = std::exchange(axes, {});
    AxisList taken = base.getVaryingAxes();
    llvm::append_range(taken, neverSplitBy);
    axes = getFreePrefix(wantedAxes, taken);
    if (!isPrefixOf(previous, axes))
      axes = std::move(previous);
  }
  return base;
}

void Step::forEachTensor(
    function_ref<void(Tensor &, ArrayRef<DimRule>)> visit) const {
  for (auto [tensor, result] : llvm::zip_equal(results, rule.results))
    if (tensor)
      visit(*tensor, result.dims);
  for (auto [tensor, operand] : llvm::zip_equal(operands, rule.operands))
    if (tensor)
      visit(*tensor, operand.dims);
}

Graph::Graph(FunctionOpInterface function, MeshOp mesh)
    : functionResults(function.getNumResults()), function(function),
      mesh(mesh) {
  for (BlockArgument argument : function.getArguments())
    if (Tensor *tensor = getTensor(argument))
      tensor->origin = Tensor::Origin::Argument;

  // Branches between blocks have no rule, so what they carry is replicated.
  walkTensorOps(function, [&](Operation *op) {
    for (Block *successor : op->getSuccessors())
      for (BlockArgument argument : successor->getArguments())
        if (auto type = dyn_cast<RankedTensorType>(argument.getType());
            type && !byValue.contains(argument))
          byValue[argument] = &addTensor(
              type,
              mesh.getShardingAttr(Layout::getReplicated(type.getRank())));
  });

  // A loop's edge is visited before the ops that make what it yields, so all
  // targets must be known before any sources are looked up.
  SmallVector<std::pair<Step *, Transfer>> transfers;
  forEachSite(
      function, [&](Computation &&site) { addComputation(std::move(site)); },
      [&](Transfer &&site) {
        Tensor *target = getTarget(site);

        steps
            .emplace_back(site.op, ShardingRule(), /*isTransfer=*/true,
                          steps.size())
            .results = {target};
        transfers.emplace_back(&steps.back(), std::move(site));
      });
  for (auto &[step, site] : transfers)
    addSources(*step, site);
}

std::set<int64_t> Graph::getPriorities() const {
  std::set<int64_t> priorities = {0};
  for (const Tensor &tensor : tensors)
    for (int64_t dim = 0; tensor.annotation && dim < tensor.type.getRank();
         ++dim)
      priorities.insert(tensor.getPriority(dim));
  return priorities;
}

void Graph::annotate(function_ref<ShardingAttr(const Tensor &)> getSharding,
                     const IRMapping &copies) const {
  auto target =
      cast<FunctionOpInterface>(copies.lookupOrDefault<Operation *>(function));
  // Each change to an argument's attributes would copy those of all the others.
  SmallVector<DictionaryAttr> argumentAttrs, resultAttrs;
  target.getAllArgAttrs(argumentAttrs);
  target.getAllResultAttrs(resultAttrs);
  auto setIn = [&](DictionaryAttr &dictionary, ShardingAttr sharding) {
    NamedAttrList list(dictionary);
    list.set(MWDialect::shardingAttrName, sharding);
    list.erase(likeAttrName);
    dictionary = list.getDictionary(target.getContext());
  };

  for (const Tensor &tensor : tensors) {
    ShardingAttr sharding = tensor.value ? getSharding(tensor) : nullptr;
    if (!sharding)
      continue;
    if (tensor.origin == Tensor::Origin::Argument)
      setIn(argumentAttrs[cast<BlockArgument>(tensor.value).getArgNumber()],
            sharding);
    else
      setSharding(copies.lookupOrDefault(tensor.value), sharding);
  }
  for (auto [dictionary, tensor] :
       llvm::zip_equal(resultAttrs, functionResults))
    if (tensor)
      setIn(dictionary, getSharding(*tensor));
  target.setAllArgAttrs(argumentAttrs);
  target.setAllResultAttrs(resultAttrs);
}

Tensor &Graph::addTensor(RankedTensorType type, ShardingAttr annotation) {
  Tensor &tensor = tensors.emplace_back();
  tensor.type = type;
  tensor.size = getVolume(type.getShape());
  tensor.annotation = annotation;
  tensor.annotated = annotation ? mesh.resolve(annotation)
                                : Layout::getReplicated(type.getRank());
  tensor.hint = tensor.annotated;
  if (annotation)
    tensor.neverSplitBy = mesh.resolve(annotation.getReplicated());
  return tensor;
}

Tensor *Graph::getTensor(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type)
    return nullptr;
  while (auto action = value.getDefiningOp<CommActionOp>())
    value = action.getInput();
  Tensor *&tensor = byValue[value];
  if (!tensor) {
    tensor = &addTensor(type, getSharding(value));
    tensor->value = value;
  }
  return tensor;
}

/// A result may be tied to an argument. So is a parameter behind a barrier,
/// which is there so that what was gathered of it before is not kept.
Tensor *Graph::findTwin(const Transfer &site) {
  if (site.isReturn()) {
    std::optional<unsigned> tied = findTiedArgument(
        function, site.edge.sources.front()->getOperandNumber());
    Tensor *argument = tied ? getTensor(function.getArgument(*tied)) : nullptr;
    return argument && (!site.getSharding() ||
                        site.getSharding() == argument->annotation)
               ? argument
               : nullptr;
  }
  if (!isa<BarrierOp>(site.op) || site.getSharding())
    return nullptr;
  Value source = site.edge.sources.front()->get();
  if (auto result = dyn_cast<OpResult>(source))
    source = getViewed(result);
  auto argument = dyn_cast_or_null<BlockArgument>(source);
  bool isParameter =
      argument && argument.getOwner() == &function.front() &&
      argument.getType() == site.getType() &&
      function.getArgAttr(argument.getArgNumber(), MWDialect::paramAttrName);
  return isParameter ? getTensor(argument) : nullptr;
}

Tensor *Graph::getTarget(const Transfer &site) {
  Tensor *&tensor =
      site.isReturn()
          ? functionResults[site.edge.sources.front()->getOperandNumber()]
          : byValue[site.edge.targets.front()];
  Tensor *target = tensor;
  if (!target) {
    // Arguments have their tensors already, so this adds none.
    Tensor *twin = findTwin(site);
    target = tensor = &addTensor(site.getType(),
                                 twin ? twin->annotation : site.getSharding());
    target->twin = twin;
    target->value = site.isReturn() ? nullptr : site.edge.targets.front();
  }
  for (Value value : site.edge.targets)
    byValue[value] = target;
  return target;
}

void Graph::addComputation(Computation &&site) {
  Step &step = steps.emplace_back(site.op, std::move(site.rule),
                                  /*isTransfer=*/false, steps.size());
  for (const OperandRule &operand : step.rule.operands)
    step.operands.push_back(getTensor(operand.use->get()));
  for (Value result : site.op->getResults())
    step.results.push_back(getTensor(result));

  auto isConstant = [](Tensor *operand) {
    return !operand || operand->origin == Tensor::Origin::Constant;
  };
  auto isFree = [](Tensor *result) { return result && !result->annotation; };
  if (site.hasRule && llvm::all_of(step.operands, isConstant) &&
      llvm::all_of(step.results, isFree))
    for (Tensor *result : step.results)
      result->origin = Tensor::Origin::Constant;
  connect(step);
}

void Graph::addSources(Step &step, const Transfer &site) {
  DimRules dims = step.rule.addFactors(site.getType().getShape());
  step.rule.results.push_back({dims});
  for (OpOperand *source : site.edge.sources) {
    step.rule.operands.push_back({source, dims});
    step.operands.push_back(getTensor(source->get()));
  }
  // Control flow can carry a pending sum; a caller gets one only by asking.
  // Whether micro-batches can afford to is left to mw-fit-memory.
  if (!site.isReturn() && site.getType().getElementType().isFloat() &&
      !site.op->hasAttr(microbatchesAttrName))
    step.rule.addLinearFactor(
        llvm::to_vector(llvm::seq<unsigned>(step.operands.size())));
  connect(step);
}

void Graph::connect(Step &step) {
  step.forEachTensor([&](Tensor &tensor, ArrayRef<DimRule>) {
    tensor.steps.push_back(&step);
  });
}
