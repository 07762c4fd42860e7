//===- PrepareDestinations.cpp - What each op writes into -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Buffers.h"
#include "Builders/Tensors.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::mw {
#define GEN_PASS_DEF_PREPAREDESTINATIONS
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// The analysis of bufferization is cubic in the updates of one buffer.
constexpr unsigned maxChainLength = 16;
/// Over how many ops the maker of a slice may move to where that is inserted.
constexpr int maxMove = 16;

/// The result that would like to overwrite `use`, or null.
static OpResult getOverwritingResult(OpOperand &use) {
  if (!isa<RankedTensorType>(use.get().getType()))
    return {};
  if (auto loop = dyn_cast<LoopLikeOpInterface>(use.getOwner()))
    return loop.getTiedLoopResult(&use);
  auto writer = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
  return writer && writer.isDpsInit(&use) && writer->getNumResults() > 0
             ? writer.getTiedOpResult(&use)
             : OpResult();
}

/// The first op of its block that needs `value`, which must have a use.
static Operation *findFirstUser(Value value) {
  Operation *first = nullptr;
  for (Operation *user : value.getUsers()) {
    user = value.getParentBlock()->findAncestorOpInBlock(*user);
    if (!user)
      return value.getDefiningOp();
    if (!first || user->isBeforeInBlock(first))
      first = user;
  }
  return first;
}

/// Replaces `constant` by a fill, if it repeats one element.
static void replaceSplat(IRRewriter &rewriter, arith::ConstantOp constant) {
  auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
  auto type = dyn_cast<RankedTensorType>(constant.getType());
  if (!splat || !type ||
      (type.getNumElements() <= 1 &&
       llvm::none_of(constant->getUses(), getOverwritingResult)))
    return;
  Location loc = constant.getLoc();
  rewriter.setInsertionPoint(constant);
  auto element = splat.getSplatValue<Attribute>();
  Value scalar;
  if (auto parts = dyn_cast<ArrayAttr>(element))
    scalar = complex::ConstantOp::create(rewriter, loc, type.getElementType(),
                                         parts);
  else
    scalar = arith::ConstantOp::materialize(rewriter, element,
                                            type.getElementType(), loc);
  if (!scalar)
    return;
  rewriter.replaceOp(
      constant,
      buildFilled(rewriter, loc,
                  getAsIndexOpFoldResult(loc.getContext(), type.getShape()),
                  scalar));
}

/// A copy of `start`, an empty tensor or a fill of one, that shares nothing.
static Value cloneStart(OpBuilder &builder, Operation *start) {
  auto fill = dyn_cast<linalg::FillOp>(start);
  if (!fill)
    return builder.clone(*start)->getResult(0);
  Value empty = cloneStart(builder, fill.output().getDefiningOp());
  return linalg::FillOp::create(builder, fill.getLoc(), fill.value(), empty)
      .getResult(0);
}

static bool isStart(Operation *op) {
  if (auto fill = dyn_cast<linalg::FillOp>(op))
    op = fill.output().getDefiningOp();
  return isa_and_nonnull<tensor::EmptyOp>(op);
}

static void placeStarts(IRRewriter &rewriter, Operation *root) {
  SmallVector<Operation *> starts;
  root->walk([&](Operation *op) {
    if (isStart(op))
      starts.push_back(op);
  });
  // Fills come before the empty tensors that they overwrite.
  SmallVector<Operation *> shared;
  for (Operation *start : llvm::reverse(starts)) {
    for (OpOperand &use : llvm::make_early_inc_range(start->getUses())) {
      if (!getOverwritingResult(use))
        continue;
      rewriter.setInsertionPoint(use.getOwner());
      use.set(cloneStart(rewriter, start));
    }
    if (start->use_empty())
      rewriter.eraseOp(start);
    else if (isa<linalg::FillOp>(start))
      shared.push_back(start);
  }

  // All places are found first, since each move disturbs the order of a block.
  SmallVector<Operation *> places =
      llvm::map_to_vector(shared, [](Operation *fill) {
        return findFirstUser(fill->getResult(0));
      });
  for (auto [fill, place] : llvm::zip_equal(shared, places)) {
    Operation *empty = cast<linalg::FillOp>(fill).output().getDefiningOp();
    fill->moveBefore(place);
    empty->moveBefore(fill);
  }
}

