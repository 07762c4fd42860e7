//===- Diagnostics.cpp - Faults and their origins -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Facts do not record where they came from. When there is a fault to explain,
// a search backwards finds the value at which the fact in question begins.
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Transforms/Partition/VerifySpmd/Checker.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

/// Each error costs a search of the function, and nobody reads more than this.
constexpr size_t maxErrors = 20;

/// Returns the new error, or null if it would tell nothing new.
Diagnostic *SpmdChecker::report(Operation *op, const Twine &message) {
  if (structuredOp)
    op = structuredOp;
  bool isRepeated = !findings.empty() && findings.back().op == op &&
                    !op->hasTrait<OpTrait::ReturnLike>();
  if (isRepeated || findings.size() == maxErrors)
    return nullptr;

  Diagnostic error(op->getLoc(), DiagnosticSeverity::Error);
  error << "'" << getDisplayName(op).getValue() << "' op " << message;
  Operation *inner = op;
  for (Frame *frame : llvm::reverse(frames)) {
    if (!frame->call || !frame->function->isAncestor(inner))
      continue;
    inner = frame->call;
    error.attachNote(inner->getLoc()) << "in this call";
  }
  findings.push_back({op, std::move(error)});
  return &findings.back().error;
}

std::string SpmdChecker::format(AxisSet axes) const {
  return MeshOp(mesh).getMesh().toString(pieces.getAxes(axes));
}

//===----------------------------------------------------------------------===//
// Origins
//===----------------------------------------------------------------------===//

/// All that `op` reads, in its regions too.
static SmallVector<Value> getInputs(Operation *op) {
  SmallVector<Value> inputs;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  for (OpOperand &use : op->getOpOperands())
    if (!structured || readsOperand(structured, &use))
      inputs.push_back(use.get());
  visitUsedValuesDefinedAbove(
      op->getRegions(), [&](OpOperand *use) { inputs.push_back(use->get()); });
  return inputs;
}

/// The values from which `value` gets its facts.
SmallVector<Value> SpmdChecker::getSources(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op =
      argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  SmallVector<Value> sources;
  if (argument && !argument.getOwner()->isEntryBlock()) {
    for (BlockOperand &edge : argument.getOwner()->getUses())
      llvm::append_range(sources, edge.getOwner()->getOperands());
    return sources;
  }
  if (auto branch = dyn_cast<RegionBranchOpInterface>(op)) {
    RegionBranchInverseSuccessorMapping forwarded;
    branch.getSuccessorInputOperandMapping(forwarded);
    if (auto found = forwarded.find(value); found != forwarded.end()) {
      SmallVector<OpOperand *> uses = found->second;
      uses.append(getConditions(branch));
      return llvm::map_to_vector(uses,
                                 [](OpOperand *use) { return use->get(); });
    }
  }
  if (auto start = dyn_cast<StartOp>(op)) {
    if (argument)
      return {start.getInputs()[argument.getArgNumber()]};
    return {start.getBody().front().getTerminator()->getOperand(
        cast<OpResult>(value).getResultNumber())};
  }
  if (isa<BarrierOp, WaitOp>(op))
    return {op->getOperand(cast<OpResult>(value).getResultNumber())};
  if (isa<CustomGradientOp, RecomputeOp>(op)) {
    if (argument)
      return {op->getOperand(argument.getArgNumber())};
    return {op->getRegion(0).front().getTerminator()->getOperand(
        cast<OpResult>(value).getResultNumber())};
  }
  for (Frame *frame : frames)
    if (frame->call && frame->function == op)
      return {frame->call.getArgOperands()[argument.getArgNumber()]};
  return isa<FunctionOpInterface>(op) ? sources : getInputs(op);
}

/// Searches back from `values` for one that has `property` along some of `axes`
/// and does not inherit it. Returns null if there is none.
Value SpmdChecker::findOrigin(ArrayRef<Value> values, Property property,
                              AxisSet axes) {
  auto has = [&](Value value) {
    return (get(value).contents.*property & axes) != 0;
  };
  SetVector<Value> queue;
  queue.insert_range(llvm::make_filter_range(values, has));
  for (size_t next = 0; next < queue.size(); ++next) {
    SmallVector<Value> sources = getSources(queue[next]);
    if (llvm::none_of(sources, has))
      return queue[next];
    queue.insert_range(llvm::make_filter_range(sources, has));
  }
  return nullptr;
}

