//===- LowerAttention.cpp - Attention, tile by tile -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For each tile of queries, a loop visits the tiles of keys that the band lets
// them see. The forward pass keeps a running maximum, sum and output for each
// query. The backward pass makes the weights again from the final ones. Tiles
// end where padding begins, so no padding is ever read.
//
//===----------------------------------------------------------------------===//

#include "Builders/AttentionBlock.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Einsum.h"
#include "Transforms/Common/Functions.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/AttentionOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LOWERATTENTION
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
using Values = SmallVector<Value>;

class Tiler {
public:
  Tiler(AttentionOpInterface op, int64_t tileSize);

  Values lowerForward(AttentionOp forward);
  Values lowerBackward(AttentionBackwardOp backward);

private:
  using StepFn = function_ref<Values(ValueRange carried)>;
  /// Also gets the elements of the further operands.
  using ScoreFn = function_ref<Value(const Scored &, ValueRange)>;

  Values forEachTile(unsigned loop, Value begin, Value end, ValueRange start,
                     StepFn step);
  Values forEachQueryTile(ValueRange start, StepFn step);
  Values forEachKeyTile(ValueRange start, StepFn step);
  Value getPosition(unsigned loop, Value inTile);

  SmallVector<Range> getSlice(const Loops &loops, bool isInput);
  Indexed read(Value tensor, const Loops &loops, bool isInput = false);
  Indexed readOperand(unsigned number);
  Value write(const Indexed &tile, Value tensor, bool isInput = false);
  Indexed fill(const Loops &loops, Value element);
  Indexed map(ArrayRef<Indexed> inputs, const Loops &loops, ElementFn body);

  Indexed mapScores(const Indexed &scores, ArrayRef<Indexed> others,
                    ScoreFn body);
  Values addKeys(const Indexed &queries, ValueRange state);

  Value index(int64_t number) {
    return buildIndex(builder, builder.getLoc(), number);
  }
  Value toValue(OpFoldResult number) {
    return getValueOrCreateConstantIndexOp(builder, builder.getLoc(), number);
  }
  Value constant(double number) { return block.constant(number); }
  template <typename OpT>
  Value apply(Value lhs, Value rhs) {
    return builder.createOrFold<OpT>(lhs, rhs);
  }

  AttentionOpInterface op;
  int64_t tileSize;
  ImplicitLocOpBuilder builder;
  EinsumBuilder einsum;
  AttentionBlock block;
  SmallVector<Loops> operandLoops;
  Loops outputLoops, rowLoops, scoreLoops;
  /// The current tile of the block.
  SmallVector<OpFoldResult> offsets, sizes;
};
} // namespace

Tiler::Tiler(AttentionOpInterface op, int64_t tileSize)
    : op(op), tileSize(tileSize), builder(op.getLoc(), op), einsum(builder),
      block(builder, op, op.getStep()),
      operandLoops(llvm::map_to_vector(op.getOperandMaps(), getLoops)),
      outputLoops(getLoops(op.getOutputMap())),
      rowLoops(getLoops(op.getRowMap())), scoreLoops(rowLoops) {
  scoreLoops.push_back(KeyLoop);
  sizes.assign(block.getLengths().begin(), block.getLengths().end());
  offsets.assign(sizes.size(), builder.getIndexAttr(0));
}

//===----------------------------------------------------------------------===//
// Tiles
//===----------------------------------------------------------------------===//

/// `begin` must be a multiple of the tiles' size.
Values Tiler::forEachTile(unsigned loop, Value begin, Value end,
                          ValueRange start, StepFn step) {
  std::optional<int64_t> length = getConstantIntValue(block.getLengths()[loop]);
  Value size = index(tileSize);
  auto buildBody = [&](OpBuilder &, Location, Value offset,
                       ValueRange carried) {
    offsets[loop] = offset;
    if (length && (*length < tileSize || *length % tileSize == 0))
      sizes[loop] = builder.getIndexAttr(std::min(*length, tileSize));
    else
      sizes[loop] = apply<arith::MinSIOp>(
          apply<arith::SubIOp>(block.getLength(loop), offset), size);
    scf::YieldOp::create(builder, step(carried));
  };
  return scf::ForOp::create(builder, begin, end, size, start, buildBody)
      .getResults();
}

