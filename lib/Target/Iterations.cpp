//===- Iterations.cpp - Linalg ops on buffers as scalar code --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Iterations.h"
#include "Builders/StructuredOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/AffineMap.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace mlir::mw;

bool mw::hasPlainOutputs(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics() || op.getNumDpsInits() == 0 ||
      op.getBlock()
          ->walk([](linalg::LinalgOp) { return WalkResult::interrupt(); })
          .wasInterrupted())
    return false;
  AffineMap last = op.getIndexingMapsArray().back();
  return llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    return map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
           getUnusedDimsBitVector(map) == getUnusedDimsBitVector(last) &&
           llvm::count(op->getOperands(), init.get()) == 1;
  });
}

std::optional<SmallVector<Combiner>> mw::getCombiners(linalg::LinalgOp op) {
  SmallVector<Combiner> combiners;
  for (unsigned index : llvm::seq<unsigned>(op.getNumDpsInits())) {
    std::optional<Reduction> reduction = matchReduction(op, index);
    if (!reduction)
      return std::nullopt;
    combiners.push_back(reduction->combiner);
  }
  return combiners;
}

SmallVector<unsigned> mw::getMemoryOrder(linalg::LinalgOp op) {
  SmallVector<int64_t> extents = op.getStaticLoopRanges();
  // Among equals, the last is an output.
  SmallVector<unsigned> largest;
  for (AffineMap map : op.getIndexingMapsArray()) {
    SetVector<unsigned> loops;
    for (AffineExpr expr : map.getResults())
      if (auto dim = dyn_cast<AffineDimExpr>(expr);
          dim && extents[dim.getPosition()] != 1)
        loops.insert(dim.getPosition());
    if (loops.size() >= largest.size())
      largest.assign(loops.begin(), loops.end());
  }
  SmallVector<unsigned> order =
      llvm::filter_to_vector(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
        return !llvm::is_contained(largest, loop);
      });
  order.append(largest);
  return order;
}

SmallVector<Value> mw::buildExtents(OpBuilder &builder, linalg::LinalgOp op) {
  return llvm::map_to_vector(
      op.createLoopRanges(builder, op.getLoc()), [&](const Range &loop) {
        return getValueOrCreateConstantIndexOp(builder, op.getLoc(), loop.size);
      });
}

SmallVector<Value> mw::buildIndices(OpBuilder &builder, OpOperand &operand,
                                    ValueRange position) {
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  return llvm::map_to_vector(
      op.getMatchingIndexingMap(&operand).getResults(), [&](AffineExpr expr) {
        return affine::expandAffineExpr(builder, op.getLoc(), expr, position,
                                        /*symbolValues=*/{});
      });
}

SmallVector<Value> mw::buildIteration(OpBuilder &builder, linalg::LinalgOp op,
                                      ValueRange position,
                                      ArrayRef<Value> old) {
  IRMapping mapping;
  for (OpOperand *input : op.getDpsInputOperands()) {
    Value element = input->get();
    if (!op.isScalar(input) && readsOperand(op, input))
      element = memref::LoadOp::create(builder, op.getLoc(), element,
                                       buildIndices(builder, *input, position));
    mapping.map(op.getMatchingBlockArgument(input), element);
  }
  mapping.map(op.getRegionOutputArgs(), old);
  for (Operation &nested : op.getBlock()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(nested)) {
      mapping.map(index.getResult(), position[index.getDim()]);
      continue;
    }
    builder.clone(nested, mapping)->walk([&](linalg::IndexOp index) {
      index.replaceAllUsesWith(position[index.getDim()]);
      index.erase();
    });
  }
  return llvm::map_to_vector(
      op.getBlock()->getTerminator()->getOperands(),
      [&](Value yielded) { return mapping.lookupOrDefault(yielded); });
}

static bool mayAccessBuffer(Operation *op) {
  WalkResult result = op->walk([](Operation *nested) -> WalkResult {
    return failure(isa<CallOpInterface>(nested) ||
                   (!isa<memref::DeallocOp>(nested) &&
                    !isMemoryEffectFree(nested) &&
                    llvm::any_of(nested->getOperandTypes(),
                                 llvm::IsaPred<BaseMemRefType>)));
  });
  return result.wasInterrupted();
}

Operation *mw::getPreviousAccess(Operation *op) {
  do
    op = op->getPrevNode();
  while (op && !mayAccessBuffer(op));
  return op;
}

Operation *mw::getNextAccess(Operation *op) {
  do
    op = op->getNextNode();
  while (op && !mayAccessBuffer(op));
  return op;
}

linalg::FillOp mw::findStartFill(OpOperand &init) {
  auto op = cast<linalg::LinalgOp>(init.getOwner());
  auto fill = dyn_cast_or_null<linalg::FillOp>(getPreviousAccess(op));
  auto type = cast<MemRefType>(init.get().getType());
  if (!fill || fill.output() != init.get() ||
      fill.value().getType() != type.getElementType() ||
      !isSurjective(op.getMatchingIndexingMap(&init), type.getShape()))
    return nullptr;
  return fill;
}
