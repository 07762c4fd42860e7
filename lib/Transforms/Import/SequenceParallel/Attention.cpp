//===- Attention.cpp - Attention in ordinary IR ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/SequenceParallel/Attention.h"

using namespace mlir;
using namespace mlir::mw;

Value mw::skipCasts(Value value) {
  while (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

TypedAttr mw::getLowestLogit(Type type) {
  return FloatAttr::get(
      type, APFloat::getLargest(cast<FloatType>(type).getFloatSemantics(),
                                /*Negative=*/true));
}

Indexed Attention::buildDivisors(ImplicitLocOpBuilder &builder,
                                 const Indexed &sums) const {
  if (!zeroesEmptyRows)
    return sums;
  Type type = sums.getElementType();
  return EinsumBuilder(builder).map(sums, sums.loops, type, [&](ValueRange in) {
    Value zero = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
    Value one = arith::ConstantOp::create(builder, builder.getOneAttr(type));
    Value isEmpty =
        arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, in[0], zero);
    return arith::SelectOp::create(builder, isEmpty, one, in[0]);
  });
}
