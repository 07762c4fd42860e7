//===- Causes.cpp - Saying why devices communicate ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Causes.h"
#include "Analysis/Explanations.h"
#include "Dialect/Imported.h"
#include "Dialect/SearchSummary.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Dialect/ShardingInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::mw;

/// Whether `op` only selects, rearranges or converts its first operand.
static bool passesElementsOn(Operation *op) {
  return getMovement(op).passesElementsOn() ||
         isa<CommActionOp, ReshardOp, ShardingConstraintOp, ToLocalOp>(op);
}

/// What `value` was before it passed the ops that satisfy `isSkipped`, and
/// barriers.
static Value lookThrough(Value value,
                         function_ref<bool(Operation *)> isSkipped) {
  while (auto result = dyn_cast<OpResult>(value)) {
    Operation *op = result.getOwner();
    if (!isa<BarrierOp>(op) && !isSkipped(op))
      break;
    value = op->getOperand(isa<BarrierOp>(op) ? result.getResultNumber() : 0);
  }
  return value;
}

/// Users know a transposed or converted parameter by the parameter's name.
static Location getSubjectLoc(Value value) {
  if (Value source = lookThrough(value, passesElementsOn); isParameter(source))
    return source.getLoc();
  return lookThrough(value, llvm::IsaPred<CommActionOp, ReshardOp>).getLoc();
}

/// The op that was split for `use`: its owner, or the one that captures it.
static Operation *getSite(OpOperand &use) {
  Operation *site = use.getOwner();
  for (Operation *op = site; !isa<FunctionOpInterface>(op);
       op = op->getParentOp())
    if (!isa<ShardedControlFlowOpInterface>(op))
      site = op;
  if (site->hasTrait<OpTrait::IsTerminator>() &&
      isa<ShardedControlFlowOpInterface>(site->getParentOp()))
    return site->getParentOp();
  return site;
}

Location mw::getCauseLoc(CauseKind kind, OpOperand &use) {
  Operation *site = getSite(use);
  Location place = site->getLoc(), subject = getSubjectLoc(use.get());
  // No line of a traced model returns its gradients.
  if (kind == CauseKind::Result &&
      site->getParentOp()->hasAttr(importedAttrName))
    if (auto line = findPlace(subject))
      place = line;
  StringAttr user = getDisplayName(site);
  if (auto function = dyn_cast<FunctionOpInterface>(site->getParentOp());
      function && kind == CauseKind::Result)
    if (auto name = function.getResultAttrOfType<StringAttr>(
            use.getOperandNumber(), MWDialect::nameAttrName))
      user = name;
  return withNote(place, CauseAttr::get(site->getContext(), kind, user, subject,
                                        use.getOperandNumber()));
}

static CauseKind classifyUser(Operation *site) {
  if (isa<ShardingConstraintOp, ReshardOp>(site))
    return CauseKind::Constraint;
  if (isa<ShardedControlFlowOpInterface>(site) || site->hasSuccessors())
    return CauseKind::ControlFlow;
  if (site->hasTrait<OpTrait::IsTerminator>())
    return CauseKind::Result;
  auto described = dyn_cast<ShardingRuleOpInterface>(site);
  return described && succeeded(described.getShardingRule())
             ? CauseKind::Operand
             : CauseKind::NoRule;
}

/// Whether `op` is a reshard that the search has decided on, and not the user.
/// Propagation's reshard of an annotated result has that result's location.
static bool isSearchedReshard(Operation *op) {
  if (!isa<ReshardOp>(op) || op->use_empty() ||
      !op->getParentOfType<FunctionOpInterface>()->hasAttr(
          SearchSummary::attrName))
    return false;
  return op->getLoc()->findInstanceOf<FusedLocWith<CauseAttr>>() ||
         op->getLoc() == op->getOperand(0).getLoc();
}

Location mw::getReshardLoc(OpOperand &use) {
  // The cause is the op that it is for, whose sharding is known only now.
  if (isSearchedReshard(use.getOwner()))
    return getReshardLoc(*use.getOwner()->use_begin());
  // Any other reshard that a pass has planned knows its cause.
  if (isa<ReshardOp>(use.getOwner()))
    if (auto cause =
            use.getOwner()->getLoc()->findInstanceOf<FusedLocWith<CauseAttr>>())
      return cause;
  return getCauseLoc(classifyUser(getSite(use)), use);
}

Location mw::getHookLoc(Value value) {
  Location subject = getSubjectLoc(value);
  return withNote(subject, CauseAttr::get(value.getContext(), CauseKind::Hook,
                                          /*user=*/nullptr, subject, 0));
}

static auto getSignature(Operation *op) {
  return std::tuple(op->getLoc(), op->getName(), op->getAttrDictionary());
}

BackwardMarker::BackwardMarker(Operation *function) : function(function) {
  function->walk([&](CollectiveOpInterface op) {
    forward.insert(op);
    signatures.insert(getSignature(op));
  });
}

void BackwardMarker::markNewCollectives() const {
  function->walk([&](CollectiveOpInterface op) {
    bool isCopy = signatures.contains(getSignature(op));
    if (isCopy && forward.contains(op))
      return;
    CauseKind kind = isCopy ? CauseKind::Repeat : CauseKind::Transpose;
    op->setLoc(withNote(op.getLoc(), CauseAttr::get(op.getContext(), kind,
                                                    /*user=*/nullptr,
                                                    /*value=*/nullptr, 0)));
  });
}
