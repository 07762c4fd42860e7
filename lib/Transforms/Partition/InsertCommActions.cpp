//===- InsertCommActions.cpp - Comm actions -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Variance.h"
#include "Transforms/Common/Causes.h"
#include "Transforms/Common/FactorAxes.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/ManualRegions.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Transforms/Partition.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::mw {
#define GEN_PASS_DEF_INSERTCOMMACTIONS
#include "meshwright/Transforms/Partition/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {

class ActionInserter {
public:
  ActionInserter(FunctionOpInterface function, MeshOp mesh)
      : function(function), mesh(mesh), builder(function.getContext()) {}

  LogicalResult run();

private:
  void findActiveValues();
  bool losesNoAxes(Operation *op) const;
  Value getHooked(Value value, AxisSpan axes);
  void insertManualActions(ManualOp region);

  FunctionOpInterface function;
  MeshOp mesh;
  OpBuilder builder;
  /// The values that may have a gradient.
  DenseSet<Value> active;
  DenseMap<std::pair<Value, AxisListAttr>, Value> hooked;
  /// Views that were copied to sit below a hook; sources come before users.
  llvm::SetVector<Operation *> copiedViews;
};

} // namespace

static bool isDifferentiable(Type type) {
  return isa<FloatType, ComplexType>(getElementTypeOrSelf(type));
}

/// The operand whose elements `value` has, each once and unchanged, or null.
static OpOperand *getRearrangedOperand(Value value) {
  Operation *op = value.getDefiningOp();
  return op && getMovement(op).rearranges() ? &op->getOpOperand(0) : nullptr;
}

/// Follows floats from the arguments through every op that touches them. An op
/// with regions passes activity to all its results and block arguments, which
/// errs on the side of an action.
void ActionInserter::findActiveValues() {
  SmallVector<Value> worklist;
  auto activate = [&](ValueRange values) {
    for (Value value : values)
      if (isDifferentiable(value.getType()) && active.insert(value).second)
        worklist.push_back(value);
  };
  activate(function.getArguments());
  DenseSet<Operation *> visited;
  while (!worklist.empty()) {
    for (Operation *user : worklist.pop_back_val().getUsers()) {
      for (Block *successor : user->getSuccessors())
        activate(successor->getArguments());
      if (user->hasTrait<OpTrait::IsTerminator>())
        user = user->getParentOp();
      if (user == function || !visited.insert(user).second)
        continue;
      activate(user->getResults());
      if (!isa<linalg::LinalgOp>(user))
        for (Region &region : user->getRegions())
          activate(region.getArguments());
    }
  }
}

/// A quick test that holds for most ops: all that may have a gradient is
/// sharded as the result is, and so varies along every axis that splits the op.
bool ActionInserter::losesNoAxes(Operation *op) const {
  if (op->getNumResults() != 1)
    return false;
  ShardingAttr sharding = getSharding(op->getResult(0));
  auto isAlike = [&](Value value) {
    return !active.contains(value) || getSharding(value) == sharding;
  };
  bool allAlike = llvm::all_of(op->getOperands(), isAlike);
  if (allAlike)
    visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
      allAlike &= isAlike(use->get());
    });
  return allAlike;
}

static bool isParameterOrView(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    if (OpOperand *source = getRearrangedOperand(value))
      value = source->get();
    else if (isa<ReshardOp, CommActionOp, ToLocalOp, tensor::ExtractSliceOp>(
                 op))
      value = op->getOperand(0);
    else
      return false;
  }
  return isParameter(value);
}

/// `value` below a hook over `axes`. The hook goes above rearrangements, so
/// that a weight and its transpose share one. It stops at a slice, whose
/// gradient is smaller than its source's, and at a reshard.
Value ActionInserter::getHooked(Value value, AxisSpan axes) {
  std::pair key(value, mesh.getAxisListAttr(sortAxes(axes)));
  if (Value known = hooked.lookup(key))
    return known;

  Value result;
  if (OpOperand *source = getRearrangedOperand(value)) {
    Value hookedSource = getHooked(source->get(), axes);
    Operation *view = value.getDefiningOp();
    Value last = view->getOperands().back();
    Operation *scratch = isScratch(last) ? last.getDefiningOp() : nullptr;
    builder.setInsertionPointAfter(view);
    Operation *copy = builder.clone(*view);
    copy->setOperand(source->getOperandNumber(), hookedSource);
    if (scratch) {
      builder.setInsertionPoint(copy);
      copy->setOperand(copy->getNumOperands() - 1,
                       builder.clone(*scratch)->getResult(0));
    }
    copiedViews.insert(view);
    result = copy->getResult(0);
  } else {
    builder.setInsertionPointAfterValue(value);
    result = CommActionOp::create(builder, getHookLoc(value), value, mesh, axes,
                                  Placement::Hook);
  }
  return hooked[key] = result;
}

