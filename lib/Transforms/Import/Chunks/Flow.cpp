//===- Flow.cpp - Computing on chunks one by one --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Chunks/Flow.h"
#include "Builders/SliceBounds.h"
#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::mw;

static Chunks getInputChunks(tensor::ConcatOp concat) {
  Chunks chunks{concat.getDim(), {}};
  for (Value input : concat.getInputs())
    chunks.sizes.push_back(getTensorType(input).getDimSize(chunks.dim));
  return chunks;
}

static bool isStatic(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.hasStaticShape() && !tensor.getEncoding() &&
         tensor.getNumElements() > 0;
}

//===----------------------------------------------------------------------===//
// Following values
//===----------------------------------------------------------------------===//

Value ChunkFlow::join(OpBuilder &builder, Location loc, ValueRange pieces,
                      size_t dim) {
  if (pieces.size() == 1)
    return pieces.front();
  auto concat = tensor::ConcatOp::create(builder, loc, dim, pieces);
  concats.insert(concat);
  return concat;
}

Chunks ChunkFlow::getChunks(Value value) const {
  auto concat = value.getDefiningOp<tensor::ConcatOp>();
  return concats.contains(concat) ? getInputChunks(concat) : Chunks();
}

void ChunkFlow::replace(Operation *op, ValueRange values) {
  done.insert(op);
  op->replaceAllUsesWith(values);
}

void ChunkFlow::replaceWithJoined(Operation *op, ValueRange pieces,
                                  size_t dim) {
  OpBuilder builder(op);
  replace(op, join(builder, op->getLoc(), pieces, dim));
}

void ChunkFlow::spread() {
  while (numSpread < concats.size() || !carried.empty()) {
    if (numSpread == concats.size()) {
      auto [argument, chunks] = carried.back();
      carried.pop_back();
      splitCarried(argument, chunks);
      continue;
    }
    Value fused = concats[numSpread++]->getResult(0);
    Chunks chunks = getChunks(fused);
    for (OpOperand *use :
         llvm::to_vector(llvm::make_pointer_range(fused.getUses())))
      if (use->get() == fused && !done.contains(use->getOwner()))
        splitUser(*use, chunks);
  }
}

void ChunkFlow::finish() {
  auto isLive = [&](Operation *op) {
    return !done.contains(op) && !isOpTriviallyDead(op);
  };
  for (Operation *concat : concats)
    if (auto user = llvm::find_if(concat->getUsers(), isLive);
        user != concat->user_end())
      emitRemark(user->getLoc())
          << "'" << user->getName()
          << "' needs the chunks of its operand in their "
             "global order, so devices exchange them if that dimension is "
             "split";
}

SmallVector<Value> ChunkFlow::getPieces(OpOperand &use, const Chunks &chunks) {
  Value value = use.get();
  if (chunks.sizes.size() == 1)
    return {value};
  auto concat = value.getDefiningOp<tensor::ConcatOp>();
  if (concat && getInputChunks(concat) == chunks &&
      !concat->hasAttr(MWDialect::shardingAttrName))
    return concat.getInputs();

  // Past this depth a slice does as well, and the stack is safe.
  constexpr unsigned maxDepth = 200;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  SmallVector<Value> pieces;
  if (auto argument = dyn_cast<BlockArgument>(value))
    pieces = splitArgument(argument, chunks);
  else if (depth < maxDepth && !done.contains(value.getDefiningOp()))
    pieces = splitProducer(cast<OpResult>(value), chunks);
  if (!pieces.empty())
    return pieces;

  noteCarried(value, chunks);
  OpBuilder builder(use.getOwner());
  int64_t offset = 0;
  for (int64_t size : chunks.sizes) {
    pieces.push_back(buildSliceAlong(builder, value.getLoc(), use.get(),
                                     chunks.dim, builder.getIndexAttr(offset),
                                     size));
    offset += size;
  }
  return pieces;
}

