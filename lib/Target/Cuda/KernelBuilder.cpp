//===- KernelBuilder.cpp - Index arithmetic and loops of kernels ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Cuda/KernelBuilder.h"
#include "Builders/Tensors.h"
#include "Target/Kernels.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::mw;
using Values = KernelBuilder::Values;

Value KernelBuilder::index(Index number) {
  if (const Value *value = std::get_if<Value>(&number))
    return *value;
  return buildIndex(*this, getLoc(), std::get<int64_t>(number));
}

Value KernelBuilder::product(ValueRange factors) {
  Value result = index(1);
  for (Value factor : factors)
    result = mul(result, factor);
  return result;
}

Values KernelBuilder::delinearize(Value flat, ValueRange extents) {
  // A GPU divides several times faster in 32 bits.
  std::optional<int64_t> count = getConstantIntValue(product(extents));
  Type type =
      count && *count <= INT32_MAX ? Type(getI32Type()) : getIndexType();
  auto convert = [&](Value value, Type target) -> Value {
    return value.getType() == target
               ? value
               : createOrFold<arith::IndexCastUIOp>(target, value);
  };
  Values position(extents.size());
  flat = convert(flat, type);
  for (size_t dim : llvm::reverse(llvm::seq(extents.size()))) {
    Value extent = convert(extents[dim], type);
    position[dim] =
        convert(dim == 0 ? flat : rem(flat, extent), getIndexType());
    if (dim > 0)
      flat = div(flat, extent);
  }
  return position;
}

Value KernelBuilder::load(Value buffer, ValueRange indices) {
  return memref::LoadOp::create(*this, buffer, indices);
}

void KernelBuilder::store(Value element, Value buffer, ValueRange indices) {
  memref::StoreOp::create(*this, element, buffer, indices);
}

Value KernelBuilder::allocate(ValueRange extents, Type elementType) {
  return memref::AllocOp::create(*this, getAsOpFoldResult(extents),
                                 elementType);
}

void KernelBuilder::launch(ValueRange extents,
                           function_ref<void(ValueRange)> body) {
  Values ends = extents.empty() ? Values{index(1)} : Values(extents);
  Values zeros(ends.size(), index(0)), ones(ends.size(), index(1));
  auto threads = scf::ParallelOp::create(*this, zeros, ends, ones);
  threads->setDiscardableAttr(kernelAttrName, getUnitAttr());
  InsertionGuard guard(*this);
  setInsertionPointToStart(threads.getBody());
  body(threads.getBody()->getArguments().take_front(extents.size()));
}

Values KernelBuilder::loop(Index begin, Index end, Index step, ValueRange start,
                           function_ref<Values(Value, ValueRange)> body) {
  std::array<Value, 3> bounds = {index(begin), index(end), index(step)};
  return scf::ForOp::create(
             *this, bounds[0], bounds[1], bounds[2], start,
             [&](OpBuilder &, Location, Value position, ValueRange carried) {
               scf::YieldOp::create(*this, body(position, carried));
             })
      .getResults();
}

Values KernelBuilder::loopWhile(ValueRange start,
                                function_ref<Value(ValueRange)> goesOn,
                                function_ref<Values(ValueRange)> body) {
  return scf::WhileOp::create(
             *this, start.getTypes(), start,
             [&](OpBuilder &, Location, ValueRange carried) {
               scf::ConditionOp::create(*this, goesOn(carried), carried);
             },
             [&](OpBuilder &, Location, ValueRange carried) {
               scf::YieldOp::create(*this, body(carried));
             })
      .getResults();
}

void KernelBuilder::when(Value condition, function_ref<void()> body) {
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  body();
}