/// Adds to `error` a note at the origin of `property`.
void SpmdChecker::explain(Diagnostic *error, ArrayRef<Value> values,
                          Property property, AxisSet axes) {
  Value origin = error ? findOrigin(values, property, axes) : nullptr;
  if (!origin)
    return;
  Diagnostic &note = error->attachNote(origin.getLoc());
  if (Operation *op = origin.getDefiningOp())
    note << "the result of this '" << getDisplayName(op).getValue() << "'";
  else
    note << "argument " << cast<BlockArgument>(origin).getArgNumber();

  std::string where = format(get(origin).contents.*property & axes);
  if (property == &Contents::varying)
    note << " differs along " << where;
  else if (property == &Contents::pending)
    note << " awaits a reduction over " << where;
  else if (property == &Contents::sharedGradient)
    note << " is replicated along " << where << " and needs a gradient";
  else
    note << " already gets a gradient for each device along " << where;
}

//===----------------------------------------------------------------------===//
// Faults
//===----------------------------------------------------------------------===//

void SpmdChecker::reportPendingUse(Operation *op, AxisSet axes,
                                   Combiner combiner) {
  op = structuredOp ? structuredOp : op;
  explain(report(op, "uses a partial " + Twine(getName(combiner)) + " over " +
                         format(axes) + " as if it were complete"),
          getInputs(op), &Contents::pending, axes);
}

void SpmdChecker::reportMixedSum(Operation *op, AxisSet axes) {
  op = structuredOp ? structuredOp : op;
  SmallVector<Value> values = getInputs(op);
  if (isa<RegionBranchOpInterface>(op))
    llvm::append_range(values, op->getResults());
  explain(report(op, "mixes a partial sum over " + format(axes) +
                         " with a complete value; reduce the sum first, or "
                         "pass the value through 'mw.make_pending'"),
          values, &Contents::pending, axes);
}

void SpmdChecker::reportDivergence(Operation *op, const Condition &condition,
                                   AxisSet axes) {
  Diagnostic *error =
      report(op, "may run on only some devices of its group, which would then "
                 "wait for the others forever");
  if (!error)
    return;
  error->attachNote(condition.use->getOwner()->getLoc())
      << "devices along " << format(axes) << " may take different paths here";
  explain(error, condition.use->get(), &Contents::varying, axes);
}

/// Whether a gradient may flow from a function's result back to `op`.
static bool reachesResult(Operation *op) {
  if (op->getParentOfType<CustomGradientOp>())
    return false;
  SetVector<Value> queue;
  auto reach = [&](ValueRange values) {
    for (Value value : values)
      if (isa<FloatType, ComplexType>(getElementTypeOrSelf(value)))
        queue.insert(value);
  };
  reach(op->getResults());
  for (size_t next = 0; next < queue.size(); ++next) {
    for (Operation *user : queue[next].getUsers()) {
      if (isa<StopGradientOp>(user))
        continue;
      for (Block *successor : user->getSuccessors())
        reach(successor->getArguments());
      if (user->hasTrait<OpTrait::IsTerminator>() &&
          user->getNumSuccessors() == 0)
        user = user->getParentOp();
      if (isa<FunctionOpInterface>(user))
        return true;
      reach(user->getResults());
      for (Region &region : user->getRegions())
        reach(region.getArguments());
    }
  }
  return false;
}

void SpmdChecker::reportMissingAction(Operation *op, AxisSet axes) {
  if (!reachesResult(op))
    return;
  op = structuredOp ? structuredOp : op;
  Diagnostic *error = report(
      op, "needs 'mw.identity_fwd_allreduce_bwd' over " + format(axes) +
              " on a replicated operand, or each device would get only its "
              "own part of the gradient");
  SmallVector<Value> inputs = getInputs(op);
  explain(error, inputs, &Contents::sharedGradient, axes);
  explain(error, inputs, &Contents::varying, axes);
}

void SpmdChecker::reportSecondAction(Operation *op, AxisSet axes) {
  if (reachesResult(op))
    explain(report(op, "would combine gradients over " + format(axes) +
                           " that belong to different devices' values"),
            op->getOperand(0), &Contents::ownGradient, axes);
}
