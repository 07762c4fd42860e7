//===- Scalars.cpp - Signedness and poison values -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Scalars.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"

using namespace mlir;
using namespace mlir::mw;

Type mw::getSignlessType(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return IntegerType::get(type.getContext(), integer.getWidth());
  return type;
}

Value mw::castSignedness(OpBuilder &builder, Location loc, Value value,
                         Type type) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(builder, loc, type, value)
      .getResult(0);
}

static TypedAttr getPoison(Type type) {
  if (auto floatType = dyn_cast<FloatType>(type)) {
    const llvm::fltSemantics &semantics = floatType.getFloatSemantics();
    return FloatAttr::get(type, APFloat::semanticsHasNaN(semantics)
                                    ? APFloat::getQNaN(semantics)
                                    : APFloat::getLargest(semantics));
  }
  unsigned width = type.isIndex() ? IndexType::kInternalStorageBitWidth
                                  : type.getIntOrFloatBitWidth();
  // Odd, so that no product of it vanishes, and with both kinds of bit.
  APInt bits = APInt::getSplat(std::max(width, 8U), APInt(8, 0x6B));
  return IntegerAttr::get(type, bits.trunc(width));
}

bool mw::isPoison(Attribute value) {
  auto typed = dyn_cast<TypedAttr>(value);
  return typed && typed.getType().isSignlessIntOrIndexOrFloat() &&
         typed == getPoison(typed.getType());
}

Value mw::buildPoison(OpBuilder &builder, Location loc, Type type) {
  if (auto complexType = dyn_cast<ComplexType>(type)) {
    Attribute part = getPoison(complexType.getElementType());
    return complex::ConstantOp::create(builder, loc, type,
                                       builder.getArrayAttr({part, part}));
  }
  Value poison =
      arith::ConstantOp::create(builder, loc, getPoison(getSignlessType(type)));
  return castSignedness(builder, loc, poison, type);
}
