//===- Activity.cpp - Which values need cotangents ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Activity.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

/// Anything but integers and tensors without elements may carry a gradient. For
/// a type that no rule handles, that leads to an error instead of a silent
/// zero.
static bool mayCarryGradient(Value value) {
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  return !getElementTypeOrSelf(value).isIntOrIndex() &&
         !(tensor && llvm::is_contained(tensor.getShape(), 0));
}

void Dependencies::addEdge(Value from, Value to) {
  if (mayCarryGradient(from) && mayCarryGradient(to))
    edges.emplace_back(from, to);
}

/// Makes the buffers that `op` may write, and those that they are views of,
/// depend on all that it uses.
static void addWrites(DependencyGraph &graph, Operation *op) {
  SmallVector<Value> used(op->getOperands());
  visitUsedValuesDefinedAbove(
      op->getRegions(), [&](OpOperand *use) { used.push_back(use->get()); });
  for (Value buffer : used) {
    if (!isa<BaseMemRefType>(buffer.getType()))
      continue;
    for (Value value : used)
      graph.addEdge(value, buffer);
    for (Value result : op->getResults())
      if (isa<BaseMemRefType>(result.getType()))
        graph.addEdge(result, buffer);
  }
}

void Dependencies::addBlock(Block &block) {
  for (Operation &op : block) {
    if (auto differentiable = dyn_cast<GradientOpInterface>(op);
        differentiable && op.getNumResults() > 0) {
      differentiable.addDependencies(*this);
    } else {
      addOpaque(&op);
      addWrites(*this, &op);
    }
  }
}

/// All that `starts` reach along `edges`, which are pairs of values.
template <typename EdgesT>
static DenseSet<Value> reach(const EdgesT &edges, ValueRange starts) {
  DenseMap<Value, SmallVector<Value, 2>> successors;
  for (auto [from, to] : edges)
    successors[from].push_back(to);
  DenseSet<Value> reached(llvm::from_range, starts);
  SmallVector<Value> worklist(starts);
  while (!worklist.empty()) {
    auto found = successors.find(worklist.pop_back_val());
    if (found == successors.end())
      continue;
    for (Value next : found->second)
      if (reached.insert(next).second)
        worklist.push_back(next);
  }
  return reached;
}

DenseSet<Value> Dependencies::findDependents(ValueRange sources) const {
  return reach(edges, sources);
}

DenseSet<Value> Dependencies::findActive(ValueRange sources, Value sink) const {
  DenseSet<Value> dependents = findDependents(sources);
  if (!dependents.contains(sink))
    return {};
  SmallVector<std::pair<Value, Value>, 0> backward;
  for (auto [from, to] : edges)
    if (dependents.contains(from))
      backward.emplace_back(to, from);
  return reach(backward, sink);
}
