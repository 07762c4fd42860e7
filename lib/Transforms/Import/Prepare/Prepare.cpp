//===- Prepare.cpp - Forms that split well --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Prepare/Prepare.h"
#include "Builders/StructuredOps.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/ManualRegions.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/ExpertOps.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::mw {
#define GEN_PASS_DEF_PREPARE
#include "meshwright/Transforms/Import/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Folds the ops that make scalars. That unwraps the one-element tensors which
/// some front ends put around every scalar, and cannot drop an annotation.
static void foldScalars(RewriterBase &rewriter, Region &region) {
  region.walk([&](Operation *op) {
    if (op->getNumResults() != 1 || op->getNumRegions() != 0 ||
        isa<ShapedType>(op->getResult(0).getType()))
      return;
    // The only position along a loop of extent one still says which loop it is.
    SmallVector<Value, 1> folded;
    rewriter.setInsertionPoint(op);
    if (!isa<linalg::IndexOp>(op) && succeeded(rewriter.tryFold(op, folded)) &&
        !folded.empty())
      rewriter.replaceOp(op, folded);
  });
}

/// Collects the ops of the function itself, leaving out the bodies of Linalg
/// ops, where values are scalars.
template <typename OpT>
static SmallVector<OpT> collectOps(Region &body) {
  SmallVector<OpT> ops;
  body.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto wanted = dyn_cast<OpT>(op))
      ops.push_back(wanted);
    return isa<linalg::LinalgOp, tensor::GenerateOp, tensor::PadOp>(op)
               ? WalkResult::skip()
               : WalkResult::advance();
  });
  return ops;
}

/// An init that the op overwrites unread would be resharded for nothing.
static void replaceUnreadInits(RewriterBase &rewriter, linalg::LinalgOp op) {
  rewriter.setInsertionPoint(op);
  for (OpOperand &init : op.getDpsInitsMutable()) {
    auto type = dyn_cast<RankedTensorType>(init.get().getType());
    if (!type || init.get().getDefiningOp<tensor::EmptyOp>() ||
        type.getEncoding() || readsOperand(op, &init) ||
        !op.getMatchingIndexingMap(&init).isPermutation())
      continue;
    init.set(tensor::EmptyOp::create(
        rewriter, op.getLoc(),
        tensor::getMixedSizes(rewriter, op.getLoc(), init.get()),
        type.getElementType()));
  }
}

/// Whether `op` makes a tensor from nothing: empty, filled or an iota.
static bool isGenerator(Operation *op,
                        const DenseSet<Operation *> &generators) {
  SplatElementsAttr splat;
  if (isa<tensor::EmptyOp>(op) || matchPattern(op, m_Constant(&splat)))
    return true;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured || op->getNumResults() != 1 ||
      structured.getNumDpsInputs() > 1 || structured.getNumReductionLoops() > 0)
    return false;
  // With an input, only copies count; cloning arithmetic could snowball.
  bool computes = !llvm::hasSingleElement(*structured.getBlock());
  bool readsTensor =
      structured.getBlock()
          ->walk([](tensor::ExtractOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  return !readsTensor && !(computes && structured.getNumDpsInputs() == 1) &&
         isMemoryEffectFree(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isa<ShapedType>(operand.getType())
                      ? generators.contains(operand.getDefiningOp())
                      : matchPattern(operand, m_Constant());
         });
}

/// Such an op costs no traffic of its own once it has a single user.
static bool feedsWindow(Operation *op) {
  return isa<tensor::InsertSliceOp, tensor::PadOp>(op) &&
         llvm::any_of(op->getUses(), [](OpOperand &use) {
           auto user = dyn_cast<linalg::LinalgOp>(use.getOwner());
           if (!user)
             return isa<tensor::PadOp>(use.getOwner()) &&
                    feedsWindow(use.getOwner());
           return !user.getMatchingIndexingMap(&use).isProjectedPermutation(
               /*allowZeroInResults=*/true);
         });
}

