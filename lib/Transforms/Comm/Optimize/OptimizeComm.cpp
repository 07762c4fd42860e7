//===- OptimizeComm.cpp - Sending less ------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/OptimizeComm.h"
#include "Analysis/Hardware.h"
#include "Analysis/NcclForms.h"
#include "Transforms/Comm/Optimize/Rewrites.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::mw {
#define GEN_PASS_DEF_OPTIMIZECOMM
#include "meshwright/Transforms/Comm/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// All collectives keep their layouts under this name.
static constexpr StringLiteral transitionName = "transition";

void mw::setTransition(Operation *op, TransitionAttr transition) {
  op->setInherentAttr(StringAttr::get(op->getContext(), transitionName),
                      transition);
}

bool mw::isSameCollective(Operation *lhs, Operation *rhs) {
  auto getParameters = [](Operation *op) {
    NamedAttrList attrs(op->getAttrDictionary());
    attrs.erase(transitionName);
    return attrs;
  };
  return lhs->getName() == rhs->getName() &&
         lhs->getOperand(0).getType() == rhs->getOperand(0).getType() &&
         lhs->getResult(0).getType() == rhs->getResult(0).getType() &&
         getParameters(lhs) == getParameters(rhs);
}

void mw::absorbCollective(Operation *kept, Operation *other) {
  kept->setLoc(
      FusedLoc::get(kept->getContext(), {kept->getLoc(), other->getLoc()}));
  if (cast<CollectiveOpInterface>(kept).getTransitionAttr() !=
      cast<CollectiveOpInterface>(other).getTransitionAttr())
    setTransition(kept, nullptr);
}

/// The tensor that `value` is a slice of, or else itself. Each halo exchange
/// cuts its own slice, so equal exchanges differ in their operands.
static Value getUnsliced(Value value) {
  auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
  return slice ? slice.getSource() : value;
}

static bool isSameInput(Value lhs, Value rhs) {
  auto lhsSlice = lhs.getDefiningOp<tensor::ExtractSliceOp>();
  auto rhsSlice = rhs.getDefiningOp<tensor::ExtractSliceOp>();
  return lhs == rhs ||
         (lhsSlice && rhsSlice &&
          OperationEquivalence::isEquivalentTo(
              lhsSlice, rhsSlice, OperationEquivalence::exactValueMatch,
              /*markEquivalent=*/nullptr,
              OperationEquivalence::IgnoreLocations));
}

/// Replaces each collective by an identical one that dominates it, and returns
/// those that are left. Unlike CSE, this sees past differing layouts, and
/// leaves all other ops alone.
static SmallVector<Operation *> shareCollectives(Operation *root,
                                                 bool &hasChanged) {
  SmallVector<Operation *> left;
  DenseMap<Value, SmallVector<Operation *, 1>> byInput;
  root->walk([&](Operation *op) {
    if (!(sendsData(op) || isa<LocalSliceOp>(op)) ||
        isa<StartOp>(op->getParentOp()))
      return;
    Value input = op->getOperand(0);
    SmallVectorImpl<Operation *> &earlier = byInput[getUnsliced(input)];
    auto *same = llvm::find_if(earlier, [&](Operation *other) {
      return isSameInput(other->getOperand(0), input) &&
             other->getBlock()->findAncestorOpInBlock(*op) &&
             isSameCollective(other, op);
    });
    if (same == earlier.end()) {
      earlier.push_back(op);
      left.push_back(op);
      return;
    }
    absorbCollective(*same, op);
    op->replaceAllUsesWith(*same);
    op->erase();
    // Only a slice that another stands for can have lost its last use.
    if (input.use_empty())
      input.getDefiningOp()->erase();
    hasChanged = true;
  });
  return left;
}

namespace {
struct OptimizeCommPass : mw::impl::OptimizeCommBase<OptimizeCommPass> {
  void runOnOperation() override {
    FailureOr<meshwright::Machine> machine = loadMachine(getOperation());
    if (failed(machine))
      return signalPassFailure();
    RewritePatternSet patterns(&getContext());
    populateChainPatterns(patterns, *machine);
    populateSumPatterns(patterns);
    populateSinkPatterns(patterns);
    populateOwnerPatterns(patterns);

    bool hasShared = false, hasRewritten = false;
    // The driver takes from the back, and the patterns do best from the top.
    SmallVector<Operation *> collectives =
        shareCollectives(getOperation(), hasShared);
    std::ranges::reverse(collectives);
    GreedyRewriteConfig config;
    config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
        .enableFolding(false);
    if (failed(applyOpPatternsGreedily(collectives, std::move(patterns), config,
                                       &hasRewritten)))
      return signalPassFailure();
    if (hasRewritten)
      shareCollectives(getOperation(), hasShared);
    else if (!hasShared)
      markAllAnalysesPreserved();
  }
};
} // namespace
