//===- Variance.cpp - Where devices differ --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Variance.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

AxisList mw::uniteAxes(AxisSpan lhs, AxisSpan rhs) {
  AxisList axes(lhs.begin(), lhs.end());
  llvm::append_range(axes, subtractAxes(rhs, lhs));
  std::erase_if(axes, [](const AxisRef &axis) { return axis.size == 1; });
  return sortAxes(axes);
}

SmallVector<OpOperand *>
mw::getSteeringOperands(ShardedControlFlowOpInterface op) {
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(op->getOpOperands()));
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(
          uses, llvm::make_pointer_range(block.back().getOpOperands()));
  for (const DataFlowEdge &edge : op.getDataFlowEdges())
    llvm::erase_if(uses, [&](OpOperand *use) {
      return llvm::is_contained(edge.sources, use);
    });
  return uses;
}

Variance::Variance(ManualOp outermost) : mesh(outermost.getMeshOp()) {
  do {
    hasChanged = false;
    visit(outermost, {});
  } while (hasChanged);
}

SmallVector<std::pair<OpOperand *, AxisList>> Variance::getCrossings() const {
  SmallVector<std::pair<OpOperand *, AxisList>> crossings;
  for (const auto &[use, axes] : byUse)
    if (AxisList further = subtractAxes(axes, get(use->get()));
        !further.empty())
      crossings.emplace_back(use, std::move(further));
  return crossings;
}

void Variance::join(Value value, AxisSpan axes) {
  AxisList &known = byValue[value];
  AxisList joined = uniteAxes(known, axes);
  hasChanged |= joined != known;
  known = std::move(joined);
}

void Variance::visit(Region &region, AxisSpan context) {
  for (Block &block : region) {
    for (Value argument : block.getArguments())
      join(argument, context);
    for (Operation &op : block.without_terminator())
      visit(&op, context);
  }
}

void Variance::visitControlFlow(ShardedControlFlowOpInterface op,
                                AxisSpan context) {
  AxisList steering = uniteAxes(context, {});
  for (OpOperand *use : getSteeringOperands(op))
    steering = uniteAxes(steering, get(use->get()));
  auto visitEdges = [&] {
    for (const DataFlowEdge &edge : op.getDataFlowEdges()) {
      AxisList axes = steering;
      for (OpOperand *source : edge.sources)
        axes = uniteAxes(axes, get(source->get()));
      for (OpOperand *source : edge.sources)
        byUse[source] = axes;
      for (Value target : edge.targets)
        join(target, axes);
    }
  };
  visitEdges();
  for (Region &region : op->getRegions())
    visit(region, steering);
  visitEdges();
}

void Variance::visit(Operation *op, AxisSpan context) {
  if (auto controlFlow = dyn_cast<ShardedControlFlowOpInterface>(op))
    return visitControlFlow(controlFlow, context);

  SmallVector<OpOperand *> uses(llvm::make_pointer_range(op->getOpOperands()));
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { uses.push_back(use); });
  AxisList work = uniteAxes(context, {});
  for (OpOperand *use : uses)
    work = uniteAxes(work, get(use->get()));
  op->walk([&](AxisIndexOp index) {
    work = uniteAxes(work, mesh.resolve(index.getAxes()));
  });

  AxisList group;
  if (auto collective = dyn_cast<CollectiveOpInterface>(op)) {
    // A comm action may also be for axes that are not manual.
    group = mesh.resolve(collective.getGroupAxes());
    group = subtractAxes(group, subtractAxes(group, getManualAxesAround(op)));
  } else if (auto entry = dyn_cast<ToLocalOp>(op)) {
    group = mesh.resolve(flatten(entry.getAxes()));
  } else if (auto exit = dyn_cast<ToGlobalOp>(op)) {
    group = mesh.resolve(flatten(exit.getAxes()));
  }
  AxisList withGroup = uniteAxes(work, group);
  bool takesShared = isa<CommActionOp, LocalSliceOp, ToLocalOp>(op);
  bool givesShared = isa<AllGatherOp, AllReduceOp, BroadcastOp, ToGlobalOp>(op);
  for (OpOperand *use : uses)
    byUse[use] = takesShared ? work : withGroup;
  for (Value result : op->getResults())
    join(result, givesShared ? subtractAxes(work, group) : withGroup);
}
