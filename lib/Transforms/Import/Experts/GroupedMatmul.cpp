//===- GroupedMatmul.cpp - A matrix for each expert -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Common/CustomGradient.h"
#include "Transforms/Common/Einsum.h"
#include "Transforms/Import/Experts/Rows.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
enum Loop : uint8_t { Expert, Row, In, Out };

/// Works through the blocks that have rows, so that time follows the slots that
/// arrived, and not the room for them.
class BlockLoop {
public:
  BlockLoop(TableBuilder &tables, const RowAssignment &rows,
            const DispatchSizes &sizes);

  /// Passes `start` through `body` for each block.
  Value run(Value start, function_ref<Value(Value)> body);

  /// In the body: the block's rows, with zeros for those of other blocks.
  Value takeRows(Value rows);
  Value takeMatrix(Value matrices);
  /// In the body: replace the block's part of the first argument.
  Value updateRows(Value rows, function_ref<Value(Value)> update);
  Value updateMatrix(Value matrices, function_ref<Value(Value)> update);

private:
  Value sliceRows(Value rows);
  Value replaceSlice(Value slice, Value replacement);

  TableBuilder &tables;
  ImplicitLocOpBuilder &builder;
  int64_t numRows, blockSize;
  RowBlocks blocks;
  /// Of the current block. It is moved back to `offset` to fit into the rows.
  Int expert = 0, begin = 0, end = 0, offset = 0;
};
} // namespace

/// With balanced routing, short blocks then waste about an eighth of the work.
static int64_t chooseBlockSize(const DispatchSizes &sizes) {
  int64_t usual = sizes.tokens * sizes.choices / sizes.localExperts;
  uint64_t size = llvm::bit_floor(std::clamp<uint64_t>(usual / 4, 4, 256));
  return std::min(static_cast<int64_t>(size), sizes.rows);
}

BlockLoop::BlockLoop(TableBuilder &tables, const RowAssignment &rows,
                     const DispatchSizes &sizes)
    : tables(tables), builder(tables.builder), numRows(sizes.rows),
      blockSize(chooseBlockSize(sizes)),
      blocks(cutIntoBlocks(tables, rows, sizes, blockSize)) {}

Value BlockLoop::run(Value start, function_ref<Value(Value)> body) {
  auto visit = [&](OpBuilder &, Location, Value counter, ValueRange carried) {
    Int index(builder, counter);
    expert = tables.read(blocks.experts, index);
    auto ifUsed = [&](OpBuilder &, Location) {
      begin = tables.read(blocks.begins, index);
      end = tables.read(blocks.ends, index);
      offset = min(begin, numRows - blockSize);
      scf::YieldOp::create(builder, body(carried[0]));
    };
    auto otherwise = [&](OpBuilder &, Location) {
      scf::YieldOp::create(builder, carried);
    };
    auto branch = scf::IfOp::create(builder, (expert >= 0).materialize(builder),
                                    ifUsed, otherwise);
    scf::YieldOp::create(builder, branch.getResults());
  };
  Value first = Int(0).materialize(builder), step = Int(1).materialize(builder);
  Value last = Int(getLength(blocks.experts)).materialize(builder);
  return scf::ForOp::create(builder, first, last, step, start, visit)
      .getResult(0);
}

Value BlockLoop::sliceRows(Value rows) {
  OpFoldResult zero = builder.getIndexAttr(0), one = builder.getIndexAttr(1);
  return tensor::ExtractSliceOp::create(
      builder, rows, ArrayRef<OpFoldResult>{offset.materialize(builder), zero},
      getAsIndexOpFoldResult(builder.getContext(),
                             {blockSize, getTensorType(rows).getDimSize(1)}),
      ArrayRef{one, one});
}

Value BlockLoop::takeRows(Value rows) {
  return tables.maskRows(sliceRows(rows), [&](Int index) {
    Int row = offset + index;
    Int hasBegun = row >= begin;
    return hasBegun & (row < end);
  });
}

