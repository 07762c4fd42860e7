//===- Stacks.cpp - Chunks of stacked layers ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A scanned model keeps the weights of all layers in one tensor. Its backward
// pass puts each layer's gradient into such a stack, which a loop carries.
//
//===----------------------------------------------------------------------===//

#include "Builders/SliceBounds.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Chunks/Flow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::mw;

SmallVector<Value> ChunkFlow::splitPad(tensor::PadOp op, const Chunks &chunks) {
  size_t dim = chunks.dim;
  if (!op.getConstantPaddingValue() || op.getStaticLow()[dim] != 0 ||
      op.getStaticHigh()[dim] != 0 ||
      op.getSourceType().getDimSize(dim) != op.getType().getDimSize(dim))
    return {};
  done.insert(op);
  SmallVector<Value> pieces = getPieces(op.getSourceMutable(), chunks);
  OpBuilder builder(op);
  for (auto [piece, size] : llvm::zip_equal(pieces, chunks.sizes)) {
    auto padded = cast<tensor::PadOp>(builder.clone(*op));
    padded.getSourceMutable().set(piece);
    padded.getResult().setType(withExtent(op.getType(), dim, size));
    piece = padded;
  }
  replaceWithJoined(op, pieces, dim);
  return pieces;
}

SmallVector<Value> ChunkFlow::splitInsertion(tensor::InsertSliceOp op,
                                             const OpOperand &fused,
                                             const Chunks &chunks) {
  // The source lacks the dimensions that the insertion adds.
  llvm::SmallBitVector added = op.getDroppedDims();
  SmallVector<size_t> kept = llvm::filter_to_vector(
      llvm::seq<size_t>(added.size()), [&](size_t dim) { return !added[dim]; });
  size_t dim = &fused == &op.getSourceMutable() ? kept[chunks.dim] : chunks.dim;
  int64_t extent = llvm::sum_of(chunks.sizes);
  if (added[dim] || op.getStaticSizes()[dim] != extent ||
      op.getType().getDimSize(dim) != extent || op.getStaticStrides()[dim] != 1)
    return {};

  done.insert(op);
  size_t sourceDim = llvm::find(kept, dim) - kept.begin();
  SmallVector<Value> sources =
      getPieces(op.getSourceMutable(), {sourceDim, chunks.sizes});
  SmallVector<Value> pieces =
      getPieces(op.getDestMutable(), {dim, chunks.sizes});
  OpBuilder builder(op);
  SmallVector<OpFoldResult> offsets = op.getMixedOffsets(),
                            sizes = op.getMixedSizes();
  assertSliceFits(builder, op, dim, builder.getIndexAttr(extent));
  offsets[dim] = builder.getIndexAttr(0);
  for (auto [source, piece, size] :
       llvm::zip_equal(sources, pieces, chunks.sizes)) {
    sizes[dim] = builder.getIndexAttr(size);
    piece = tensor::InsertSliceOp::create(builder, op.getLoc(), source, piece,
                                          offsets, sizes, op.getMixedStrides());
    piece.getDefiningOp()->setDiscardableAttrs(
        op->getDiscardableAttrDictionary());
  }
  replaceWithJoined(op, pieces, dim);
  return pieces;
}

void ChunkFlow::noteCarried(Value value, const Chunks &chunks) {
  auto argument = dyn_cast_or_null<BlockArgument>(value);
  if (auto result = dyn_cast_or_null<OpResult>(value))
    if (auto loop = dyn_cast<scf::ForOp>(result.getOwner()))
      argument = loop.getRegionIterArg(result.getResultNumber());
  if (!argument || chunks.sizes.size() < 2)
    return;
  Operation *owner = argument.getOwner()->getParentOp();
  if (isa<scf::ForOp>(owner) && !owner->hasAttr(MWDialect::shardingAttrName))
    carried.insert({argument, chunks});
}

void ChunkFlow::noteCarried(OpOperand &use, const Chunks &chunks) {
  Operation *op = use.getOwner();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    noteCarried(loop.getTiedLoopResult(&use), chunks);
  else if (isa<scf::YieldOp>(op) && isa<scf::ForOp>(op->getParentOp()))
    noteCarried(op->getParentOp()->getResult(use.getOperandNumber()), chunks);
}

/// The chunks are carried last, and the other values keep their order.
void ChunkFlow::splitCarried(BlockArgument argument, const Chunks &chunks) {
  Block *body = argument.getOwner();
  auto loop = cast<scf::ForOp>(body->getParentOp());
  unsigned index = argument.getArgNumber() - loop.getNumInductionVars();
  SmallVector<Value> arguments =
      llvm::map_to_vector(chunks.sizes, [&](int64_t size) -> Value {
        return body->addArgument(
            withExtent(getTensorType(argument), chunks.dim, size),
            argument.getLoc());
      });
  OpBuilder builder = OpBuilder::atBlockBegin(body);
  argument.replaceAllUsesWith(
      join(builder, argument.getLoc(), arguments, chunks.dim));
  for (OpOperand *use : {&body->getTerminator()->getOpOperand(index),
                         &loop.getInitArgsMutable()[index]}) {
    SmallVector<Value> pieces = getPieces(*use, chunks);
    Operation *owner = use->getOwner();
    owner->eraseOperand(use->getOperandNumber());
    owner->insertOperands(owner->getNumOperands(), pieces);
  }
  body->eraseArgument(argument.getArgNumber());

  OperationState state(loop.getLoc(), loop->getName(), loop->getOperands(),
                       loop.getInitArgs().getTypes(),
                       loop->getAttrDictionary().getValue());
  state.addRegion()->takeBody(loop.getRegion());
  builder.setInsertionPoint(loop);
  ResultRange results = builder.create(state)->getResults();
  SmallVector<Value> replacements(results.drop_back(arguments.size()));
  replacements.insert(replacements.begin() + index,
                      join(builder, loop.getLoc(),
                           results.take_back(arguments.size()), chunks.dim));
  loop->replaceAllUsesWith(replacements);
  loop->erase();
}