Values Tiler::forEachQueryTile(ValueRange start, StepFn step) {
  Value begin = index(0);
  return forEachTile(QueryLoop, begin, block.getLength(QueryLoop), start, step);
}

/// Leaves out the tiles that the band hides from the current queries.
Values Tiler::forEachKeyTile(ValueRange start, StepFn step) {
  Value first = toValue(offsets[QueryLoop]);
  auto [begin, end] = block.findVisible(
      KeyLoop, first, apply<arith::AddIOp>(first, toValue(sizes[QueryLoop])),
      tileSize);
  return forEachTile(KeyLoop, begin, end, start, step);
}

/// The position in the whole tensors of an element of the current tile.
Value Tiler::getPosition(unsigned loop, Value inTile) {
  return block.getPosition(
      loop, apply<arith::AddIOp>(inTile, toValue(offsets[loop])));
}

/// An input has all keys, wherever a ring is.
SmallVector<Range> Tiler::getSlice(const Loops &loops, bool isInput) {
  return llvm::map_to_vector(loops, [&](unsigned loop) -> Range {
    if (isInput && loop == KeyLoop)
      return {getPosition(loop, index(0)), sizes[loop],
              builder.getIndexAttr(block.getStride())};
    return {offsets[loop], sizes[loop], builder.getIndexAttr(1)};
  });
}

Indexed Tiler::read(Value tensor, const Loops &loops, bool isInput) {
  return {
      tensor::ExtractSliceOp::create(builder, tensor, getSlice(loops, isInput)),
      loops};
}

Indexed Tiler::readOperand(unsigned number) {
  return read(op->getOperand(number), operandLoops[number],
              op.getRole(number) == AttentionRole::Input);
}

Value Tiler::write(const Indexed &tile, Value tensor, bool isInput) {
  return tensor::InsertSliceOp::create(
      builder, einsum.convert(tile.tensor, getElementTypeOrSelf(tensor)),
      tensor, getSlice(tile.loops, isInput));
}

Indexed Tiler::fill(const Loops &loops, Value element) {
  auto shape =
      llvm::map_to_vector(loops, [&](unsigned loop) { return sizes[loop]; });
  return {buildFilled(builder, builder.getLoc(), shape, element), loops};
}

Indexed Tiler::map(ArrayRef<Indexed> inputs, const Loops &loops,
                   ElementFn body) {
  auto shape =
      llvm::map_to_vector(loops, [&](unsigned loop) { return sizes[loop]; });
  return einsum.update(
      {tensor::EmptyOp::create(builder, shape, block.getType()), loops}, inputs,
      body);
}

//===----------------------------------------------------------------------===//
// Scores
//===----------------------------------------------------------------------===//

Indexed Tiler::mapScores(const Indexed &scores, ArrayRef<Indexed> others,
                         ScoreFn body) {
  SmallVector<Indexed> operands = {scores};
  for (unsigned number : llvm::seq(op.getInputs().size()))
    operands.push_back(readOperand(3 + number));
  size_t numElements = operands.size();
  llvm::append_range(operands, others);

  return map(operands, scoreLoops, [&](ValueRange in) {
    Values positions;
    for (unsigned loop : llvm::seq(sizes.size()))
      positions.push_back(
          scores.has(loop)
              ? getPosition(
                    loop, linalg::IndexOp::create(builder, scores.getDim(loop)))
              : index(0));
    return body(block.score(in.take_front(numElements), positions),
                in.drop_front(numElements));
  });
}

//===----------------------------------------------------------------------===//
// The two passes
//===----------------------------------------------------------------------===//

