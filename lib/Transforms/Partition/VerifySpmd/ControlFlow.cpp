//===- ControlFlow.cpp - Branches, loops and calls ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An op's results get new facts at each visit. Block arguments only ever join
// them, and since every cycle passes through one, repetition ends.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/VerifySpmd/Checker.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace mlir::mw;

/// Calls `step` until it changes nothing. Only the errors of the last call
/// count.
void SpmdChecker::repeat(function_ref<bool()> step) {
  auto numFindings = std::ssize(findings);
  size_t numConditions = conditions.size();
  while (true) {
    Contents oldMemory = memory;
    bool changed = step();
    conditions.truncate(numConditions);
    if (!changed && memory == oldMemory)
      return;
    findings.erase(findings.begin() + numFindings, findings.end());
  }
}

/// What a value inherits from the conditions that choose it.
Contents SpmdChecker::decide(ArrayRef<OpOperand *> uses) {
  Contents decision = getReplicated();
  for (OpOperand *use : uses)
    decision.join(requireComplete(use->getOwner(), get(use->get()).contents));
  return decision;
}

void SpmdChecker::pushConditions(ArrayRef<OpOperand *> uses) {
  for (OpOperand *use : uses)
    conditions.push_back({use, get(use->get()).contents.varying});
}

static bool canBeCondition(OpOperand &use) {
  return use.get().getType().isIntOrIndex();
}

//===----------------------------------------------------------------------===//
// Branches between blocks
//===----------------------------------------------------------------------===//

static SmallVector<OpOperand *> getBranchConditions(Region &region) {
  SmallVector<OpOperand *> uses;
  for (Block &block : region) {
    auto branch = dyn_cast<BranchOpInterface>(block.getTerminator());
    if (branch && branch->getNumSuccessors() > 1)
      for (OpOperand &use : branch->getOpOperands())
        if (!branch.getSuccessorBlockArgument(use.getOperandNumber()))
          uses.push_back(&use);
  }
  return uses;
}

/// Returns what decides the block from which control leaves. Every block but
/// the first counts as depending on all of the region's branches.
Contents SpmdChecker::visitRegion(Region &region) {
  Contents decision = getReplicated();
  if (region.empty())
    return decision;
  visit(region.front());
  if (region.hasOneBlock())
    return decision;

  SmallVector<OpOperand *> uses = getBranchConditions(region);
  SetVector<Block *> blocks = getBlocksSortedByDominance(region);
  repeat([&] {
    AxisSet before = decision.varying;
    bool changed = false;
    pushConditions(uses);
    for (Block *block : blocks) {
      if (!block->isEntryBlock())
        visit(*block);
      auto branch = dyn_cast<BranchOpInterface>(block->getTerminator());
      if (!branch)
        continue;
      for (OpOperand &use : branch->getOpOperands()) {
        std::optional<BlockArgument> argument =
            branch.getSuccessorBlockArgument(use.getOperandNumber());
        if (!argument)
          continue;
        Facts passed = get(use.get());
        passed.contents = scale(branch, passed.contents, decision);
        changed |= join(*argument, passed);
      }
    }
    decision.join(decide(uses));
    return changed || decision.varying != before;
  });
  return decision;
}

//===----------------------------------------------------------------------===//
// Ops with regions
//===----------------------------------------------------------------------===//

static SmallVector<Operation *> getTerminators(Region &region) {
  SmallVector<Operation *> terminators;
  for (Block &block : region)
    if (block.mightHaveTerminator() && block.hasNoSuccessors())
      terminators.push_back(block.getTerminator());
  return terminators;
}

SmallVector<OpOperand *> mw::getConditions(RegionBranchOpInterface op) {
  RegionBranchSuccessorMapping forwarded;
  op.getSuccessorOperandInputMapping(forwarded);
  SmallVector<OpOperand *> uses;
  auto collect = [&](Operation *branch) {
    for (OpOperand &use : branch->getOpOperands())
      if (!forwarded.contains(&use) && canBeCondition(use))
        uses.push_back(&use);
  };
  collect(op);
  for (Region &region : op->getRegions())
    llvm::for_each(getTerminators(region), collect);
  return uses;
}

void SpmdChecker::visitRegionBranch(RegionBranchOpInterface op) {
  // The terminators of parallel loops compute, and do not just forward.
  for (Region &region : op->getRegions())
    for (Operation *terminator : getTerminators(region))
      if (terminator->getNumRegions() > 0)
        return visitOpaque(op);

  RegionBranchSuccessorMapping forwarded;
  op.getSuccessorOperandInputMapping(forwarded);
  llvm::SmallDenseSet<Value> inputs;
  for (auto &[use, targets] : forwarded)
    inputs.insert_range(targets);
  auto forward = [&](Operation *branch) {
    bool changed = false;
    for (OpOperand &use : branch->getOpOperands())
      for (Value input : forwarded.lookup(&use))
        changed |= join(input, get(use.get())) && isa<BlockArgument>(input);
    return changed;
  };

  SmallVector<OpOperand *> uses = getConditions(op);
  // Induction variables are made from the op's own conditions.
  Contents counter = getReplicated(), decision = getReplicated();
  for (OpOperand *use : uses)
    if (use->getOwner() == op)
      counter.join(get(use->get()).contents);
  decision.varying = counter.varying;
  forward(op);
  repeat([&] {
    AxisSet before = decision.varying;
    bool changed = false;
    pushConditions(uses);
    for (Region &region : op->getRegions()) {
      for (BlockArgument argument : region.getArguments())
        if (!inputs.contains(argument))
          set(argument, {counter, {}});
      decision.join(visitRegion(region));
      for (Operation *terminator : getTerminators(region))
        changed |= forward(terminator);
    }
    decision.join(decide(uses));
    return changed || decision.varying != before;
  });

  for (Value result : op->getResults()) {
    Facts joined = get(result);
    define(result, scale(op, settle(op, joined.contents), decision),
           joined.dims);
  }
}