static bool isElementwise(Operation *op) {
  return op->getNumResults() == 1 && op->getNumRegions() == 0 &&
         (op->hasTrait<OpTrait::Elementwise>() ||
          op->hasTrait<OpTrait::tosa::TosaElementwiseOperator>() ||
          isa<tosa::CastOp, tosa::IdentityOp, tosa::MulOp, ShardingConstraintOp,
              ReshardOp, StopGradientOp, CommActionOp>(op));
}

/// The chunks that a reshape to `to` makes of those of a tensor of shape
/// `from`. There are some only if they stay consecutive along one dimension.
static std::optional<Chunks> reshapeChunks(const Chunks &chunks, Value from,
                                           Value to) {
  if (!isStatic(from.getType()) || !isStatic(to.getType()))
    return std::nullopt;
  ArrayRef<int64_t> fromShape = getTensorType(from).getShape(),
                    toShape = getTensorType(to).getShape();
  int64_t outer = llvm::product_of(fromShape.take_front(chunks.dim));
  int64_t inner = llvm::product_of(fromShape.drop_front(chunks.dim + 1));
  for (size_t dim = 0; dim < toShape.size(); ++dim) {
    if (toShape[dim] == 1 || llvm::product_of(toShape.take_front(dim)) != outer)
      continue;
    int64_t unit = llvm::product_of(toShape.drop_front(dim + 1));
    Chunks reshaped{dim, {}};
    for (int64_t size : chunks.sizes) {
      if (size * inner % unit != 0)
        return std::nullopt;
      reshaped.sizes.push_back(size * inner / unit);
    }
    return reshaped;
  }
  return std::nullopt;
}

void ChunkFlow::splitUser(OpOperand &use, const Chunks &chunks) {
  Operation *op = use.getOwner();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    splitLoop(structured, use, chunks);
  } else if (isElementwise(op)) {
    splitElementwise(op, chunks);
  } else if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)) {
    if (std::optional<Chunks> reshaped =
            reshapeChunks(chunks, use.get(), op->getResult(0)))
      splitReshape(op, chunks, *reshaped);
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    splitSlice(slice, chunks);
  } else if (auto pad = dyn_cast<tensor::PadOp>(op)) {
    splitPad(pad, chunks);
  } else if (auto insert = dyn_cast<tensor::InsertSliceOp>(op)) {
    splitInsertion(insert, use, chunks);
  } else {
    noteCarried(use, chunks);
  }
}

/// A tensor of `type` that is filled with `splat`, or undefined if that is
/// null.
static Value buildUniform(OpBuilder &builder, Location loc,
                          RankedTensorType type, Attribute splat) {
  if (!splat)
    return tensor::EmptyOp::create(builder, loc, type.getShape(),
                                   type.getElementType());
  return arith::ConstantOp::create(builder, loc,
                                   DenseElementsAttr::get(type, splat));
}

SmallVector<Value> ChunkFlow::splitProducer(OpResult value,
                                            const Chunks &chunks) {
  Operation *op = value.getOwner();
  if (!isStatic(value.getType()) || op->getNumResults() != 1)
    return {};
  // Unrelated ops share constants, so these are copied and not replaced.
  RankedTensorType type = getTensorType(value);
  auto splat = dyn_cast_or_null<TypedAttr>(getSplatValue(value));
  if (isa<tensor::EmptyOp>(op) ||
      (splat && splat.getType() == type.getElementType() &&
       arith::ConstantOp::isBuildableWith(splat, splat.getType()))) {
    OpBuilder builder(op);
    return llvm::map_to_vector(chunks.sizes, [&](int64_t size) {
      return buildUniform(builder, op->getLoc(),
                          withExtent(type, chunks.dim, size), splat);
    });
  }
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return splitLoop(structured, *structured.getDpsInitOperand(0), chunks);
  if (isElementwise(op))
    return splitElementwise(op, chunks);
  if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    if (std::optional<Chunks> source =
            reshapeChunks(chunks, value, op->getOperand(0)))
      return splitReshape(op, *source, chunks);
  SmallVector<Value> pieces;
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    pieces = splitPad(pad, chunks);
  else if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    pieces = splitInsertion(insert, insert.getDestMutable(), chunks);
  return pieces.empty() ? splitPlacement(op, chunks) : pieces;
}

