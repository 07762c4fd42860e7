//===- FuseElementwise.cpp - Fewer passes over memory ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `Kernels` says which results need no memory, here as for the report. Each op
// that stays takes in the ops that make those, by upstream's fusion.
//
//===----------------------------------------------------------------------===//

#include "Analysis/KernelTimes.h"
#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Conversion/Transpositions.h"
#include "meshwright/Conversion/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::mw {
#define GEN_PASS_DEF_FUSEELEMENTWISE
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// These bound the work that is repeated, and the time to compile.
constexpr size_t maxBodyOps = 128, maxOperands = 24;

namespace {
class BlockFuser {
public:
  explicit BlockFuser(Block &block)
      : block(block), rewriter(block.getParent()->getContext()) {}

  void run();

private:
  bool isUnstored(Value value) const {
    return unstored.contains(value.getDefiningOp());
  }
  linalg::GenericOp readInitAsInput(linalg::GenericOp op, Value destination);
  linalg::GenericOp takeInConstants(linalg::GenericOp op);
  OpOperand *findNext(linalg::LinalgOp op, bool isProduct,
                      const DenseSet<Value> &refused);
  FailureOr<linalg::GenericOp> takeIn(OpOperand &operand);
  void fuseInto(linalg::LinalgOp op);

  Block &block;
  IRRewriter rewriter;
  /// The ops whose results need no memory, by their place in the block.
  DenseMap<Operation *, unsigned> unstored;
};

struct FuseElementwisePass
    : mw::impl::FuseElementwiseBase<FuseElementwisePass> {
  void runOnOperation() override {
    SmallVector<Block *> blocks;
    getOperation()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<linalg::LinalgOp>(op))
        return WalkResult::skip();
      for (Region &region : op->getRegions())
        for (Block &block : region)
          if (!block.getOps<linalg::LinalgOp>().empty())
            blocks.push_back(&block);
      return WalkResult::advance();
    });
    // A block goes before the one around it, which may erase its parent.
    for (Block *block : llvm::reverse(blocks)) {
      cancelTranspositions(*block);
      BlockFuser(*block).run();
    }
  }
};
} // namespace

/// Whether `op` writes each element of its one result once.
static bool isMap(linalg::LinalgOp op) {
  return op && op.hasPureTensorSemantics() && op->getNumResults() == 1 &&
         op.getNumReductionLoops() == 0 && isMemoryEffectFree(op) &&
         op.getIndexingMapsArray().back().isPermutation();
}

/// Whether `op` only rounds the result of a matrix product, or widens its start
/// value. A library does that for free, if the op is left as it is.
static bool convertsForProduct(linalg::LinalgOp op) {
  Operation *conversion = matchConversion(op);
  if (isa_and_nonnull<arith::TruncFOp>(conversion))
    return isMatrixProduct(op->getOperand(0).getDefiningOp());
  return conversion && op->hasOneUse() && isInit(*op->use_begin()) &&
         isMatrixProduct(*op->user_begin());
}

/// Whether the owner of `operand` reads an element of it more than once.
static bool isRevisited(OpOperand &operand) {
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  AffineMap map = op.getMatchingIndexingMap(&operand);
  return !map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
         llvm::any_of(
             llvm::enumerate(op.getStaticLoopRanges()), [&](auto loop) {
               return loop.value() != 1 && !map.isFunctionOfDim(loop.index());
             });
}

/// Whether an iteration of `op` takes more than a few quick instructions.
static bool isCostly(linalg::LinalgOp op) {
  return llvm::any_of(*op.getBlock(), [](Operation &nested) {
    return nested.getNumRegions() > 0 ||
           isa<math::MathDialect>(nested.getDialect()) ||
           isa<arith::DivFOp, arith::DivSIOp, arith::DivUIOp, arith::RemFOp,
               arith::RemSIOp, arith::RemUIOp>(nested);
  });
}

/// Drops the inputs that `op` has twice or does not need.
static linalg::GenericOp tidy(RewriterBase &rewriter, linalg::GenericOp op) {
  rewriter.setInsertionPoint(op);
  return linalg::deduplicateOperandsAndRemoveDeadResults(
             rewriter, op, /*removeOutputs=*/false)
      .value_or(op);
}

/// Upstream fuses only through inputs.
linalg::GenericOp BlockFuser::readInitAsInput(linalg::GenericOp op,
                                              Value destination) {
  OpOperand *init = op.getDpsInitOperand(0);
  if (readsOperand(op, init)) {
    BlockArgument old = op.getMatchingBlockArgument(init);
    op.getBlock()->addArgument(old.getType(), old.getLoc());
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    maps.push_back(maps.back());
    op.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
    op.getInputsMutable().append(Value(init->get()));
  }
  op.setDpsInitOperand(0, destination);
  return op;
}

