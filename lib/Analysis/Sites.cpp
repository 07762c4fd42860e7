//===- Sites.cpp - The places where shardings meet ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Sites.h"
#include "Builders/StructuredOps.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/ManualOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

ShardingAttr Transfer::getSharding() const {
  if (!isReturn())
    return mw::getSharding(edge.targets.front());
  return cast<FunctionOpInterface>(op->getParentOp())
      .getResultAttrOfType<ShardingAttr>(
          edge.sources.front()->getOperandNumber(),
          MWDialect::shardingAttrName);
}

Layout Transfer::getLayout(MeshOp mesh) const {
  ShardingAttr sharding = getSharding();
  return sharding ? mesh.resolve(sharding)
                  : Layout::getReplicated(getType().getRank());
}

RankedTensorType Transfer::getType() const {
  Value value = isReturn() ? edge.sources.front()->get() : edge.targets.front();
  return dyn_cast<RankedTensorType>(value.getType());
}

bool mw::isScratch(Value value) {
  auto empty = value.getDefiningOp<tensor::EmptyOp>();
  if (!empty || !value.hasOneUse() ||
      empty->hasAttr(MWDialect::shardingAttrName))
    return false;
  OpOperand *use = &*value.use_begin();
  auto user = dyn_cast<linalg::LinalgOp>(use->getOwner());
  return user && isInit(*use) && !readsOperand(user, use);
}

namespace {
struct SiteWalker {
  void walk(Region &region);
  void visit(Operation *op);
  void visitControlFlow(ShardedControlFlowOpInterface op);
  void visitIfTensor(Transfer transfer) const {
    if (transfer.getType())
      visitTransfer(std::move(transfer));
  }

  FunctionOpInterface function;
  function_ref<void(Computation &&)> visitComputation;
  function_ref<void(Transfer &&)> visitTransfer;
  function_ref<bool(Operation *)> skip;
};
} // namespace

void SiteWalker::walk(Region &region) {
  for (Operation &op : region.getOps())
    visit(&op);
}

void SiteWalker::visitControlFlow(ShardedControlFlowOpInterface op) {
  // An edge comes just before the first code that can see one of its targets.
  SmallVector<DataFlowEdge> edges = op.getDataFlowEdges();
  for (Region &region : op->getRegions()) {
    llvm::erase_if(edges, [&](const DataFlowEdge &edge) {
      bool entersRegion = llvm::any_of(edge.targets, [&](Value target) {
        return target.getParentRegion() == &region;
      });
      if (entersRegion)
        visitIfTensor({op, edge});
      return entersRegion;
    });
    walk(region);
  }
  for (DataFlowEdge &edge : edges)
    visitIfTensor({op, std::move(edge)});
}

void SiteWalker::visit(Operation *op) {
  if (isa<CommActionOp>(op) ||
      (isa<tensor::EmptyOp>(op) && isScratch(op->getResult(0))))
    return;
  if (isa<ShardingConstraintOp, ReshardOp>(op))
    return visitTransfer({op, {{&op->getOpOperand(0)}, {op->getResult(0)}}});
  if (auto controlFlow = dyn_cast<ShardedControlFlowOpInterface>(op))
    return visitControlFlow(controlFlow);
  if (op->hasTrait<OpTrait::IsTerminator>() && op->getNumSuccessors() == 0) {
    if (op->getParentOp() == function)
      for (OpOperand &use : op->getOpOperands())
        visitIfTensor({op, {{&use}, {}}});
    return;
  }

  auto isTensor = llvm::IsaPred<RankedTensorType>;
  bool makesTensor = llvm::any_of(op->getResultTypes(), isTensor);
  if (!makesTensor && op->getNumRegions() == 0 &&
      llvm::none_of(op->getOperandTypes(), isTensor))
    return;
  if (skip && skip(op))
    return;
  auto described = dyn_cast<ShardingRuleOpInterface>(op);
  FailureOr<ShardingRule> rule =
      described ? described.getShardingRule() : FailureOr<ShardingRule>();
  bool hasRule = succeeded(rule);
  Computation site{op, hasRule ? std::move(*rule) : ShardingRule::getWhole(op),
                   hasRule};
  site.rule.reservedAxes = getManualAxesAround(op);
  llvm::erase_if(site.rule.operands, [](const OperandRule &operand) {
    return isScratch(operand.use->get());
  });
  if (makesTensor || !site.rule.operands.empty())
    visitComputation(std::move(site));
}

void mw::forEachSite(FunctionOpInterface function,
                     function_ref<void(Computation &&)> visitComputation,
                     function_ref<void(Transfer &&)> visitTransfer,
                     function_ref<bool(Operation *)> skip) {
  SiteWalker{function, visitComputation, visitTransfer, skip}.walk(
      function.getFunctionBody());
}