/// `state` has the output before it is divided, the maxima and the sums.
Values Tiler::addKeys(const Indexed &queries, ValueRange state) {
  Indexed scores = einsum.addProducts(fill(scoreLoops, constant(0)), queries,
                                      readOperand(1));
  Indexed logits = mapScores(scores, {}, [](const Scored &scored, ValueRange) {
    return scored.logit;
  });
  auto raise = [&](const Indexed &maxima, const Indexed &others) {
    return einsum.update(maxima, others, [&](ValueRange in) {
      return apply<arith::MaximumFOp>(in[1], in[0]);
    });
  };
  Indexed before{state[1], rowLoops};
  Indexed ofTile = raise(fill(rowLoops, block.buildLowest()), logits);
  Indexed decay = map({before, ofTile}, rowLoops, [&](ValueRange in) {
    return block.buildExpOfDifference(in[0],
                                      apply<arith::MaximumFOp>(in[0], in[1]));
  });
  auto rescale = [&](const Indexed &sums) {
    return einsum.update(sums, decay, [&](ValueRange in) {
      return apply<arith::MulFOp>(in[1], in[0]);
    });
  };
  // These read the old maxima, which are then overwritten.
  Indexed output = rescale({state[0], outputLoops});
  Indexed sums = rescale({state[2], rowLoops});
  Indexed maxima = raise(before, ofTile);
  Indexed terms = einsum.update(logits, maxima, [&](ValueRange in) {
    return block.buildExpOfDifference(in[1], in[0]);
  });
  sums = einsum.update(sums, terms, [&](ValueRange in) {
    return apply<arith::AddFOp>(in[1], in[0]);
  });
  if (!op.getScores().empty() &&
      op.getScores().front().getTerminator()->getNumOperands() > 1)
    terms = mapScores(scores, terms, [&](const Scored &scored, ValueRange in) {
      return apply<arith::MulFOp>(in[0], scored.factor);
    });
  output = einsum.addProducts(output, terms, readOperand(2));
  return {output.tensor, maxima.tensor, sums.tensor};
}

Values Tiler::lowerForward(AttentionOp forward) {
  auto buildStart = [&]() -> Values {
    if (op.getCarried().empty())
      return {fill(outputLoops, constant(0)).tensor,
              fill(rowLoops, block.buildLowest()).tensor,
              fill(rowLoops, constant(0)).tensor};
    auto copy = [&](Value rows) {
      return map(read(rows, rowLoops), rowLoops,
                 [](ValueRange in) { return in[0]; });
    };
    Indexed sums = copy(op.getCarried()[2]);
    Indexed output =
        map({read(op.getCarried()[0], outputLoops), sums}, outputLoops,
            [&](ValueRange in) { return apply<arith::MulFOp>(in[0], in[1]); });
    return {output.tensor, copy(op.getCarried()[1]).tensor, sums.tensor};
  };

  Values results = llvm::map_to_vector(op->getResults(), [&](Value result) {
    return einsum.fillWithZeros(getTensorType(result).getShape(),
                                getElementTypeOrSelf(result));
  });
  return forEachQueryTile(results, [&](ValueRange whole) -> Values {
    Indexed queries = readOperand(0);
    Values end = forEachKeyTile(buildStart(), [&](ValueRange state) {
      return addKeys(queries, state);
    });
    Indexed sums{end[2], rowLoops};
    Indexed output =
        einsum.update({end[0], outputLoops}, sums, [&](ValueRange in) {
          return forward.getNanIfBlind()
                     ? apply<arith::DivFOp>(in[1], in[0])
                     : block.divideUnlessBlind(in[1], in[0]);
        });
    return {write(output, whole[0]), write({end[1], rowLoops}, whole[1]),
            write(sums, whole[2])};
  });
}