/// `axes` without those that actions on `value` already cover.
static AxisList dropCoveredAxes(Value value, AxisList axes, MeshOp mesh) {
  while (true) {
    if (auto action = value.getDefiningOp<CommActionOp>()) {
      axes = subtractAxes(axes, mesh.resolve(action.getAxes()));
      value = action.getInput();
    } else if (OpOperand *source = getRearrangedOperand(value)) {
      value = source->get();
    } else {
      return axes;
    }
  }
}

/// An action stands where its value is made, since only some devices may get to
/// the use.
void ActionInserter::insertManualActions(ManualOp region) {
  Variance variance(region);
  DenseMap<std::pair<Value, AxisListAttr>, Value> actions;
  for (const auto &[use, axes] : variance.getCrossings()) {
    Value value = use->get();
    if (!active.contains(value))
      continue;
    Value &action = actions[{value, mesh.getAxisListAttr(axes)}];
    if (!action) {
      if (region.getBody().isAncestor(value.getParentRegion()))
        builder.setInsertionPointAfterValue(value);
      else
        builder.setInsertionPointToStart(&region.getBody().front());
      bool isHook = isParameterOrView(value);
      action = CommActionOp::create(
          builder,
          isHook ? getHookLoc(value) : getCauseLoc(CauseKind::Before, *use),
          value, mesh, axes, isHook ? Placement::Hook : Placement::Before);
    }
    use->set(action);
  }
}

/// Why `operand` lacks some of the axes that split its op.
static CauseKind getCause(const ShardingRule &rule, const OperandRule &operand,
                          const FactorAxes &axes) {
  auto isSplit = [&](unsigned factor) { return !axes[factor].empty(); };
  for (auto [dim, dimClass] : llvm::enumerate(rule.classifyBroadcast(operand)))
    if (dimClass == BroadcastClass::Multiple &&
        llvm::any_of(rule.results.front().dims[dim].factors, isSplit))
      return CauseKind::Stretched;
  return CauseKind::Before;
}

LogicalResult ActionInserter::run() {
  findActiveValues();
  struct Crossing {
    Operation *op;
    OpOperand *use;
    AxisList axes;
    CauseKind cause;
  };
  SmallVector<Crossing> crossings;
  bool allAgree = true;
  auto findCrossings = [&](Computation &&site) {
    if (!allAgree)
      return;
    FailureOr<FactorAxes> axes = readFactorAxes(site, mesh);
    allAgree = succeeded(axes);
    for (const OperandRule &operand : site.rule.operands) {
      if (!allAgree || !active.contains(operand.use->get()))
        continue;
      AxisList removed = site.rule.getRemovedAxes(operand, *axes);
      if (!removed.empty())
        removed = dropCoveredAxes(operand.use->get(), std::move(removed), mesh);
      if (!removed.empty())
        crossings.push_back({site.op, operand.use, std::move(removed),
                             getCause(site.rule, operand, *axes)});
    }
  };
  forEachSite(
      function, findCrossings, [](Transfer &&) {},
      // Another engine's ops come with their own backward pass.
      [&](Operation *op) { return isa<OpaqueOp>(op) || losesNoAxes(op); });
  if (!allAgree)
    return failure();

  for (ManualOp region : getOutermostManualRegions(function))
    insertManualActions(region);
  for (const auto &[op, use, axes, cause] : crossings) {
    if (isParameterOrView(use->get())) {
      use->set(getHooked(use->get(), axes));
      continue;
    }
    builder.setInsertionPoint(op);
    use->set(CommActionOp::create(builder, getCauseLoc(cause, *use), use->get(),
                                  mesh, axes, Placement::Before));
  }
  for (Operation *view : llvm::reverse(copiedViews))
    if (view->use_empty())
      view->erase();
  return success();
}

namespace {
struct InsertCommActionsPass
    : mw::impl::InsertCommActionsBase<InsertCommActionsPass> {
  void runOnOperation() override {
    auto insert = [](FunctionOpInterface function, MeshOp mesh) {
      return ActionInserter(function, mesh).run();
    };
    if (failed(forEachFunctionToShard(getOperation(), insert)))
      signalPassFailure();
  }
};
} // namespace
