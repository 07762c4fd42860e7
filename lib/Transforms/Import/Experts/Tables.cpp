//===- Tables.cpp - Tables of positions -----------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Experts/Tables.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Einsum.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <cmath>

using namespace mlir;
using namespace mlir::mw;

Value Int::materialize(ImplicitLocOpBuilder &at) const {
  return value ? value : buildIndex(at, at.getLoc(), constant);
}

Int Int::select(Int ifTrue, Int ifFalse) const {
  return apply<arith::SelectOp>(Int(*builder, ifTrue.materialize(*builder)),
                                ifFalse, value);
}

int64_t mw::getLength(Value tensor) {
  return getTensorType(tensor).getDimSize(0);
}

//===----------------------------------------------------------------------===//
// TableBuilder
//===----------------------------------------------------------------------===//

Int TableBuilder::getPosition(unsigned loop) {
  return {builder, linalg::IndexOp::create(builder, loop)};
}

Value TableBuilder::toEntry(Int number) {
  return arith::IndexCastOp::create(builder, builder.getI32Type(),
                                    number.materialize(builder));
}

Value TableBuilder::tabulate(int64_t length, function_ref<Int(Int)> entry) {
  return buildMap(builder, builder.getLoc(), {builder.getIndexAttr(length)},
                  builder.getI32Type(), {}, [&](OpBuilder &, ValueRange) {
                    return toEntry(entry(getPosition(0)));
                  });
}

template <typename CombineOpT>
Value TableBuilder::reduce(int64_t length, int64_t terms, int32_t start,
                           TermFn term) {
  EinsumBuilder einsum(builder);
  // Only an operand can give a loop its extent.
  Value extent = einsum.fillWithZeros(terms, builder.getI32Type());
  Value result = einsum.fill(length, builder.getI32IntegerAttr(start));
  auto combine = [&](ValueRange in) {
    Int entry = getPosition(0), index = getPosition(1);
    return CombineOpT::create(builder, in.back(), toEntry(term(entry, index)));
  };
  return einsum.update({result, {0}}, Indexed{extent, {1}}, combine).tensor;
}

Value TableBuilder::count(int64_t length, int64_t terms, TermFn term) {
  return sum(length, terms, [&](Int entry, Int index) {
    return term(entry, index).select(1, 0);
  });
}

Value TableBuilder::sum(int64_t length, int64_t terms, TermFn term) {
  return reduce<arith::AddIOp>(length, terms, 0, term);
}

Value TableBuilder::max(int64_t length, int64_t terms, TermFn term) {
  return reduce<arith::MaxSIOp>(length, terms, -1, term);
}

Value TableBuilder::clamp(Int position, Value tensor) {
  Value last = buildIndex(builder, builder.getLoc(), getLength(tensor) - 1);
  return arith::MinUIOp::create(builder, position.materialize(builder), last);
}

Int TableBuilder::read(Value table, Int position) {
  Value entry =
      tensor::ExtractOp::create(builder, table, clamp(position, table));
  return {builder,
          arith::IndexCastOp::create(builder, builder.getIndexType(), entry)};
}

Value TableBuilder::readOrZero(Value tensor, Int row, ValueRange rest) {
  SmallVector<Value> indices = {clamp(row, tensor)};
  llvm::append_range(indices, rest);
  Value element = tensor::ExtractOp::create(builder, tensor, indices);
  Value zero = buildZero(builder, builder.getLoc(), element.getType());
  return arith::SelectOp::create(builder, (row >= 0).materialize(builder),
                                 element, zero);
}

void TableBuilder::require(Int condition, const Twine &message) {
  cf::AssertOp::create(builder, condition.materialize(builder), message.str());
}

Value TableBuilder::maskRows(Value rows, function_ref<Int(Int)> isKept) {
  Type type = getElementTypeOrSelf(rows);
  return buildMap(
      builder, builder.getLoc(), type, rows, [&](OpBuilder &, ValueRange in) {
        Value zero = buildZero(builder, builder.getLoc(), type);
        return arith::SelectOp::create(
            builder, isKept(getPosition(0)).materialize(builder), in[0], zero);
      });
}

//===----------------------------------------------------------------------===//
// Ranking
//===----------------------------------------------------------------------===//

Int Ranking::hasKey(Int entry, Int key) const {
  Int exists = entry < getLength(keys);
  return exists & equals(tables.read(keys, entry), key);
}

Ranking::Ranking(TableBuilder &tables, Value keys, int64_t numKeys)
    : tables(tables), keys(keys),
      chunkLength(static_cast<int64_t>(std::sqrt(getLength(keys)))),
      numChunks(llvm::divideCeilSigned(getLength(keys), chunkLength)) {
  Value inChunk =
      tables.count(numKeys * numChunks, chunkLength, [&](Int cell, Int index) {
        Int entry = cell % numChunks * chunkLength + index;
        return hasKey(entry, cell / numChunks);
      });
  before = tables.sum(numKeys * numChunks, numChunks, [&](Int cell, Int chunk) {
    Int own = cell % numChunks;
    Int found = tables.read(inChunk, cell - own + chunk);
    return (chunk < own).select(found, 0);
  });
  counts = tables.sum(numKeys, numChunks, [&](Int key, Int chunk) {
    return tables.read(inChunk, key * numChunks + chunk);
  });
  ranks = tables.sum(getLength(keys), chunkLength, [&](Int entry, Int index) {
    Int key = tables.read(keys, entry), chunk = entry / chunkLength;
    Int other = chunk * chunkLength + index;
    Int isEarlier = other < entry;
    Int here = (isEarlier & hasKey(other, key)).select(1, 0);
    Int earlier = tables.read(before, key * numChunks + chunk);
    return here + equals(index, 0).select(earlier, 0);
  });
}

Value Ranking::find(int64_t length,
                    function_ref<std::pair<Int, Int>(Int)> wanted) const {
  Value chunks = tables.max(length, numChunks, [&](Int position, Int chunk) {
    auto [key, rank] = wanted(position);
    return (tables.read(before, key * numChunks + chunk) <= rank)
        .select(chunk, 0);
  });
  return tables.max(length, chunkLength, [&](Int position, Int index) {
    auto [key, rank] = wanted(position);
    Int entry = tables.read(chunks, position) * chunkLength + index;
    Int isFound = key >= 0;
    isFound = isFound & hasKey(entry, key);
    return (isFound & equals(tables.read(ranks, entry), rank))
        .select(entry, -1);
  });
}
