//===- Rows.cpp - The rows that experts work on ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Experts/Rows.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/CustomGradient.h"
#include "Transforms/Common/Einsum.h"

using namespace mlir;
using namespace mlir::mw;

Value mw::checkIds(TableBuilder &tables, Value ids, int64_t experts) {
  int64_t slots = getTensorType(ids).getNumElements();
  Value flat =
      buildReshape(tables.builder, tables.builder.getLoc(), ids, slots);
  return tables.tabulate(slots, [&](Int slot) {
    Int id = tables.read(flat, slot);
    Int isLowEnough = id < experts;
    tables.require(isLowEnough & (id >= -1),
                   "an expert's id is neither -1 nor from 0 to " +
                       Twine(experts - 1));
    return id;
  });
}

RowAssignment mw::assignRows(TableBuilder &tables, Value experts,
                             int64_t devices, const DispatchSizes &sizes) {
  int64_t local = sizes.localExperts, numExperts = devices * local;
  Ranking ranking(tables, experts, numExperts);
  RowAssignment rows;
  Value offsets = tables.sum(numExperts, local, [&](Int expert, Int other) {
    Int own = expert % local;
    Int taken = sizes.capacity
                    ? Int(*sizes.capacity)
                    : tables.read(ranking.getCounts(), expert - own + other);
    return (other < own).select(taken, 0);
  });
  rows.counts = tables.tabulate(numExperts, [&](Int expert) {
    Int count = tables.read(ranking.getCounts(), expert);
    if (sizes.capacity)
      tables.require(count <= *sizes.capacity,
                     "an expert has more slots than its capacity of " +
                         Twine(*sizes.capacity));
    else
      tables.require(tables.read(offsets, expert) + count <= sizes.rows,
                     "a device has more slots than its " + Twine(sizes.rows) +
                         " rows");
    return count;
  });
  rows.starts = tables.tabulate(numExperts, [&](Int expert) {
    Int offset = tables.read(offsets, expert);
    return expert / local * sizes.rows + offset;
  });

  rows.rowOfSlot = tables.tabulate(getLength(experts), [&](Int slot) {
    Int expert = tables.read(experts, slot);
    Int start = tables.read(rows.starts, expert);
    Int row = start + tables.read(ranking.getRanks(), slot);
    return (expert >= 0).select(row, -1);
  });
  // The last expert that starts at or before a row is the only one to have it.
  int64_t numRows = devices * sizes.rows;
  Value owners = tables.max(numRows, numExperts, [&](Int row, Int expert) {
    return (tables.read(rows.starts, expert) <= row).select(expert, -1);
  });
  rows.slotOfRow = ranking.find(numRows, [&](Int row) {
    Int expert = tables.read(owners, row);
    return std::pair(expert, row - tables.read(rows.starts, expert));
  });
  return rows;
}

RowBlocks mw::cutIntoBlocks(TableBuilder &tables, const RowAssignment &rows,
                            const DispatchSizes &sizes, int64_t block) {
  int64_t local = sizes.localExperts, numBlocks = sizes.getBlocks(block);
  auto countBlocks = [&](Int expert) {
    return (tables.read(rows.counts, expert) + (block - 1)) / block;
  };
  Value firsts = tables.sum(local, local, [&](Int expert, Int other) {
    Int taken = countBlocks(other);
    return (other < expert).select(taken, 0);
  });

  RowBlocks blocks;
  blocks.experts = tables.max(numBlocks, local, [&](Int index, Int expert) {
    Int own = index - tables.read(firsts, expert);
    Int hasBegun = own >= 0;
    return (hasBegun & (own < countBlocks(expert))).select(expert, -1);
  });
  blocks.begins = tables.tabulate(numBlocks, [&](Int index) {
    Int expert = tables.read(blocks.experts, index);
    Int start = tables.read(rows.starts, expert);
    Int begin = start + (index - tables.read(firsts, expert)) * block;
    return (expert >= 0).select(begin, 0);
  });
  blocks.ends = tables.tabulate(numBlocks, [&](Int index) {
    Int expert = tables.read(blocks.experts, index);
    Int start = tables.read(rows.starts, expert);
    Int last = start + tables.read(rows.counts, expert);
    Int end = min(last, tables.read(blocks.begins, index) + block);
    return (expert >= 0).select(end, 0);
  });
  return blocks;
}

static Value addUpRows(TableBuilder &tables, Value rows, const RowMove &move,
                       Type type) {
  ImplicitLocOpBuilder &builder = tables.builder;
  EinsumBuilder einsum(builder);
  auto addUp = [&](OpBuilder &, ValueRange) {
    Int first = tables.getPosition(0) * move.fanIn;
    Value column = tables.getPosition(1).materialize(builder), sum;
    for (int64_t index : llvm::seq(move.fanIn)) {
      Value term = einsum.convert(
          tables.readOrZero(rows, tables.read(move.sources, first + index),
                            column),
          getAccumulatorType(getElementTypeOrSelf(rows)));
      sum = sum ? arith::AddFOp::create(builder, sum, term) : term;
    }
    return einsum.convert(sum, type);
  };
  return buildMap(builder, builder.getLoc(),
                  {builder.getIndexAttr(getLength(move.sources) / move.fanIn),
                   builder.getIndexAttr(getTensorType(rows).getDimSize(1))},
                  type, {}, addUp);
}

Value mw::moveRows(TableBuilder &tables, Value rows, const RowMove &move,
                   Type type) {
  return buildCustomGradient(
             tables.builder, rows,
             [&](ValueRange in) -> SmallVector<Value> {
               return {addUpRows(tables, in[0], move, type)};
             },
             [&](ValueRange, ValueRange cotangents) -> SmallVector<Value> {
               return {addUpRows(tables, cotangents[0], move.transpose(),
                                 getElementTypeOrSelf(rows))};
             })
      .front();
}