//===----------------------------------------------------------------------===//
// Splitting ops
//===----------------------------------------------------------------------===//

/// For each operand of `op`, the dimension that `loop` runs along, if any.
/// Fails if the loop is part of a window, or runs along a diagonal.
static FailureOr<SmallVector<std::optional<size_t>>>
findDims(linalg::LinalgOp op, unsigned loop) {
  SmallVector<std::optional<size_t>> dims;
  for (OpOperand &operand : op->getOpOperands()) {
    std::optional<size_t> &found = dims.emplace_back();
    for (auto [dim, expr] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      if (!expr.isFunctionOfDim(loop))
        continue;
      if (found || !isa<AffineDimExpr>(expr))
        return failure();
      found = dim;
    }
  }
  return dims;
}

/// Makes the body of `op` count the positions along `loop` from `offset`.
static void shiftIndices(Operation *op, unsigned loop, int64_t offset) {
  op->walk([&](linalg::IndexOp index) {
    if (offset == 0 || index.getDim() != loop ||
        index->getParentOfType<linalg::LinalgOp>() != op)
      return;
    OpBuilder builder(op->getContext());
    builder.setInsertionPointAfter(index);
    auto shifted =
        arith::AddIOp::create(builder, index.getLoc(), index,
                              buildIndex(builder, index.getLoc(), offset));
    index.getResult().replaceAllUsesExcept(shifted, shifted);
  });
}

/// A result that the loop reduces is handed from each piece to the next.
SmallVector<Value> ChunkFlow::splitLoop(linalg::LinalgOp op, OpOperand &operand,
                                        const Chunks &chunks) {
  auto loop = dyn_cast<AffineDimExpr>(
      op.getMatchingIndexingMap(&operand).getResult(chunks.dim));
  if (!loop || !op.hasPureTensorSemantics() || !isMemoryEffectFree(op))
    return {};
  FailureOr<SmallVector<std::optional<size_t>>> dims =
      findDims(op, loop.getPosition());
  if (failed(dims))
    return {};
  int64_t extent = llvm::sum_of(chunks.sizes);
  for (auto [each, dim] : llvm::zip_equal(op->getOpOperands(), *dims))
    if (dim && op.getShape(&each)[*dim] != extent)
      return {};

  done.insert(op);
  OpBuilder builder(op);
  SmallVector<SmallVector<Value>> pieces(dims->size());
  for (auto [each, dim, parts] :
       llvm::zip_equal(op->getOpOperands(), *dims, pieces)) {
    if (!dim)
      continue;
    if (!op.isDpsInit(&each) || readsOperand(op, &each) ||
        !isStatic(each.get().getType()) ||
        !op.getMatchingIndexingMap(&each).isPermutation()) {
      parts = getPieces(each, {*dim, chunks.sizes});
      continue;
    }
    for (int64_t size : chunks.sizes)
      parts.push_back(buildUniform(
          builder, op.getLoc(),
          withExtent(getTensorType(each.get()), *dim, size), nullptr));
  }

  SmallVector<Value> operands(op->getOperands());
  size_t numInputs = op.getNumDpsInputs();
  int64_t offset = 0;
  for (auto [chunk, size] : llvm::enumerate(chunks.sizes)) {
    for (auto [value, parts] : llvm::zip_equal(operands, pieces))
      if (!parts.empty())
        value = parts[chunk];
    Operation *piece = builder.clone(*op);
    piece->setOperands(operands);
    shiftIndices(piece, loop.getPosition(),
                 std::exchange(offset, offset + size));
    for (auto [index, result] : llvm::enumerate(piece->getResults())) {
      result.setType(operands[numInputs + index].getType());
      SmallVector<Value> &parts = pieces[numInputs + index];
      (parts.empty() ? operands[numInputs + index] : parts[chunk]) = result;
    }
  }

  // A broadcast of a scalar, say, may also serve tensors that have no chunks.
  bool isGenerator = op->getNumResults() == 1 && depth > 0 &&
                     llvm::none_of(ArrayRef(*dims).take_front(numInputs),
                                   [](auto dim) { return dim.has_value(); }) &&
                     !readsOperand(op, op.getDpsInitOperand(0));
  if (isGenerator) {
    done.erase(op);
    return pieces.back();
  }
  for (size_t index = numInputs; index < operands.size(); ++index)
    if (std::optional<size_t> dim = (*dims)[index])
      operands[index] = join(builder, op.getLoc(), pieces[index], *dim);
  replace(op, ArrayRef(operands).drop_front(numInputs));
  return pieces[numInputs];
}