linalg::GenericOp BlockFuser::takeInConstants(linalg::GenericOp op) {
  rewriter.setInsertionPointToStart(op.getBlock());
  for (OpOperand *input : op.getDpsInputOperands()) {
    BlockArgument element = op.getMatchingBlockArgument(input);
    if (Attribute splat = getSplatValue(input->get()))
      if (auto constant = arith::ConstantOp::materialize(
              rewriter, splat, element.getType(), op.getLoc()))
        element.replaceAllUsesWith(constant);
  }
  return tidy(rewriter, op);
}

/// The last maker goes first, so that one with two readers is taken in once.
OpOperand *BlockFuser::findNext(linalg::LinalgOp op, bool isProduct,
                                const DenseSet<Value> &refused) {
  auto getPlace = [&](OpOperand *input) {
    return unstored.at(input->get().getDefiningOp());
  };
  OpOperand *next = nullptr;
  for (OpOperand *input : op.getDpsInputOperands()) {
    if (!isUnstored(input->get()) || refused.contains(input->get()))
      continue;
    auto maker = input->get().getDefiningOp<linalg::LinalgOp>();
    bool isWorthIt = isProduct ? getMovement(maker).rearranges()
                               : !isCostly(maker) || !isRevisited(*input);
    if (isWorthIt && (!next || getPlace(input) > getPlace(next)))
      next = input;
  }
  return next;
}

/// Fuses a copy of the maker, whose other readers thus keep it as it is.
FailureOr<linalg::GenericOp> BlockFuser::takeIn(OpOperand &operand) {
  Operation *reader = operand.getOwner();
  Value made = operand.get();
  rewriter.setInsertionPoint(reader);
  linalg::GenericOp maker = generalize(
      rewriter, cast<linalg::LinalgOp>(rewriter.clone(*made.getDefiningOp())));
  readInitAsInput(maker, maker.getDpsInits().front());
  operand.set(maker.getResult(0));
  FailureOr<linalg::ElementwiseOpFusionResult> fusion = failure();
  if (linalg::areElementwiseOpsFusable(&operand))
    fusion = linalg::fuseElementwiseOps(rewriter, &operand);
  if (failed(fusion)) {
    operand.set(made);
    rewriter.eraseOp(maker);
    return failure();
  }
  for (Value result : reader->getResults())
    rewriter.replaceAllUsesWith(result, fusion->replacements.at(result));
  rewriter.eraseOp(reader);
  rewriter.eraseOp(maker);
  return cast<linalg::GenericOp>(fusion->fusedOp);
}

void BlockFuser::fuseInto(linalg::LinalgOp op) {
  if (isMap(op) && isUnstored(op.getDpsInits().front())) {
    // A chain of updates still ends in the buffer that it started from.
    Value destination = op.getDpsInits().front();
    while (isUnstored(destination))
      destination = destination.getDefiningOp()->getOperands().back();
    op = readInitAsInput(generalize(rewriter, op), destination);
  }
  bool isProduct = isMatrixProduct(op);
  DenseSet<Value> refused;
  if (!isa<linalg::GenericOp>(op) && !findNext(op, isProduct, refused))
    return;

  linalg::GenericOp fused = generalize(rewriter, op);
  while (true) {
    if (!isProduct)
      fused = takeInConstants(fused);
    OpOperand *next = findNext(fused, isProduct, refused);
    if (!next || fused->getNumOperands() > maxOperands ||
        fused.getBlock()->getOperations().size() > maxBodyOps)
      return;
    if (FailureOr<linalg::GenericOp> larger = takeIn(*next); succeeded(larger))
      fused = *larger;
    else
      refused.insert(next->get());
  }
}

void BlockFuser::run() {
  Kernels kernels(block);
  SmallVector<linalg::LinalgOp> ops;
  for (auto op : block.getOps<linalg::LinalgOp>()) {
    if (!op.hasPureTensorSemantics() || convertsForProduct(op))
      continue;
    if (isMap(op) && !kernels.isStored(op))
      unstored[op] = ops.size();
    ops.push_back(op);
  }
  for (linalg::LinalgOp op : llvm::reverse(ops)) {
    unstored.erase(op);
    if (isOpTriviallyDead(op))
      rewriter.eraseOp(op);
    else
      fuseInto(op);
  }
}
