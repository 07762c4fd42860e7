//===- Plan.cpp - A function's splits, and what they cost -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/Propagate/Plan.h"
#include "Analysis/Trips.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/CostInterface.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;

/// Even code that never runs needs a good plan. Two trips are enough to move a
/// reshard out of a loop, but not to gather all that it reads piecemeal.
static double getWeight(Block *block) {
  return std::max(getRunCount(block, /*unknownTrips=*/2), 1.0);
}

/// The float tensors that depend on a parameter.
static DenseSet<const Tensor *> findTensorsWithGradients(const Graph &graph) {
  DenseSet<const Tensor *> found;
  SmallVector<const Tensor *> worklist;
  auto add = [&](const Tensor *tensor) {
    if (tensor && tensor->type.getElementType().isFloat() &&
        found.insert(tensor).second)
      worklist.push_back(tensor);
  };
  for (const Tensor &tensor : graph.tensors) {
    if (tensor.origin != Tensor::Origin::Argument)
      continue;
    auto argument = cast<BlockArgument>(tensor.value);
    auto function =
        cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
    if (function.getArgAttr(argument.getArgNumber(), MWDialect::paramAttrName))
      add(&tensor);
  }
  while (!worklist.empty())
    for (const Step *step : worklist.pop_back_val()->steps)
      llvm::for_each(step->results, add);
  return found;
}

static bool isFixed(const Step &step) {
  // An open result of the function keeps the layout that propagation implies.
  // Scattering it further would only pass the cost on to the caller.
  return llvm::any_of(step.results, [](const Tensor *result) {
    return result && (result->annotation || result->twin || !result->value);
  });
}

/// The share of `tensor` that a device has, if nothing on the way from an
/// argument is gathered.
static double getUngatheredShare(const Tensor &tensor) {
  auto getShare = [](const Layout &layout) {
    return 1 / static_cast<double>(getGroupSize(layout.getSplitAxes()));
  };
  double share = 1;
  for (const Tensor *at = &tensor; at;) {
    if (at->origin == Tensor::Origin::Argument)
      return std::min(share, getShare(*at->layout));
    share = std::min(share, getShare(at->hint));
    if (at->twin) {
      at = at->twin;
      continue;
    }
    const Step *maker = at->steps.front();
    bool isDerived = llvm::is_contained(maker->results, at) &&
                     getMovement(maker->op).reads == Movement::Reads::EachOnce;
    at = isDerived && !maker->operands.empty() ? maker->operands.front()
                                               : nullptr;
  }
  return share;
}

static double findStackBytes(const Step &step) {
  if (step.isTransfer || step.operands.empty() || !step.operands.front() ||
      step.results.size() != 1 || !step.results.front() ||
      !getViewed(step.op->getOpResult(0)) ||
      step.results.front()->getSize() >= step.operands.front()->getSize() ||
      getWeight(step.op->getOperand(0).getParentBlock()) >=
          getWeight(step.op->getBlock()))
    return 0;
  const Tensor &stack = *step.operands.front();
  return stack.origin == Tensor::Origin::Constant
             ? 0
             : getTensorBytes(stack.type) * getUngatheredShare(stack);
}

