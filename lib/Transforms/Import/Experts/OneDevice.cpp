//===- OneDevice.cpp - Experts without an exchange ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Common/Einsum.h"
#include "Transforms/Import/Experts/Dispatch.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
class OneDeviceLowering : public DispatchLowering {
public:
  explicit OneDeviceLowering(DispatchStartOp op) : sizes(op.getSizes()) {}

  void start(ImplicitLocOpBuilder &builder, const Tokens &inputs) override;
  Value finish(ImplicitLocOpBuilder &builder) override;
  Value multiply(ImplicitLocOpBuilder &builder, Value rows,
                 Value matrices) override;
  void startCombine(ImplicitLocOpBuilder &, Value rows) override {
    outputs = rows;
  }
  Value finishCombine(ImplicitLocOpBuilder &builder) override;

private:
  DispatchSizes sizes;
  Tokens tokens;
  Value ids, outputs;
  RowAssignment assignment;
};
} // namespace

void OneDeviceLowering::start(ImplicitLocOpBuilder &builder,
                              const Tokens &inputs) {
  TableBuilder tables(builder);
  int64_t experts = sizes.peers * sizes.localExperts;
  int64_t slotsPerReplica = sizes.peers * sizes.tokens * sizes.choices;
  tokens = inputs;
  ids = checkIds(tables, tokens.ids, experts);
  Value copies = tables.tabulate(getLength(ids), [&](Int slot) {
    Int id = tables.read(ids, slot);
    Int copy = slot / slotsPerReplica * experts + id;
    return (id >= 0).select(copy, -1);
  });
  assignment = assignRows(tables, copies, sizes.devices, sizes);
}

Value OneDeviceLowering::finish(ImplicitLocOpBuilder &builder) {
  TableBuilder tables(builder);
  RankedTensorType type = getTensorType(tokens.values);
  auto lookUp = [&](OpBuilder &, ValueRange) {
    Int slot = tables.read(assignment.slotOfRow, tables.getPosition(0));
    Int owner = slot / sizes.choices;
    Int token = (slot >= 0).select(owner, -1);
    return tables.readOrZero(tokens.values, token,
                             tables.getPosition(1).materialize(builder));
  };
  return buildMap(builder, builder.getLoc(),
                  {builder.getIndexAttr(sizes.devices * sizes.rows),
                   builder.getIndexAttr(type.getDimSize(1))},
                  type.getElementType(), {}, lookUp);
}

Value OneDeviceLowering::multiply(ImplicitLocOpBuilder &builder, Value rows,
                                  Value matrices) {
  TableBuilder tables(builder);
  EinsumBuilder einsum(builder);
  auto isSlot = [&](Int row) {
    return tables.read(assignment.slotOfRow, row) >= 0;
  };
  Value experts = tables.tabulate(getLength(rows), [&](Int row) {
    Int id = tables.read(ids, tables.read(assignment.slotOfRow, row));
    return isSlot(row).select(id, -1);
  });
  Type type = getElementTypeOrSelf(rows), wide = getAccumulatorType(type);
  Value zeros = einsum.fillWithZeros(
      {getLength(rows), getTensorType(matrices).getDimSize(2)}, wide);
  auto addProduct = [&](ValueRange in) {
    Int expert = tables.read(experts, tables.getPosition(0));
    Value weight = einsum.convert(
        tables.readOrZero(matrices, expert,
                          {tables.getPosition(2).materialize(builder),
                           tables.getPosition(1).materialize(builder)}),
        wide);
    Value product =
        arith::MulFOp::create(builder, einsum.convert(in[0], wide), weight);
    return arith::AddFOp::create(builder, in[1], product);
  };
  Indexed sums =
      einsum.update({zeros, {0, 1}},
                    Indexed{tables.maskRows(rows, isSlot), {0, 2}}, addProduct);
  return einsum.convert(sums.tensor, type);
}

Value OneDeviceLowering::finishCombine(ImplicitLocOpBuilder &builder) {
  TableBuilder tables(builder);
  EinsumBuilder einsum(builder);
  RankedTensorType type = getTensorType(outputs);
  Type wide = getAccumulatorType(type.getElementType());
  Value zeros = einsum.fillWithZeros(
      {getLength(tokens.weights), type.getDimSize(1)}, wide);
  auto addChoice = [&](ValueRange in) {
    Int first = tables.getPosition(0) * sizes.choices;
    Int row = tables.read(assignment.rowOfSlot, first + tables.getPosition(2));
    Value output = einsum.convert(
        tables.readOrZero(outputs, row,
                          tables.getPosition(1).materialize(builder)),
        wide);
    Value product =
        arith::MulFOp::create(builder, output, einsum.convert(in[0], wide));
    Value zero = buildZero(builder, builder.getLoc(), wide);
    return arith::AddFOp::create(
        builder, in[1],
        arith::SelectOp::create(builder, (row >= 0).materialize(builder),
                                product, zero));
  };
  Indexed sums = einsum.update({zeros, {0, 1}}, Indexed{tokens.weights, {0, 2}},
                               addChoice);
  return einsum.convert(sums.tensor, type.getElementType());
}

std::unique_ptr<DispatchLowering>
mw::createOneDeviceLowering(DispatchStartOp op) {
  return std::make_unique<OneDeviceLowering>(op);
}