void SpmdChecker::forward(ValueRange from, ValueRange to) {
  for (auto [source, target] : llvm::zip_equal(from, to))
    set(target, get(source));
}

/// Visits the region that gives the results. A custom gradient's other region
/// is checked once `mw-grad` has put it in its place.
void SpmdChecker::visitGradientRegion(Operation *op) {
  Block &body = op->getRegion(0).front();
  forward(op->getOperands(), body.getArguments());
  visit(body);
  forward(body.getTerminator()->getOperands(), op->getResults());
}

/// An op that the checker knows nothing of is taken to be a function of all
/// that it can see, and of all memory if it accesses any.
void SpmdChecker::visitOpaque(Operation *op) {
  bool touchesMemory =
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>) &&
      !isMemoryEffectFree(op);
  Contents seen = getReplicated();
  SmallVector<OpOperand *> uses;
  for (OpOperand &use : op->getOpOperands()) {
    seen.join(get(use.get()).contents);
    if (canBeCondition(use))
      uses.push_back(&use);
  }
  seen.unknown = ~AxisSet{0};

  repeat([&] {
    if (touchesMemory)
      seen.join(memory);
    bool changed = false;
    pushConditions(uses);
    for (Region &region : op->getRegions()) {
      for (BlockArgument argument : region.getArguments())
        changed |= join(argument, {seen, {}});
      seen.join(visitRegion(region));
      for (Operation *terminator : getTerminators(region)) {
        for (Region &nested : terminator->getRegions())
          for (Operation &inner : nested.getOps())
            for (Value operand : inner.getOperands())
              seen.join(get(operand).contents);
        for (Value operand : terminator->getOperands())
          seen.join(get(operand).contents);
      }
    }
    return changed;
  });

  if (touchesMemory && !hasSingleEffect<MemoryEffects::Read>(op)) {
    memory.join(seen);
    for (const Condition &condition : conditions)
      memory.varying |= condition.varying;
  }
  defineByRule(op, seen);
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

/// Visits the function of `frame`, whose arguments have their facts. Returns
/// what decides between its returns.
Contents SpmdChecker::visitFunction(Frame &frame) {
  Region &body = frame.function.getFunctionBody();
  Contents decision;
  frame.results.resize(frame.function.getNumResults());
  frames.push_back(&frame);
  repeat([&] {
    frame.hasChanged = false;
    conditions.append(frame.conditions);
    decision = visitRegion(body);
    for (Operation *exit : getTerminators(body)) {
      for (auto [result, value] :
           llvm::zip(frame.results, exit->getOperands())) {
        Facts returned = get(value);
        returned.contents.varying |= decision.varying;
        returned.contents.unknown |= decision.unknown;
        frame.hasChanged |= join(result, returned);
      }
    }
    return frame.isRecursive && frame.hasChanged;
  });
  frames.pop_back();
  return decision;
}

void SpmdChecker::visitCall(CallOpInterface call) {
  auto callee = dyn_cast_or_null<FunctionOpInterface>(
      call.resolveCallableInTable(&symbols));
  if (!callee || callee.isExternal())
    return visitOpaque(call);

  Frame fresh{callee, call};
  Frame *const *active = llvm::find_if(
      frames, [&](const Frame *frame) { return frame->function == callee; });
  Frame &frame = active == frames.end() ? fresh : **active;
  // Each call starts afresh, so that one helper can serve replicas and shards.
  if (&frame == &fresh)
    callee->walk([&](Block *block) {
      auto forget = [&](Value value) {
        facts.erase(value);
        bodyFacts.erase(value);
      };
      llvm::for_each(block->getArguments(), forget);
      for (Operation &op : *block)
        llvm::for_each(op.getResults(), forget);
    });
  for (auto [argument, operand] :
       llvm::zip(callee.getArguments(), call.getArgOperands()))
    frame.hasChanged |= join(argument, get(operand));

  if (&frame == &fresh) {
    visitFunction(frame);
  } else {
    frame.isRecursive = true;
    for (const Condition &condition : conditions) {
      if (llvm::is_contained(frame.conditions, condition))
        continue;
      frame.conditions.push_back(condition);
      frame.hasChanged = true;
    }
  }
  for (auto [result, returned] : llvm::zip(call->getResults(), frame.results))
    define(result, returned.contents, returned.dims);
}