/// Lets each user have a generator in its own sharding, not a slice of a whole.
static void cloneGenerators(RewriterBase &rewriter, Region &body) {
  DenseSet<Operation *> known;
  SmallVector<Operation *> generators;
  for (Operation *op : collectOps<Operation *>(body)) {
    if (isGenerator(op, known) && !op->hasAttr(MWDialect::shardingAttrName)) {
      known.insert(op);
      generators.push_back(op);
    } else if (feedsWindow(op)) {
      generators.push_back(op);
    }
  }
  // Users come first, since their clones add uses.
  for (Operation *op : llvm::reverse(generators)) {
    rewriter.setInsertionPointAfter(op);
    for (OpOperand &use : llvm::make_early_inc_range(
             llvm::drop_begin(op->getUses(), !op->use_empty())))
      use.set(rewriter.clone(*op)->getResult(0));
  }
}

/// Linalg's verifier lets an empty dimension pass for one of any extent.
static WalkResult checkEmptyDims(linalg::LinalgOp op) {
  if (llvm::none_of(op->getOpOperands(), [&](OpOperand &operand) {
        return llvm::is_contained(op.getShape(&operand), 0);
      }))
    return WalkResult::skip();
  SmallVector<int64_t> loopExtents = op.getStaticLoopRanges();
  for (OpOperand &operand : op->getOpOperands()) {
    for (auto [expr, extent] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   op.getShape(&operand))) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      int64_t expected = loop ? loopExtents[loop.getPosition()] : extent;
      if (extent != expected && ShapedType::isStaticShape({extent, expected}))
        return emitError(op.getLoc())
               << "the operands of '" << op->getName()
               << "' are not broadcast-compatible: loop " << loop.getPosition()
               << " has extents " << expected << " and " << extent;
    }
  }
  return WalkResult::skip();
}

void mw::expandIdioms(Region &body) {
  IRRewriter rewriter(body.getContext());
  // An op in such a block may use its own result.
  (void)eraseUnreachableBlocks(rewriter, body);
  foldScalars(rewriter, body);
  for (Operation *op : collectOps<Operation *>(body))
    expandIdiom(rewriter, op);
  // Dead code would hide that a reduction's running value has a single use.
  eraseDeadOps(body);
}

/// Reports what verifiers let through but cannot be computed.
static WalkResult checkOp(Operation *op) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return checkEmptyDims(structured);
  if (isa<DispatchStartOp, TopKOp>(op))
    return op->emitOpError("cannot be sharded; run mw-lower-experts first");
  auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
  if (softmax && !softmax.getInputOperandType().getElementType().isFloat())
    return emitError(op->getLoc(),
                     "'linalg.softmax' needs floating-point elements");
  return WalkResult::advance();
}

void mw::prepareBody(Region &body) {
  expandIdioms(body);
  IRRewriter rewriter(body.getContext());
  for (linalg::LinalgOp op : collectOps<linalg::LinalgOp>(body))
    decomposeSelection(rewriter, op);
  // In program order, so that each op finds its operands already rewritten.
  for (Operation *op : collectOps<Operation *>(body)) {
    if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
      cancelReshapes(rewriter, expand);
    else if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      partMergedLoops(rewriter, readThroughCopies(rewriter, structured));
  }
  for (linalg::LinalgOp op : collectOps<linalg::LinalgOp>(body)) {
    replaceUnreadInits(rewriter, op);
    normalizeAccumulators(rewriter, op);
  }
  eraseDeadOps(body);
  cloneGenerators(rewriter, body);
}

namespace {
struct PreparePass : mw::impl::PrepareBase<PreparePass> {
  void runOnOperation() override {
    inlineCalls(getOperation());
    for (FunctionOpInterface function : getFunctionsToShard(getOperation())) {
      if (failed(unifyMeshes(function)) ||
          failed(prepareManualRegions(function)) ||
          function->walk<WalkOrder::PreOrder>(checkOp).wasInterrupted())
        return signalPassFailure();
      splitChunks(function);
      prepareBody(function.getFunctionBody());
    }
  }
};
} // namespace
