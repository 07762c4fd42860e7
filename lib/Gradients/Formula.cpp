//===- Formula.cpp - Derivatives of scalar ops ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gradients/Formula.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::mw;

Formula Formula::constant(double number) const {
  Type type = value.getType();
  TypedAttr attr;
  if (type.isFloat())
    attr = builder->getFloatAttr(type, number);
  else
    attr = builder->getIntegerAttr(type, static_cast<int64_t>(number));
  return {*builder, loc, arith::ConstantOp::create(*builder, loc, attr)};
}

Formula Formula::castTo(Type type) const {
  return {*builder, loc,
          convertScalarToDtype(*builder, loc, value, type,
                               /*isUnsignedCast=*/false)};
}

Formula Formula::compare(arith::CmpFPredicate predicate, Formula other) const {
  return {*builder, loc,
          arith::CmpFOp::create(*builder, loc, predicate, value, other)};
}

LogicalResult mw::buildPartials(Operation *op, ReverseSweep &sweep,
                                PartialFn partial) {
  Value result = op->getResult(0);
  if (!result.getType().isFloat())
    return op->emitOpError("has no gradient for values of type ")
           << result.getType();
  Formula dy(sweep.getBuilder(), op->getLoc(), sweep.takeCotangent(result));
  for (OpOperand &operand : op->getOpOperands())
    if (sweep.isActive(operand.get()))
      sweep.accumulate(operand.get(),
                       partial({sweep, op, operand.getOperandNumber(), dy}));
  return success();
}
