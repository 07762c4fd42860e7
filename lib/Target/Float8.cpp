//===- Float8.cpp - Arithmetic on 8-bit floats ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Float8.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::mw;
using Predicate = arith::CmpIPredicate;

constexpr int64_t signBit = 0x80;

static bool isFloat8(Type type) {
  auto real = dyn_cast<FloatType>(type);
  return real && real.getWidth() == 8;
}

static int64_t getCode(const APFloat &value) {
  return static_cast<int64_t>(value.bitcastToAPInt().getZExtValue());
}

namespace {
/// How a float type lays out its bits.
struct Format {
  explicit Format(Type type)
      : type(type), semantics(cast<FloatType>(type).getFloatSemantics()),
        fractionBits(APFloat::semanticsPrecision(semantics) - 1),
        minExponent(APFloat::semanticsMinExponent(semantics)),
        largest(getCode(APFloat::getLargest(semantics))),
        nan(getCode(APFloat::getNaN(semantics))),
        hasInfinity(APFloat::semanticsHasInf(semantics)) {}

  /// f8E8M0FNU is an exponent alone, with no sign and no zero.
  bool isScale() const { return fractionBits == 0; }
  /// If not, that code is the only NaN.
  bool hasNegativeZero() const { return nan != signBit; }

  Type type;
  const llvm::fltSemantics &semantics;
  int64_t fractionBits, minExponent;
  /// Codes without the sign. Infinity, if any, follows the largest number.
  int64_t largest, nan;
  bool hasInfinity;
};

/// Converts between an 8-bit float and f32 or f64.
class Converter {
public:
  Converter(OpBuilder &builder, Location loc, Type narrow, Type wide)
      : builder(builder), loc(loc), narrow(narrow), wide(wide),
        word(builder.getIntegerType(wide.getIntOrFloatBitWidth())),
        shift(this->wide.fractionBits - this->narrow.fractionBits) {}

  Value extend(Value value);
  /// Rounds to nearest, ties to even. What is too large becomes infinity, or
  /// NaN where there is none.
  Value truncate(Value value);

private:
  Value extendScale(Value code);
  Value truncateToScale(Value value);

  template <typename OpT, typename... Args>
  Value create(Args... args) {
    return OpT::create(builder, loc, args...);
  }
  Value integer(int64_t value) {
    return create<arith::ConstantOp>(builder.getIntegerAttr(word, value));
  }
  Value real(double value) {
    return create<arith::ConstantOp>(builder.getFloatAttr(wide.type, value));
  }
  Value powerOfTwo(int64_t exponent) {
    return real(std::ldexp(1.0, static_cast<int>(exponent)));
  }
  template <typename OpT>
  Value apply(Value lhs, int64_t rhs) {
    return create<OpT>(lhs, integer(rhs));
  }
  /// `then` where `lhs` compares so with `rhs`.
  Value where(Value lhs, Predicate predicate, int64_t rhs, Value then,
              Value otherwise) {
    Value holds = create<arith::CmpIOp>(predicate, lhs, integer(rhs));
    return create<arith::SelectOp>(holds, then, otherwise);
  }
  Value getBits(Value value) { return create<arith::BitcastOp>(word, value); }
  Value fromCode(Value code) {
    return create<arith::BitcastOp>(
        narrow.type, create<arith::TruncIOp>(builder.getI8Type(), code));
  }

  OpBuilder &builder;
  Location loc;
  Format narrow, wide;
  Type word;
  /// How many more bits the wide fraction has.
  int64_t shift;
};
} // namespace

Value Converter::extendScale(Value code) {
  Value exponent =
      apply<arith::AddIOp>(code, narrow.minExponent - wide.minExponent + 1);
  Value power = create<arith::BitcastOp>(
      wide.type, apply<arith::ShLIOp>(exponent, wide.fractionBits));
  // In f32 the smallest is subnormal.
  power = where(code, Predicate::eq, 0, powerOfTwo(narrow.minExponent), power);
  return where(code, Predicate::eq, narrow.nan, real(NAN), power);
}

Value Converter::truncateToScale(Value value) {
  Value bits = getBits(value);
  Value raised = apply<arith::AddIOp>(bits, int64_t{1} << (shift - 1));
  Value code = apply<arith::SubIOp>(apply<arith::ShRUIOp>(raised, shift),
                                    narrow.minExponent - wide.minExponent + 1);
  Value isSmallest = create<arith::CmpFOp>(
      arith::CmpFPredicate::OLT, value,
      real(std::ldexp(1.5, static_cast<int>(narrow.minExponent))));
  code = create<arith::SelectOp>(isSmallest, integer(0), code);
  code = where(code, Predicate::sgt, narrow.largest, integer(narrow.nan), code);
  code = where(bits, Predicate::sle, 0, integer(narrow.nan), code);
  return fromCode(code);
}