Plan::Plan(Graph &graph, meshwright::CostModel &costs, bool withGradients)
    : table(costs, withGradients) {
  DenseMap<const Tensor *, Edge *> edgeOf;
  for (Tensor &tensor : graph.tensors) {
    if (tensor.origin == Tensor::Origin::Constant)
      continue;
    Edge *edge = edgeOf[&tensor] = &edges.emplace_back(
        Edge{&tensor, table.getTypeId(tensor.type), tensor.getSize()});
    edge->fixedLayout =
        table.layouts.get(tensor.layout.value_or(tensor.annotated));
  }

  DenseSet<const Tensor *> withGradient;
  if (withGradients)
    withGradient = findTensorsWithGradients(graph);
  WindowsByStep windows = findWindows(graph);
  for (Step &step : graph.steps) {
    if (step.makesConstants())
      continue;
    Node &node = nodes.emplace_back(
        Node{&step, table.getSplit(step, windows.lookup(&step))});
    node.isFixed = isFixed(step);
    node.weight = getWeight(step.op->getBlock());
    node.stackBytes = findStackBytes(step);
    for (const Tensor *result : step.results) {
      Edge *edge = edgeOf.lookup(result);
      if (edge && !node.isFixed)
        std::tie(edge->maker, edge->slot) = std::pair(&node, node.edges.size());
      node.edges.push_back(edge);
    }
    bool passesGradient = llvm::any_of(step.results, [&](const Tensor *result) {
      return withGradient.contains(result);
    });
    for (auto [tensor, operand] :
         llvm::zip_equal(step.operands, step.rule.operands)) {
      Edge *edge = edgeOf.lookup(tensor);
      // Of a reshard before a loop and as many bytes in pieces inside it, the
      // pieces hold less.
      double weight = getWeight(operand.use->get().getParentBlock());
      if (weight < node.weight)
        weight *= 1.001;
      if (edge)
        edge->uses.push_back({&node, static_cast<unsigned>(node.edges.size()),
                              weight,
                              passesGradient && withGradient.contains(tensor) &&
                                  operand.role != OperandRole::Ignored});
      node.edges.push_back(edge);
    }
  }
}

double Plan::getCost(const Edge &edge, const Split *split,
                     const Demand &demand) {
  LayoutId source = edge.getLayout(split);
  // The gradient of a pending sum is the same for each of its terms.
  return demand.weight *
         (demand.isGradient ? table.getCost(edge.type, demand.layout,
                                            table.getReduced(source))
                            : table.getCost(edge.type, source, demand.layout));
}

double Plan::getCost(const Edge &edge) {
  SmallVector<Demand, 4> demands;
  for (const Edge::Use &use : edge.uses)
    for (const Demand &demand : getDemands(use, use.node->split))
      if (!llvm::is_contained(demands, demand))
        demands.push_back(demand);

  // As in mw-insert-reshards, one demand may be met from a coarser one.
  auto getOrder = [&](const Demand &demand) {
    return std::pair(
        getGroupSize(table.layouts[demand.layout].getVaryingAxes()),
        demand.layout);
  };
  double total = 0;
  for (const Demand &demand : demands) {
    double cost =
        getCost(edge, edge.maker ? edge.maker->split : nullptr, demand);
    for (const Demand &other : demands)
      if (cost > 0 && &other != &demand && !demand.isGradient &&
          !other.isGradient && other.weight == demand.weight &&
          getOrder(other) < getOrder(demand))
        cost = std::min(cost,
                        demand.weight * table.getCost(edge.type, other.layout,
                                                      demand.layout));
    total += cost;
  }
  return total;
}

double Plan::getOwnCost(Node &node, const Split *split) {
  for (auto [known, cost] : node.ownCosts)
    if (known == split)
      return cost;
  return node.ownCosts.emplace_back(split, findOwnCost(node, split)).second;
}

double Plan::findOwnCost(const Node &node, const Split *split) {
  const Step &step = *node.step;
  double cost = split->ownCost;
  for (auto [result, layout] : llvm::zip(step.results, split->layouts))
    if (result)
      cost += getGrowthCost(step, *result, table.layouts[layout]);
  if (node.stackBytes == 0)
    return node.weight * cost;

  // Several loops could share one gather of a whole stack, but that is never
  // worth its memory. So it counts as if each trip repeated it.
  const Edge &stack = *node.edges[step.results.size()];
  RankedTensorType type = stack.tensor->type;
  LayoutId needed = split->layouts[step.results.size()];
  cost += std::max(getLocalBytes(type, table.layouts[needed]) - node.stackBytes,
                   0.0);
  // Nor is a second copy of all the weights, split in another way.
  if (isParameter(stack.tensor->twin ? stack.tensor->twin->value
                                     : stack.tensor->value) &&
      table.getCost(stack.type, stack.fixedLayout, needed) > 0)
    cost += getTensorBytes(type);
  return node.weight * cost;
}

void Plan::commit() {
  for (Node &node : nodes)
    node.step->split = *node.split->axes;
  for (Edge &edge : edges)
    if (edge.maker)
      edge.tensor->layout =
          table.layouts[edge.maker->split->layouts[edge.slot]];
}