SmallVector<Value> ChunkFlow::splitElementwise(Operation *op,
                                               const Chunks &chunks) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  int64_t extent = llvm::sum_of(chunks.sizes);
  if (!type || type.getDimSize(chunks.dim) != extent)
    return {};
  auto hasUnknownExtent = [&](Type operand) {
    auto tensor = dyn_cast<TensorType>(operand);
    return tensor &&
           (!tensor.hasRank() || (tensor.getRank() == type.getRank() &&
                                  tensor.isDynamicDim(chunks.dim)));
  };
  if (llvm::any_of(op->getOperandTypes(), hasUnknownExtent))
    return {};

  done.insert(op);
  // Scalars, and tensors that are broadcast along the dimension, stay whole.
  SmallVector<SmallVector<Value>> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    auto tensor = dyn_cast<RankedTensorType>(operand.get().getType());
    bool isFused = tensor && tensor.getRank() == type.getRank() &&
                   tensor.getDimSize(chunks.dim) == extent;
    operands.push_back(isFused ? getPieces(operand, chunks)
                               : SmallVector<Value>());
  }
  OpBuilder builder(op);
  SmallVector<Value> pieces;
  for (auto [chunk, size] : llvm::enumerate(chunks.sizes)) {
    Operation *piece = builder.clone(*op);
    for (auto [index, parts] : llvm::enumerate(operands))
      if (!parts.empty())
        piece->setOperand(index, parts[chunk]);
    piece->getResult(0).setType(withExtent(type, chunks.dim, size));
    pieces.push_back(piece->getResult(0));
  }
  replaceWithJoined(op, pieces, chunks.dim);
  return pieces;
}

/// Constrains `value`, which stands for all or a chunk of the result of `op`,
/// as that result is annotated.
static Value keepAnnotation(OpBuilder &builder, Operation *op, Value value) {
  ShardingAttr sharding = getSharding(op->getResult(0));
  return sharding ? ShardingConstraintOp::create(builder, op->getLoc(), value,
                                                 sharding)
                  : value;
}

SmallVector<Value> ChunkFlow::splitReshape(Operation *op, const Chunks &from,
                                           const Chunks &to) {
  done.insert(op);
  SmallVector<Value> pieces = getPieces(op->getOpOperand(0), from);
  OpBuilder builder(op);
  for (auto [piece, size] : llvm::zip_equal(pieces, to.sizes)) {
    RankedTensorType type =
        withExtent(getTensorType(op->getResult(0)), to.dim, size);
    piece = keepAnnotation(
        builder, op,
        buildReshape(builder, op->getLoc(), piece, type.getShape()));
  }
  replaceWithJoined(op, pieces, to.dim);
  return pieces;
}