Value BlockLoop::takeMatrix(Value matrices) {
  RankedTensorType type = getTensorType(matrices);
  return buildRowRead(builder, builder.getLoc(),
                      type.clone(type.getShape().drop_front()), matrices,
                      expert.materialize(builder));
}

Value BlockLoop::replaceSlice(Value slice, Value replacement) {
  auto op = slice.getDefiningOp<tensor::ExtractSliceOp>();
  return tensor::InsertSliceOp::create(builder, replacement, op.getSource(),
                                       op.getMixedOffsets(), op.getMixedSizes(),
                                       op.getMixedStrides());
}

Value BlockLoop::updateRows(Value rows, function_ref<Value(Value)> update) {
  Value slice = sliceRows(rows);
  return replaceSlice(slice, update(slice));
}

Value BlockLoop::updateMatrix(Value matrices,
                              function_ref<Value(Value)> update) {
  Value slice = takeMatrix(matrices);
  return replaceSlice(slice, update(slice));
}

static Value multiplyInBlocks(TableBuilder &tables, Value rows, Value matrices,
                              BlockLoop loop) {
  EinsumBuilder einsum(tables.builder);
  RankedTensorType type = getTensorType(matrices);
  Type element = type.getElementType();

  // Each block only adds to its rows, so a sum over devices can wait until
  // after the loop.
  auto multiply = [&](Value input, Value weights, Loop from, Loop to) {
    Value zeros = einsum.fillWithZeros(
        {getLength(input), type.getDimSize(to == In ? 1 : 2)}, element);
    return loop.run(zeros, [&](Value result) {
      Indexed block{loop.takeRows(input), {Row, from}};
      Indexed matrix{loop.takeMatrix(weights), {In, Out}};
      return loop.updateRows(result, [&](Value old) {
        return einsum.addProducts({old, {Row, to}}, block, matrix).tensor;
      });
    });
  };
  auto differentiateMatrices = [&](Value cotangent) {
    Value zeros =
        einsum.fillWithZeros(type.getShape(), getAccumulatorType(element));
    Value sums = loop.run(zeros, [&](Value result) {
      Indexed inputs{loop.takeRows(rows), {Row, In}};
      Indexed outputs{loop.takeRows(cotangent), {Row, Out}};
      return loop.updateMatrix(result, [&](Value old) {
        return einsum.addProducts({old, {In, Out}}, inputs, outputs).tensor;
      });
    });
    return einsum.convert(sums, element);
  };
  return buildCustomGradient(
             tables.builder, {rows, matrices},
             [&](ValueRange in) -> SmallVector<Value> {
               return {multiply(in[0], in[1], In, Out)};
             },
             [&](ValueRange, ValueRange cotangents) -> SmallVector<Value> {
               return {multiply(cotangents[0], matrices, Out, In),
                       differentiateMatrices(cotangents[0])};
             })
      .front();
}

Value mw::multiplyByExperts(TableBuilder &tables, Value rows, Value matrices,
                            const RowAssignment &assignment,
                            const DispatchSizes &sizes) {
  if (!sizes.capacity)
    return multiplyInBlocks(tables, rows, matrices,
                            BlockLoop(tables, assignment, sizes));

  // On both sides, as an empty row and its cotangent may hold anything.
  auto mask = [&](Value matrix) {
    return tables.maskRows(matrix, [&](Int row) {
      return tables.read(assignment.slotOfRow, row) >= 0;
    });
  };
  ImplicitLocOpBuilder &builder = tables.builder;
  RankedTensorType type = getTensorType(matrices);
  Value batches =
      buildReshape(builder, builder.getLoc(), mask(rows),
                   {sizes.localExperts, *sizes.capacity, type.getDimSize(1)});
  Indexed products = EinsumBuilder(builder).contract(
      {batches, {Expert, Row, In}}, {matrices, {Expert, In, Out}},
      {Expert, Row, Out}, type.getElementType());
  return mask(buildReshape(builder, builder.getLoc(), products.tensor,
                           {sizes.rows, type.getDimSize(2)}));
}