Values Tiler::lowerBackward(AttentionBackwardOp backward) {
  auto resultLoops = llvm::map_to_vector(op.getResultMaps(), getLoops);
  Indexed queries, cotangent;
  // For each query: its maximum and sum, and the mean of its weights'
  // cotangents under the weights.
  SmallVector<Indexed> rows;
  auto buildProbability = [&](const Scored &scored, ValueRange in) {
    return block.divideUnlessBlind(
        block.buildExpOfDifference(scored.logit, in[0]), in[1]);
  };

  auto addKeyTile = [&](ValueRange whole) {
    Indexed keys = readOperand(1);
    Indexed scores =
        einsum.addProducts(fill(scoreLoops, constant(0)), queries, keys);
    SmallVector<Indexed> others = rows;
    others.push_back(einsum.addProducts(fill(scoreLoops, constant(0)),
                                        cotangent, readOperand(2)));
    // What the region `gradient` yields at `position`.
    auto buildCotangents = [&](size_t position) {
      return mapScores(
          scores, others, [&](const Scored &scored, ValueRange in) {
            return block.differentiate(scored, buildProbability(scored, in),
                                       in[3], in[2])[position];
          });
    };
    Values sums;
    auto addProducts = [&](const Indexed &lhs, const Indexed &rhs) {
      Value sum = whole[sums.size()];
      sums.push_back(write(
          einsum.addProducts(read(sum, resultLoops[sums.size()]), lhs, rhs),
          sum));
    };
    Indexed dScores = buildCotangents(0);
    addProducts(dScores, keys);
    addProducts(dScores, queries);
    addProducts(mapScores(scores, rows,
                          [&](const Scored &scored, ValueRange in) {
                            return apply<arith::MulFOp>(
                                buildProbability(scored, in), scored.factor);
                          }),
                cotangent);
    for (size_t number : llvm::seq<size_t>(3, whole.size())) {
      Indexed terms = buildCotangents(number - 2);
      Indexed sum = einsum.update(
          read(whole[number], resultLoops[number], /*isInput=*/true), terms,
          [&](ValueRange in) { return apply<arith::AddFOp>(in[1], in[0]); });
      sums.push_back(write(sum, whole[number], /*isInput=*/true));
    }
    return sums;
  };

  Values sums = op.getCarried();
  if (sums.empty())
    for (Value result : op->getResults())
      sums.push_back(einsum.fillWithZeros(getTensorType(result).getShape(),
                                          block.getType()));
  sums = forEachQueryTile(sums, [&](ValueRange whole) {
    queries = readOperand(0);
    cotangent = read(backward.getCotangent(), outputLoops);
    rows = {read(backward.getMaxima(), rowLoops),
            read(backward.getSums(), rowLoops),
            einsum.addProducts(fill(rowLoops, constant(0)), cotangent,
                               read(backward.getOutput(), outputLoops))};
    return forEachKeyTile(whole, addKeyTile);
  });
  for (auto [sum, result] : llvm::zip_equal(sums, op->getResults()))
    sum = einsum.convert(sum, getElementTypeOrSelf(result));
  return sums;
}

static LogicalResult lower(AttentionOpInterface op, int64_t tileSize) {
  if (op.getPayloadAttr())
    return op.emitOpError("is an op of another engine, which alone can run it");
  if (!op.getStep() && getGroupSize(op.getLoopAxes()[KeyLoop]) > 1)
    return op.emitOpError("has only its own keys; run mw-form-rings first");
  Tiler tiler(op, tileSize);
  op->replaceAllUsesWith(
      op.isBackward() ? tiler.lowerBackward(cast<AttentionBackwardOp>(*op))
                      : tiler.lowerForward(cast<AttentionOp>(*op)));
  op->erase();
  return success();
}

namespace {
struct LowerAttentionPass : mw::impl::LowerAttentionBase<LowerAttentionPass> {
  using Base::Base;

  void runOnOperation() override {
    if (tileSize < 1) {
      emitError(getOperation()->getLoc(), "'tile-size' must be positive");
      return signalPassFailure();
    }
    SmallVector<AttentionOpInterface> ops;
    walkTensorOps(getOperation(), [&](Operation *op) {
      if (auto attention = dyn_cast<AttentionOpInterface>(op))
        ops.push_back(attention);
    });
    if (ops.empty())
      return markAllAnalysesPreserved();
    for (AttentionOpInterface op : ops)
      if (failed(lower(op, tileSize)))
        return signalPassFailure();
  }
};
} // namespace