/// Front ends differentiate a slice into a pad, or into an insertion. One that
/// fills exactly one chunk leaves the others as they were.
SmallVector<Value> ChunkFlow::splitPlacement(Operation *op,
                                             const Chunks &chunks) {
  auto pad = dyn_cast<tensor::PadOp>(op);
  auto insert = dyn_cast<tensor::InsertSliceOp>(op);
  Attribute fill;
  bool isPlain =
      pad ? pad.getConstantPaddingValue() &&
                matchPattern(pad.getConstantPaddingValue(), m_Constant(&fill))
          : insert && insert.hasUnitStride() &&
                insert.getSourceType().getRank() == insert.getType().getRank();
  if (!isPlain)
    return {};
  int64_t offset =
      (pad ? pad.getStaticLow() : insert.getStaticOffsets())[chunks.dim];
  if (ShapedType::isDynamic(offset) ||
      (pad && !llvm::all_of(pad.getMixedLowPad(), [](OpFoldResult low) {
         return getConstantIntValue(low) >= 0;
       })))
    return {};
  size_t target = 0;
  while (offset > 0 && target + 1 < chunks.sizes.size())
    offset -= chunks.sizes[target++];
  RankedTensorType type = getTensorType(op->getResult(0));
  if (offset != 0 || op->getOperand(0).getType() !=
                         withExtent(type, chunks.dim, chunks.sizes[target]))
    return {};

  done.insert(op);
  OpBuilder builder(op);
  if (insert)
    for (auto [dim, extent] : llvm::enumerate(type.getShape()))
      assertSliceFits(builder, insert, dim, builder.getIndexAttr(extent));
  SmallVector<Value> pieces =
      pad ? llvm::map_to_vector(chunks.sizes,
                                [&](int64_t size) {
                                  return buildUniform(
                                      builder, op->getLoc(),
                                      withExtent(type, chunks.dim, size), fill);
                                })
          : getPieces(insert.getDestMutable(), chunks);
  pieces[target] = keepAnnotation(builder, op, op->getOperand(0));
  replaceWithJoined(op, pieces, chunks.dim);
  return pieces;
}

void ChunkFlow::splitSlice(tensor::ExtractSliceOp op, const Chunks &chunks) {
  size_t dim = chunks.dim;
  SmallVector<OpFoldResult> offsets = op.getMixedOffsets(),
                            sizes = op.getMixedSizes();
  std::optional<int64_t> first = getConstantIntValue(offsets[dim]),
                         stride =
                             getConstantIntValue(op.getMixedStrides()[dim]);
  int64_t count = op.getStaticSizes()[dim];
  if (!first || stride < 1 || count < 1 || *first < 0 ||
      *first + (count - 1) * *stride >= llvm::sum_of(chunks.sizes))
    return;

  // A dimension that the slice drops has one element, and so is in one chunk.
  llvm::SmallBitVector dropped = op.getDroppedDims();
  size_t resultDim = llvm::count_if(
      llvm::seq(dim), [&](size_t earlier) { return !dropped[earlier]; });
  OpBuilder builder(op);
  SmallVector<Value> pieces;
  int64_t next = *first;
  for (auto [input, size] : llvm::zip_equal(
           op.getSource().getDefiningOp()->getOperands(), chunks.sizes)) {
    if (count > 0 && next < size) {
      int64_t taken =
          std::min<int64_t>(count, llvm::divideCeil(size - next, *stride));
      offsets[dim] = builder.getIndexAttr(next);
      sizes[dim] = builder.getIndexAttr(taken);
      RankedTensorType type = dropped[dim]
                                  ? op.getType()
                                  : withExtent(op.getType(), resultDim, taken);
      Value piece = builder.createOrFold<tensor::ExtractSliceOp>(
          op.getLoc(), type, input, offsets, sizes, op.getMixedStrides());
      pieces.push_back(keepAnnotation(builder, op, piece));
      count -= taken;
      next += taken * *stride;
    }
    next -= size;
  }
  replaceWithJoined(op, pieces, resultDim);
}