/// Lets the op that makes the source of `insert` write into the slice itself.
static void writeIntoSlice(RewriterBase &rewriter,
                           tensor::InsertSliceOp insert) {
  auto maker = insert.getSource().getDefiningOp<linalg::LinalgOp>();
  if (!maker || maker->getNumResults() != 1 || !maker->hasOneUse() ||
      maker->getBlock() != insert->getBlock() ||
      !maker.getDpsInits().front().getDefiningOp<tensor::EmptyOp>())
    return;
  // A later place must not keep the maker's inputs for long.
  Operation *between = insert;
  for (int count = 0; between && between != maker && count < maxMove; ++count)
    between = between->getPrevNode();
  if (between != maker)
    return;

  rewriter.moveOpBefore(maker, insert);
  rewriter.setInsertionPoint(maker);
  for (Value input : maker.getDpsInputs())
    if (auto slice = input.getDefiningOp<tensor::ExtractSliceOp>();
        slice && slice.getSource() == insert.getDest() &&
        slice.getType() == insert.getSourceType() &&
        slice.isSameAs(insert, isEqualConstantIntOrValue))
      return maker.setDpsInitOperand(0, slice);
  maker.setDpsInitOperand(
      0, tensor::ExtractSliceOp::create(
             rewriter, insert.getLoc(), insert.getSourceType(),
             insert.getDest(), insert.getMixedOffsets(), insert.getMixedSizes(),
             insert.getMixedStrides()));
}

/// Passes through a buffer now and then in each chain of updates, such as the
/// gradient of a residual stream. The analysis then sees a new tensor.
static void cutChains(OpBuilder &builder, Block &block) {
  // One that comes from outside a loop must stay whole, to stay in its buffer.
  bool isInLoop = !isa<FunctionOpInterface>(block.getParentOp());
  DenseMap<Value, unsigned> lengths;
  for (Operation &op : block) {
    if (isa<tensor::EmptyOp>(op))
      lengths[op.getResult(0)] = 1;
    for (OpResult result : op.getResults())
      if (unsigned length = lengths.lookup(getViewed(result)))
        lengths[result] = length;
    for (OpOperand &use : op.getOpOperands()) {
      OpResult result = getOverwritingResult(use);
      if (!result)
        continue;
      unsigned length = lengths.lookup(use.get());
      if (length++ == 0 && isInLoop)
        continue;
      if (length > maxChainLength &&
          !use.get().getDefiningOp<tensor::ExtractSliceOp>() &&
          llvm::count(op.getOperands(), use.get()) == 1) {
        builder.setInsertionPoint(&op);
        use.set(buildTensorOf(builder, op.getLoc(),
                              buildBufferOf(builder, op.getLoc(), use.get(),
                                            /*isReadOnly=*/false)));
        length = 1;
      }
      lengths[result] = length;
    }
  }
}

namespace {
struct PrepareDestinationsPass
    : mw::impl::PrepareDestinationsBase<PrepareDestinationsPass> {
  void runOnOperation() override {
    Operation *root = getOperation();
    IRRewriter rewriter(&getContext());
    // From here on, nothing merges what a barrier has kept apart.
    root->walk([&](BarrierOp op) { rewriter.replaceOp(op, op.getInputs()); });
    root->walk([&](arith::ConstantOp op) { replaceSplat(rewriter, op); });
    root->walk([&](tensor::InsertSliceOp op) { writeIntoSlice(rewriter, op); });
    placeStarts(rewriter, root);
    root->walk([&](Block *block) { cutChains(rewriter, *block); });
  }
};
} // namespace
