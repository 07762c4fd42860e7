//===- CustomGradient.cpp - Building mw.custom_gradient -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/CustomGradient.h"
#include "meshwright/Dialect/Ops.h"

using namespace mlir;
using namespace mlir::mw;

ValueRange mw::buildCustomGradient(
    ImplicitLocOpBuilder &builder, ValueRange inputs,
    function_ref<SmallVector<Value>(ValueRange)> forward,
    function_ref<SmallVector<Value>(ValueRange, ValueRange)> backward) {
  OpBuilder::InsertPoint outside = builder.saveInsertionPoint();
  auto enter = [&](Region &region, TypeRange types) -> ValueRange {
    SmallVector<Location> locs(types.size(), builder.getLoc());
    return builder.createBlock(&region, {}, types, locs)->getArguments();
  };

  // The op's types are known only once this region is.
  Region forwardBody;
  SmallVector<Value> results = forward(enter(forwardBody, inputs.getTypes()));
  YieldOp::create(builder, results);
  builder.restoreInsertionPoint(outside);
  auto op =
      CustomGradientOp::create(builder, ValueRange(results).getTypes(), inputs);
  op.getForward().takeBody(forwardBody);

  SmallVector<Type> types(op.getResultTypes());
  llvm::append_range(types, op.getResultTypes());
  ValueRange arguments = enter(op.getBackward(), types);
  YieldOp::create(builder, backward(arguments.take_front(results.size()),
                                    arguments.drop_front(results.size())));
  builder.restoreInsertionPoint(outside);
  return op.getResults();
}
