//===- WireFormat.cpp - Elements as they are sent -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/WireFormat.h"
#include "Analysis/NcclForms.h"
#include "Builders/Scalars.h"
#include "Builders/Tensors.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::mw;

static unsigned getWidth(Type type) {
  return type.isIndex() ? IndexType::kInternalStorageBitWidth
                        : type.getIntOrFloatBitWidth();
}

std::optional<WireFormat> WireFormat::getForIntegers(Type type,
                                                     Combiner combiner) {
  unsigned width = getWidth(type);
  // On single bits the bitwise combiners are arithmetic ones.
  if (width == 1 && combiner == Combiner::And)
    combiner = Combiner::UnsignedMin;
  else if (width == 1 && combiner == Combiner::Or)
    combiner = Combiner::UnsignedMax;
  else if (width == 1 && combiner == Combiner::Xor)
    combiner = Combiner::Sum;

  Type wide = IntegerType::get(type.getContext(), width <= 8    ? 8
                                                  : width <= 32 ? 32
                                                                : 64);
  if (width > 64 || !getNcclElement(wide, combiner))
    return std::nullopt;
  bool isSigned = combiner == Combiner::Max || combiner == Combiner::Min;
  return WireFormat(isSigned ? Kind::SignExtended : Kind::ZeroExtended, type,
                    wide, combiner);
}

std::optional<WireFormat> WireFormat::getForFloats(Type type,
                                                   Combiner combiner) {
  if (getWidth(type) > 64)
    return std::nullopt;
  MLIRContext *context = type.getContext();
  // NCCL reduces fp8 only on some GPUs, and rounds after every addition.
  if (combiner == Combiner::Sum || combiner == Combiner::Product)
    return WireFormat(Kind::WideFloat, type, Float32Type::get(context),
                      combiner);
  bool isMax = combiner == Combiner::Max || combiner == Combiner::MaxNum;
  bool nanWins = combiner == Combiner::Max || combiner == Combiner::Min;
  return WireFormat(isMax == nanWins ? Kind::NanHighest : Kind::NanLowest, type,
                    IntegerType::get(context, type.isF64() ? 64 : 32),
                    isMax ? Combiner::Max : Combiner::Min);
}

std::optional<WireFormat> WireFormat::get(Type type,
                                          std::optional<Combiner> combiner) {
  if (getNcclElement(type, combiner))
    return WireFormat(Kind::Unchanged, type, type, combiner);
  if (!type.isIntOrIndexOrFloat())
    return std::nullopt;
  if (combiner)
    return type.isFloat() ? getForFloats(type, *combiner)
                          : getForIntegers(type, *combiner);
  unsigned width = std::max(8U, llvm::bit_ceil(getWidth(type)));
  return WireFormat(Kind::ZeroExtended, type,
                    IntegerType::get(type.getContext(), width), std::nullopt);
}

static Value buildInteger(OpBuilder &builder, Location loc,
                          const APInt &value) {
  Type type = builder.getIntegerType(value.getBitWidth());
  return arith::ConstantOp::create(builder, loc, IntegerAttr::get(type, value));
}

/// Turns sign and magnitude into two's complement order, and back. The extreme
/// integers turn into NaNs.
static Value flipNegatives(OpBuilder &builder, Location loc, Value bits) {
  unsigned width = getWidth(bits.getType());
  Value sign = arith::ShRSIOp::create(
      builder, loc, bits, buildInteger(builder, loc, APInt(width, width - 1)));
  Value mask = arith::AndIOp::create(
      builder, loc, sign,
      buildInteger(builder, loc, APInt::getSignedMaxValue(width)));
  return arith::XOrIOp::create(builder, loc, bits, mask);
}

Value WireFormat::encodeScalar(OpBuilder &builder, Location loc,
                               Value value) const {
  switch (kind) {
  case Kind::Unchanged:
    return value;
  case Kind::ZeroExtended:
  case Kind::SignExtended: {
    if (type.isIndex())
      return arith::IndexCastOp::create(builder, loc, wireType, value);
    Type bits = builder.getIntegerType(getWidth(type));
    value = type.isFloat() ? arith::BitcastOp::create(builder, loc, bits, value)
                           : castSignedness(builder, loc, value, bits);
    if (kind == Kind::SignExtended)
      return arith::ExtSIOp::create(builder, loc, wireType, value);
    return arith::ExtUIOp::create(builder, loc, wireType, value);
  }
  case Kind::WideFloat:
    return arith::ExtFOp::create(builder, loc, wireType, value);
  case Kind::NanHighest:
  case Kind::NanLowest: {
    unsigned width = getWidth(wireType);
    if (getWidth(type) < width)
      value = arith::ExtFOp::create(builder, loc, builder.getF32Type(), value);
    Value isNan = arith::CmpFOp::create(builder, loc, arith::CmpFPredicate::UNO,
                                        value, value);
    Value key = flipNegatives(
        builder, loc, arith::BitcastOp::create(builder, loc, wireType, value));
    Value nanKey = buildInteger(builder, loc,
                                kind == Kind::NanHighest
                                    ? APInt::getSignedMaxValue(width)
                                    : APInt::getSignedMinValue(width));
    return arith::SelectOp::create(builder, loc, isNan, nanKey, key);
  }
  }
  llvm_unreachable("unknown wire format");
}

Value WireFormat::decodeScalar(OpBuilder &builder, Location loc,
                               Value value) const {
  switch (kind) {
  case Kind::Unchanged:
    return value;
  case Kind::ZeroExtended:
  case Kind::SignExtended:
    if (type.isIndex())
      return arith::IndexCastOp::create(builder, loc, type, value);
    value = arith::TruncIOp::create(
        builder, loc, builder.getIntegerType(getWidth(type)), value);
    return type.isFloat() ? arith::BitcastOp::create(builder, loc, type, value)
                          : castSignedness(builder, loc, value, type);
  case Kind::WideFloat:
    return arith::TruncFOp::create(builder, loc, type, value);
  case Kind::NanHighest:
  case Kind::NanLowest:
    value = flipNegatives(builder, loc, value);
    if (getWidth(type) == getWidth(wireType))
      return arith::BitcastOp::create(builder, loc, type, value);
    value = arith::BitcastOp::create(builder, loc, builder.getF32Type(), value);
    return arith::TruncFOp::create(builder, loc, type, value);
  }
  llvm_unreachable("unknown wire format");
}

Value WireFormat::encode(OpBuilder &builder, Location loc, Value tensor) const {
  if (kind == Kind::Unchanged)
    return tensor;
  return buildMap(builder, loc, wireType, tensor,
                  [&](OpBuilder &body, ValueRange elements) {
                    return encodeScalar(body, loc, elements.front());
                  });
}

Value WireFormat::decode(OpBuilder &builder, Location loc, Value tensor) const {
  if (kind == Kind::Unchanged)
    return tensor;
  return buildMap(builder, loc, type, tensor,
                  [&](OpBuilder &body, ValueRange elements) {
                    return decodeScalar(body, loc, elements.front());
                  });
}