Value Converter::extend(Value value) {
  Value code = create<arith::ExtUIOp>(
      word, create<arith::BitcastOp>(builder.getI8Type(), value));
  if (narrow.isScale())
    return extendScale(code);
  Value magnitude = apply<arith::AndIOp>(code, signBit - 1);
  // With the fractions aligned only the bias differs, for subnormals too.
  Value aligned = create<arith::BitcastOp>(
      wide.type, apply<arith::ShLIOp>(magnitude, shift));
  Value result = create<arith::MulFOp>(
      aligned, powerOfTwo(narrow.minExponent - wide.minExponent));
  result = where(magnitude, Predicate::ugt, narrow.largest, real(NAN), result);
  if (narrow.hasInfinity)
    result = where(magnitude, Predicate::eq, narrow.largest + 1, real(INFINITY),
                   result);
  if (!narrow.hasNegativeZero())
    result = where(code, Predicate::eq, narrow.nan, real(NAN), result);
  return where(code, Predicate::uge, signBit, create<arith::NegFOp>(result),
               result);
}

Value Converter::truncate(Value value) {
  if (narrow.isScale())
    return truncateToScale(value);
  Value signedBits = getBits(value);
  Value bits = apply<arith::AndIOp>(
      signedBits, llvm::maxIntN(word.getIntOrFloatBitWidth()));
  Value magnitude = create<arith::BitcastOp>(wide.type, bits);
  int64_t rebias = narrow.minExponent - wide.minExponent;

  // A carry out of the fraction raises the exponent, as it should.
  Value isOdd = apply<arith::AndIOp>(apply<arith::ShRUIOp>(bits, shift), 1);
  Value raised = create<arith::AddIOp>(
      apply<arith::AddIOp>(bits, (int64_t{1} << (shift - 1)) - 1), isOdd);
  Value normal = apply<arith::SubIOp>(apply<arith::ShRUIOp>(raised, shift),
                                      rebias << narrow.fractionBits);
  // The last place of this float is the smallest subnormal, so adding rounds.
  Value anchor = powerOfTwo(narrow.minExponent + shift);
  Value subnormal = create<arith::SubIOp>(
      getBits(create<arith::AddFOp>(magnitude, anchor)), getBits(anchor));
  Value code = where(bits, Predicate::ult, (rebias + 1) << wide.fractionBits,
                     subnormal, normal);

  code = where(code, Predicate::ugt, narrow.largest,
               integer(narrow.hasInfinity ? narrow.largest + 1 : narrow.nan),
               code);
  code =
      where(bits, Predicate::ugt, wide.largest + 1, integer(narrow.nan), code);
  Value withSign = where(signedBits, Predicate::slt, 0,
                         apply<arith::OrIOp>(code, signBit), code);
  if (!narrow.hasNegativeZero())
    withSign = where(code, Predicate::eq, 0, code, withSign);
  return fromCode(withSign);
}

/// Every float type that is wider than eight bits can take the value from f32.
static Value buildExtension(OpBuilder &builder, Location loc, Value value,
                            Type type) {
  Type single = builder.getF32Type();
  value = Converter(builder, loc, value.getType(), single).extend(value);
  if (type == single)
    return value;
  if (type.getIntOrFloatBitWidth() < 32)
    return arith::TruncFOp::create(builder, loc, type, value);
  return arith::ExtFOp::create(builder, loc, type, value);
}

static Value buildTruncation(OpBuilder &builder, Location loc, Value value,
                             Type type) {
  if (value.getType().getIntOrFloatBitWidth() < 32)
    value = arith::ExtFOp::create(builder, loc, builder.getF32Type(), value);
  return Converter(builder, loc, type, value.getType()).truncate(value);
}

/// Makes `op` compute in f32, and rounds its results.
static void widen(RewriterBase &rewriter, Operation *op) {
  Location loc = op->getLoc();
  Type single = rewriter.getF32Type();
  for (OpOperand &operand : op->getOpOperands())
    if (isFloat8(operand.get().getType()))
      operand.set(buildExtension(rewriter, loc, operand.get(), single));
  rewriter.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Type narrow = result.getType();
    if (!isFloat8(narrow))
      continue;
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
    result.setType(single);
    Value rounded = buildTruncation(rewriter, loc, result, narrow);
    for (OpOperand *use : uses)
      use->set(rounded);
  }
}

void mw::expandFloat8(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
            op->getDialect()) &&
        !isa<arith::BitcastOp, arith::ConstantOp, arith::SelectOp>(op) &&
        (llvm::any_of(op->getOperandTypes(), isFloat8) ||
         llvm::any_of(op->getResultTypes(), isFloat8)))
      ops.push_back(op);
  });
  IRRewriter rewriter(root->getContext());
  for (Operation *op : ops) {
    rewriter.setInsertionPoint(op);
    if (auto extension = dyn_cast<arith::ExtFOp>(op)) {
      if (isFloat8(extension.getIn().getType()))
        rewriter.replaceOp(op, buildExtension(rewriter, op->getLoc(),
                                              extension.getIn(),
                                              extension.getType()));
    } else if (auto truncation = dyn_cast<arith::TruncFOp>(op)) {
      // Whatever stays is reported as something that cannot be compiled.
      if (isFloat8(truncation.getType()) &&
          truncation.getIn().getType().getIntOrFloatBitWidth() <= 64 &&
          truncation.getRoundingmode().value_or(
              arith::RoundingMode::to_nearest_even) ==
              arith::RoundingMode::to_nearest_even)
        rewriter.replaceOp(op, buildTruncation(rewriter, op->getLoc(),
                                               truncation.getIn(),
                                               truncation.getType()));
    } else {
      widen(rewriter, op);
    }
  }
}
