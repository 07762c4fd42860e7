//===- Combiners.cpp - Combiners as scalar arithmetic ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Combiners.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;

std::optional<Combiner> mw::matchCombiner(Operation *op) {
  auto is = [](Combiner combiner) {
    return [combiner](Operation *) { return combiner; };
  };
  return llvm::TypeSwitch<Operation *, std::optional<Combiner>>(op)
      .Case<arith::AddFOp, arith::AddIOp, complex::AddOp>(is(Combiner::Sum))
      .Case<arith::MulFOp, arith::MulIOp, complex::MulOp>(is(Combiner::Product))
      .Case<arith::MaximumFOp, arith::MaxSIOp>(is(Combiner::Max))
      .Case<arith::MinimumFOp, arith::MinSIOp>(is(Combiner::Min))
      .Case<arith::MaxUIOp>(is(Combiner::UnsignedMax))
      .Case<arith::MinUIOp>(is(Combiner::UnsignedMin))
      .Case<arith::MaxNumFOp>(is(Combiner::MaxNum))
      .Case<arith::MinNumFOp>(is(Combiner::MinNum))
      .Case<arith::AndIOp>(is(Combiner::And))
      .Case<arith::OrIOp>(is(Combiner::Or))
      .Case<arith::XOrIOp>(is(Combiner::Xor))
      .Default(std::nullopt);
}

static arith::AtomicRMWKind getArithKind(Combiner combiner, Type type) {
  using Kind = arith::AtomicRMWKind;
  bool isFloat = type.isFloat();
  switch (combiner) {
  case Combiner::Sum:
    return isFloat ? Kind::addf : Kind::addi;
  case Combiner::Product:
    return isFloat ? Kind::mulf : Kind::muli;
  case Combiner::Max:
    return isFloat ? Kind::maximumf : Kind::maxs;
  case Combiner::Min:
    return isFloat ? Kind::minimumf : Kind::mins;
  case Combiner::UnsignedMax:
    return Kind::maxu;
  case Combiner::UnsignedMin:
    return Kind::minu;
  case Combiner::MaxNum:
    return Kind::maxnumf;
  case Combiner::MinNum:
    return Kind::minnumf;
  case Combiner::And:
    return Kind::andi;
  case Combiner::Or:
    return Kind::ori;
  case Combiner::Xor:
    return Kind::xori;
  }
  llvm_unreachable("unknown combiner");
}

Value mw::buildCombine(OpBuilder &builder, Location loc, Combiner combiner,
                       Value lhs, Value rhs) {
  if (!isa<ComplexType>(lhs.getType()))
    return arith::getReductionOp(getArithKind(combiner, lhs.getType()), builder,
                                 loc, lhs, rhs);
  if (combiner == Combiner::Sum)
    return complex::AddOp::create(builder, loc, lhs, rhs);
  return complex::MulOp::create(builder, loc, lhs, rhs);
}

/// The float that never wins a maximum or minimum. The narrowest types lack
/// infinities, and some NaN too.
static APFloat getLosingFloat(Combiner combiner,
                              const llvm::fltSemantics &semantics) {
  bool nanLoses = combiner == Combiner::MaxNum || combiner == Combiner::MinNum;
  if (nanLoses && APFloat::semanticsHasNaN(semantics))
    return APFloat::getQNaN(semantics);
  bool isNegative = combiner == Combiner::Max || combiner == Combiner::MaxNum;
  if (isNegative && !APFloat::semanticsHasSignedRepr(semantics))
    return APFloat::getSmallest(semantics);
  return APFloat::semanticsHasInf(semantics)
             ? APFloat::getInf(semantics, isNegative)
             : APFloat::getLargest(semantics, isNegative);
}

TypedAttr mw::getNeutralElement(Combiner combiner, Type type) {
  OpBuilder builder(type.getContext());
  // Upstream asks the type for its width, which `index` does not have.
  Type sized = type.isIndex() ? builder.getI64Type() : type;
  if (type.isFloat() && combiner != Combiner::Sum &&
      combiner != Combiner::Product)
    return builder.getFloatAttr(
        type,
        getLosingFloat(combiner, cast<FloatType>(type).getFloatSemantics()));
  TypedAttr neutral = arith::getIdentityValueAttr(
      getArithKind(combiner, sized), sized, builder, builder.getUnknownLoc());
  if (type.isIndex())
    return builder.getIndexAttr(cast<IntegerAttr>(neutral).getInt());
  return neutral;
}

Value mw::buildNeutralElement(OpBuilder &builder, Location loc,
                              Combiner combiner, Type type) {
  // Arith has no signed or unsigned types; front ends cast to them like this.
  if (type.isInteger() && !type.isSignlessInteger()) {
    Type signless = builder.getIntegerType(type.getIntOrFloatBitWidth());
    Value neutral = buildNeutralElement(builder, loc, combiner, signless);
    return UnrealizedConversionCastOp::create(builder, loc, type, neutral)
        .getResult(0);
  }
  auto complexType = dyn_cast<ComplexType>(type);
  if (!complexType)
    return arith::ConstantOp::create(builder, loc,
                                     getNeutralElement(combiner, type));
  Type part = complexType.getElementType();
  return complex::ConstantOp::create(
      builder, loc, type,
      builder.getArrayAttr(
          {getNeutralElement(combiner, part), builder.getZeroAttr(part)}));
}

bool mw::canCombineRepeatedly(Combiner combiner, Attribute value) {
  switch (combiner) {
  case Combiner::Sum:
  case Combiner::Xor:
    return matchPattern(value, m_AnyZeroFloat()) ||
           matchPattern(value, m_Zero());
  case Combiner::Product:
    return matchPattern(value, m_OneFloat()) || matchPattern(value, m_One());
  default:
    return true;
  }
}
